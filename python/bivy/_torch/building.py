"""Puts the training pass and the pass in use into one graph, under the names that make it a model."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch

from bivy import ops
from bivy._core import Graph, Value
from bivy._dim import Dim
from bivy._errors import InputError
from bivy._torch import classifier
from bivy._torch.lengths import Length, Shape
from bivy._torch.lowering import Lowering
from bivy._torch.nodes import layer_of
from bivy._torch.noise import Noise
from bivy._torch.padding import Padding
from bivy._torch.targets import LABEL
from bivy._torch.tensors import to_numpy, type_name
from bivy._torch.trace import Trace
from bivy._torch.values import as_value, size
from bivy._torch.weights import Weight


@dataclass
class Traced:
    """All that is needed to build the graph."""

    examples: Mapping[str, torch.Tensor]
    """By the graph's input names. Any targets are last."""
    batch: Length
    weights: Sequence[Weight]
    training: Trace
    in_use: Trace
    padding: Padding
    lengths: Mapping[str, Dim]
    """Of the padded inputs."""

    def shape_of(self, name: str) -> Shape:
        row = tuple(self.examples[name].shape[1:])
        return (self.batch, self.lengths[name], *row[1:]) if name in self.lengths else (self.batch, *row)


@dataclass
class Built:
    graph: Graph
    parameters: dict[str, Value]
    draws: bool
    sources: dict[str, int] = field(default_factory=dict)
    """For "output" and the like, the position of that tensor in what the module returns."""


def build(traced: Traced, noise_kind: type[Noise]) -> Built:
    graph = Graph()
    inputs = [
        graph.input(name, traced.shape_of(name), type_name(example.dtype)) for name, example in traced.examples.items()
    ]
    lazy = _sparse_tables(traced.training)
    variables = {
        weight: graph.variable(
            weight.name, to_numpy(weight.tensors[0]), trainable=weight.trainable, lazy=weight in lazy
        )
        for weight in traced.weights
    }
    noise = noise_kind(graph)
    training = in_use = Lowering(traced.training, inputs, variables, noise)
    training.run(with_changes=True)
    if traced.in_use is not traced.training:
        in_use = Lowering(traced.in_use, inputs, variables, noise)
        in_use.run(with_changes=False)
    _refuse_unsupported([*training.unsupported, *in_use.unsupported])

    built = Built(
        graph, {weight.name: value for weight, value in variables.items() if weight.trainable}, noise.draws > 0
    )
    outputs = _by_row(traced.in_use, in_use, traced.batch)
    for number, (position, value) in enumerate(outputs.items()):
        name = f"output_{number}" if number else "output"
        graph.set_output(name, value)
        built.sources[name] = position
    first = traced.in_use.outputs[built.sources["output"]]
    updates = [_update(weight, variables[weight], value) for weight, value in training.changes.items()]

    if traced.training.loss is not None:
        graph.set_output("loss", ops.after(training.value(traced.training.loss), updates))
        if traced.in_use.loss is not None:
            graph.set_output("validation_loss", in_use.value(traced.in_use.loss))
        labels = traced.examples.get(LABEL)
        chances = None if labels is None else classifier.probabilities(traced.in_use, in_use, first, labels)
        if chances is not None:
            graph.set_output("probabilities", chances)
        return built

    position, value = next(iter(_by_row(traced.training, training, traced.batch).items()))
    graph.set_output("training_output", ops.after(value, updates))
    built.sources["training_output"] = position
    logits = classifier.logits(in_use, first, graph.outputs["output"].shape)
    training_logits = classifier.logits(training, traced.training.outputs[position], value.shape)
    if logits is not None and training_logits is not None:
        graph.set_output("logits", logits)
        graph.set_output("training_logits", ops.after(training_logits, updates))
    return built


def _sparse_tables(trace: Trace) -> set[Weight]:
    """The weights that are looked up with sparse=True."""
    tables = set()
    for node, weight in trace.weights.items():
        for user in node.users:
            names = [argument.name for argument in getattr(getattr(user.target, "_schema", None), "arguments", ())]
            if weight.trainable and dict(zip(names, user.args, strict=False)).get("sparse") and user.args[0] is node:
                tables.add(weight)
    return tables


def _by_row(trace: Trace, lowering: Lowering, batch: Length) -> dict[int, Value]:
    """The module's tensors that have something for each row, by position. Failing those, its first."""
    values: dict[int, Value] = {
        position: lowering.value(node)
        for position, node in enumerate(trace.outputs)
        if lowering.selections.mask(node) is None
    }
    if not values:
        raise InputError("the module gives only rows that a mask has selected. Give all rows, and select in the loss.")
    rows = {}
    for position, value in values.items():
        if value.shape[:1] == (batch,):
            rows[position] = value
        elif value.ndim and isinstance(value.shape[0], Dim) and isinstance(size(value.shape[1:]), int):
            with contextlib.suppress(InputError):  # as from flatten(0, 1)
                rows[position] = ops.reshape(value, (batch, value.shape[0] // batch, *value.shape[1:]))
    return rows or dict([next(iter(values.items()))])


def _update(weight: Weight, variable: Value, value: Value) -> Value:
    if weight.trainable:
        raise InputError(f'forward() changes the parameter "{weight.name}". Only the optimizer may: make it a buffer.')
    if value.shape != variable.shape:
        raise InputError(f'forward() changes the shape of "{weight.name}" to {list(value.shape)}. It must keep it.')
    return ops.assign(variable, ops.stop_gradient(as_value(value.graph, value, variable.dtype)))


def _refuse_unsupported(uses: Sequence[tuple[str, torch.fx.Node]]) -> None:
    places: dict[str, dict[str, None]] = {}
    for what, node in uses:
        path, kind = layer_of(node)
        place = "the loss" if path == "loss" else f'"{path}" ({kind})' if path else f"the module itself ({kind})"
        places.setdefault(what, {})[place] = None
    if places:
        lines = "".join(f"\n  {what}, in {', '.join(where)}" for what, where in places.items())
        raise InputError(f"the model uses ops that cannot be imported. Write these another way:{lines}")
