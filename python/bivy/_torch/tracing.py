"""Exports the network as a graph of ATen ops without side effects."""

import contextlib
import functools
import io
import logging
import traceback
import warnings
from collections.abc import Container, Iterator, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from bivy._errors import InputError
from bivy._torch.lengths import FixedBatchError
from bivy._torch.merging import merge_branches
from bivy._torch.network import Loan
from bivy._torch.places import users_line
from bivy._torch.stand_ins import standing_in
from bivy._torch.trace import Trace
from bivy._torch.weights import Weight, named_tensors, place_of

# Tracing supposes a batch of 2 or more, and taking x[1:] of it makes that 3. Some kernels have a limit of their own.
_SMALLEST_BATCH, _LARGEST_BATCH = 3, 65535


class TraceError(InputError):
    """The network raised while it was traced."""


def trace(
    loan: Loan, examples: Sequence[torch.Tensor], training: bool, free_axes: Sequence[int], with_loss: bool
) -> Trace:
    """`free_axes` says how many of each example's first axes may have any length."""
    trace_with = functools.partial(_trace_one_way, loan, examples, training, free_axes, with_loss)
    usual = trace_with(())
    if usual.branches:
        merge_branches(usual, trace_with)
    return usual


def _trace_one_way(
    loan: Loan,
    examples: Sequence[torch.Tensor],
    training: bool,
    free_axes: Sequence[int],
    with_loss: bool,
    flipped: Container[int],
) -> Trace:
    any_batch = any(free_axes)
    axes = tuple(dict.fromkeys(range(count), torch.export.Dim.AUTO) for count in free_axes)
    first_axes = (axes,) if any_batch else None
    with loan.lent(training) as network, standing_in(network, flipped) as seen, quietly():
        network.with_loss = with_loss
        try:
            copies = tuple(example.clone() for example in examples)  # it leaves marks on them when it fails
            program = torch.export.export(network, copies, dynamic_shapes=first_axes, strict=False)
            program = program.run_decompositions({})
        except InputError:
            raise
        except Exception as error:
            raise TraceError(_explain(error)) from error
        by_place = {place_of(weight.tensors[0]): weight for weight in loan.weights}
        result = _read(program, dict(named_tensors(network)), by_place)
        result.depends_on_mode, result.unpacks_to_longest = seen.mode_matters, seen.unpacks_to_longest
        result.branches, result.outputs = result.outputs[: seen.branches], result.outputs[seen.branches :]
    if any_batch:
        _require_any_batch(program, result.inputs, seen.batch_fixed_at)
    return result


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """torch.export warns of its own affairs, and prints half a graph when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _read(program: Any, named: dict[str, torch.Tensor], by_place: dict[object, Weight]) -> Trace:
    result = Trace(program.graph, [], {}, {}, [], None, {})
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            result.inputs.append(node)
        elif spec.kind != InputKind.TOKEN:
            # A loss that holds one of the module's weights shows it as a constant.
            tensor = named[spec.target] if spec.target in named else program.constants[spec.target]
            weight = by_place.get(place_of(tensor))
            if weight and (tensor.shape, tensor.stride()) == (weight.tensors[0].shape, weight.tensors[0].stride()):
                result.weights[node] = weight
            else:
                result.constants[node] = tensor.detach().cpu()
    for node, spec in zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            result.outputs.append(node)
        elif spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
            if spec.target not in named:
                raise InputError(f'forward() changes the tensor "{spec.target}". Register it as a buffer.')
            result.changes[by_place[place_of(named[spec.target])]] = node
    result.loss = result.outputs.pop()
    return result


def _require_any_batch(program: Any, inputs: Sequence[Node], fixed_at: str | None) -> None:
    for node in inputs:
        rows = node.meta["val"].shape[0]
        if isinstance(rows, int) or not rows.node.expr.is_Symbol:
            raise FixedBatchError(
                "its code depends on that number" + (f", at or before {fixed_at}" if fixed_at else "")
            )
        bounds = program.range_constraints[rows.node.expr]
        if bounds.lower > _SMALLEST_BATCH or bounds.upper < _LARGEST_BATCH:
            raise FixedBatchError("its code compares the batch's length with a number")


def _explain(error: BaseException) -> str:
    line = users_line(traceback.extract_tb(error.__traceback__))
    place = f"{line}: " if line else ""
    if isinstance(error, GuardOnDataDependentSymNode):
        return (
            f"{place}the code that runs, or a shape, depends on a tensor's values, so the model cannot be traced. "
            "Use torch.where or a mask, and leave out checks of values."
        )
    first_line = str(error).strip().partition("\n")[0]
    return f"{place}torch.export cannot trace the model. {type(error).__name__}: {first_line}"
