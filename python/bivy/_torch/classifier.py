"""Reads from a trace whether the model classifies rows, and from its configuration what the classes are called."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node

from bivy import nn, ops
from bivy._core import Value
from bivy._errors import InputError
from bivy._torch.lengths import Shape
from bivy._torch.lowering import Lowering
from bivy._torch.nodes import needed
from bivy._torch.trace import Trace
from bivy._torch.values import size

_SAME_NUMBERS = ("clone", "view", "_unsafe_view", "squeeze", "unsqueeze", "select", "slice", "_to_copy", "alias")
_OF_CLASSES = ("cross_entropy_loss", "nll_loss", "nll_loss_nd")
_BINARY = ("binary_cross_entropy", "binary_cross_entropy_with_logits")


def _name(node: Node) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", None), "__name__", ""))


def origin(node: Node) -> Node:
    """Looks through the ops that keep every number and their order."""
    while _name(node) in _SAME_NUMBERS and str(node.meta["val"].numel()) == str(node.args[0].meta["val"].numel()):
        node = node.args[0]
    return node


def probabilities(trace: Trace, lowering: Lowering, output: Node, example: torch.Tensor) -> Value | None:
    """[batch, classes], if the loss compares the label, one class for each row, with scores that do not depend on it.

    Of several such losses, the one on `output` decides. `example` is a batch of labels.
    """
    label, counted = trace.inputs[-1], needed([trace.loss])
    if example.numel() != len(example):
        return None
    losses = [
        node
        for node in trace.graph.nodes
        if node in counted and _name(node) in _OF_CLASSES + _BINARY and origin(node.args[1]) is label
        if label not in needed([node.args[0]], shapes=False)
    ]
    if len(losses) > 1:
        losses = [node for node in losses if origin(output) in needed([node.args[0]], shapes=False)]
    if not losses:
        return None
    scores, rows = lowering.value(losses[0].args[0]), lowering.value(label).shape[0]
    if _name(losses[0]) in _OF_CLASSES:
        hard = not losses[0].args[1].meta["val"].is_floating_point() and scores.shape[0] == rows
        classes = size(scores.shape[1:])
        return nn.softmax(ops.reshape(scores, (rows, classes))) if hard and classes != 1 else None
    if not bool(((example == 0) | (example == 1)).all()):
        return None
    column = ops.reshape(scores, (rows, 1))
    if _name(losses[0]).endswith("logits"):
        return ops.sigmoid(ops.concat([-column, column], 1))
    return ops.concat([1 - column, column], 1)


def logits(lowering: Lowering, output: Node, shape: Shape) -> Value | None:
    """If `output` comes from a sigmoid, or from a softmax over its last axis, what went into that."""
    last = origin(output)
    if _name(last) in ("softmax", "_softmax"):
        fits = last.args[1] in (-1, last.meta["val"].ndim - 1) and lowering.value(last).shape[-1:] == shape[-1:]
    else:
        fits = _name(last) == "sigmoid"
    source = lowering.value(last.args[0]) if fits else None
    return ops.reshape(source, shape) if source is not None and source.dtype == "float32" else None


def class_names(module: torch.nn.Module) -> list[str]:
    """By position, from the `config` of the module or of a classifier within it, as Hugging Face's models have."""
    for layer in module.modules():
        # A backbone's config describes a head that it does not have.
        if layer is not module and getattr(layer, "base_model", None) is layer:
            return []
        if names := _names_in(getattr(layer, "config", None)):
            return names
    return []


def _names_in(config: Any) -> list[str]:
    def pairs(key: str) -> list[tuple[Any, Any]]:
        table = config.get(key) if isinstance(config, Mapping) else getattr(config, key, None)
        return list(table.items()) if isinstance(table, Mapping) else []

    by_id = _in_order(pairs("id2label"))
    by_label = _in_order([(position, name) for name, position in pairs("label2id")])
    if by_id != by_label and sorted(by_id) == sorted(by_label):
        raise InputError(
            f"the model's config.id2label has the classes in the order {by_id[:5]}, and its label2id in the order "
            f"{by_label[:5]}. Set both to the order of the model's scores."
        )
    return by_id or by_label


def _in_order(pairs: list[tuple[Any, Any]]) -> list[str]:
    """Empty for placeholders, and where a position has no name."""
    names = {str(position): str(name) for position, name in pairs}
    positions = [str(position) for position in range(len(pairs))]
    if names.keys() != set(positions) or all(re.fullmatch(r"LABEL_\d+", name) for name in names.values()):
        return []
    return [names[position] for position in positions]
