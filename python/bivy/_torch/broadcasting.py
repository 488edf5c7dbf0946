"""Finds where a loss pairs each row's prediction with every row's target, as [rows, 1] - [rows] does."""

import itertools
from typing import Any

import torch
from torch.fx import Node

from bivy._errors import InputError
from bivy._torch.nodes import needed
from bivy._torch.trace import Trace
from bivy._torch.values import op_name

# They pair elements, as the pointwise ops do. mse_loss and its like call the first.
_LOSSES = """
    broadcast_tensors soft_margin_loss hinge_embedding_loss margin_ranking_loss kl_div poisson_nll_loss
    binary_cross_entropy binary_cross_entropy_with_logits cosine_similarity pairwise_distance dist
"""


def refuse_broadcast(trace: Trace) -> None:
    """A model may pair rows on purpose: predictions with each other, labels with each other, or with equal ranks."""
    learned = _reached_from(trace, {node for node, weight in trace.weights.items() if weight.trainable})
    given = _reached_from(trace, set(trace.inputs)) - learned
    counted = needed([trace.loss])
    for node in trace.graph.nodes:
        if node not in counted or not isinstance(node.target, torch._ops.OpOverload):
            continue
        is_loss = op_name(node.target) in _LOSSES.split()
        if not is_loss and torch.Tag.pointwise not in node.target.tags and op_name(node.target) != "where":
            continue
        for ours, theirs in itertools.product(node.all_input_nodes, repeat=2):
            if ours in learned and theirs in given and _crosses_rows(trace, ours, theirs, is_loss):
                raise InputError(
                    f"the loss broadcasts a prediction of {_spelled(trace, ours)} against a target of "
                    f"{_spelled(trace, theirs)}, which compares each row with every other row. "
                    "Give both one shape, as with output.squeeze(1) or target.unsqueeze(1). If every pair is "
                    "meant, give both as many axes, as with target[None]."
                )


def _reached_from(trace: Trace, sources: set[Node]) -> set[Node]:
    """The tensors whose values depend on those."""
    reached = set(sources)
    for node in trace.graph.nodes:
        is_length = isinstance(node.meta.get("val"), torch.SymInt)
        if not is_length and any(source in reached for source in node.all_input_nodes):
            reached.add(node)
    return reached


def _shape(node: Node) -> tuple[Any, ...]:
    return tuple(getattr(node.meta.get("val"), "shape", ()))


def _is_rows(trace: Trace, length: Any) -> bool:
    """Symbolic lengths are not compared, since that would fix them."""
    batch = _shape(trace.inputs[0])[0]
    if isinstance(length, torch.SymInt):
        return not length.node.expr.is_number or not isinstance(batch, torch.SymInt)
    return isinstance(batch, int) and batch > 1 and length == batch


def _crosses_rows(trace: Trace, a: Node, b: Node, is_loss: bool) -> bool:
    fewer, more = sorted((_shape(a), _shape(b)), key=len)
    if not 0 < len(fewer) < len(more) or not _is_rows(trace, fewer[0]) or not _is_rows(trace, more[0]):
        return False
    # A table of all pairs may be weighed by a value for each row.
    return is_loss or not _is_rows(trace, more[len(more) - len(fewer)])


def _spelled(trace: Trace, node: Node) -> str:
    lengths = ("rows" if _is_rows(trace, length) else str(length) for length in _shape(node))
    return f"[{', '.join(lengths)}]"
