"""What a rule sees: one call of an ATen op, and the table that finds the rule for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from bivy import Dim, Graph, Value, ops
from bivy._torch.lengths import Length, Shape
from bivy._torch.tensors import type_name

if TYPE_CHECKING:
    from bivy._torch.lowering import Lowering

Operand = Value | Dim | float
Axes = Sequence[int] | int | None

Rule = Callable[..., Any]
"""Takes a Call, then the op's arguments in its schema's order, defaults included, and gives its results.

The results need only have the right elements: they are reshaped and cast to what PyTorch gives. One of several results
may be a function, which is called if that result is used, or None if it is not supported.
"""
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}


class UnsupportedError(Exception):
    """This use of an op cannot be imported. The message completes the op's name, as in "with max_norm"."""


def rule(names: str) -> Callable[[_Rule], _Rule]:
    """Enters a rule under each of the ATen `names`: "sum" for all of an op's overloads, or "max.dim" for one."""

    def enter(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return enter


def op_name(target: Any) -> str:
    return str(target.overloadpacket.__name__)


def find_rule(target: Any) -> Rule | None:
    if target.namespace == "prims":
        return RULES.get(f"prims.{op_name(target)}")
    return RULES.get(target.__name__) or RULES.get(op_name(target))


@dataclass
class Call:
    lowering: "Lowering"
    node: torch.fx.Node

    @property
    def graph(self) -> Graph:
        return self.lowering.graph

    @property
    def name(self) -> str:
        return op_name(self.node.target)

    @property
    def _result(self) -> torch.Tensor:
        traced = self.node.meta["val"]
        return traced if isinstance(traced, torch.Tensor) else traced[0]

    @property
    def shape(self) -> Shape:
        """Of the first result."""
        return self.lowering.lengths.shape(self._result)

    @property
    def dtype(self) -> str:
        return type_name(self._result.dtype)

    def traced(self, position: int) -> Any:
        """An argument as PyTorch saw it: a tensor without contents, or a number."""
        return torch.fx.node.map_arg(self.node.args[position], lambda node: node.meta["val"])

    def value(self, x: Operand, dtype: str | None = None) -> Value:
        """`x` in `dtype`, which is by default the result's."""
        return as_value(self.graph, x, dtype or self.dtype)

    def number(self, x: Operand) -> Value:
        """`x` in the type to do this op's arithmetic in."""
        return self.value(x, "int32" if self.dtype == "bool" else self.dtype)

    def full(self, fill: Operand, shape: Sequence[Length] | None = None) -> Value:
        return ops.broadcast(self.value(fill), self.shape if shape is None else shape)


def as_value(graph: Graph, x: Operand, dtype: str) -> Value:
    if isinstance(x, Dim):
        x = ops.extent(graph, x)
    if isinstance(x, Value):
        return x if x.dtype == dtype else ops.cast(x, dtype)
    if not isinstance(x, int | float):
        raise UnsupportedError("on a complex number, or on the count of one of several masks")
    if dtype == "float32" and math.isfinite(x):
        largest = float(np.finfo(np.float32).max)
        x = min(max(x, -largest), largest)
    return graph.constant(np.asarray(x).astype(dtype))


def size(shape: Sequence[Length]) -> Length:
    product: Length = 1
    for length in shape:
        product = product * length
    return product


def fixed(length: Length) -> int:
    if isinstance(length, Dim):
        raise UnsupportedError("along the batch")
    return length


def axes_of(x: Value, dim: Axes) -> list[int]:
    """PyTorch's `dim` as axes counted from 0. None and the empty list mean all."""
    dims = [dim] if isinstance(dim, int) else dim
    return sorted({axis % x.ndim for axis in dims}) if dims and x.ndim else list(range(x.ndim))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return ops.transpose(x, order)


def along(vector: Value, axis: int, rank: int) -> Value:
    """`vector`, shaped to broadcast along `axis` of a tensor with `rank` axes."""
    return ops.reshape(vector, (size(vector.shape), *[1] * (rank - 1 - axis % rank)))


def pick(x: Value, axis: int, position: Length) -> Value:
    """x at one position of `axis`, without that axis."""
    axis %= x.ndim
    return ops.reshape(ops.slice(x, axis, position, 1), x.shape[:axis] + x.shape[axis + 1 :])


def with_slope(y: Value, x: Value, slope: Value) -> Value:
    """`y`, with `slope` added to its derivative by the finite `x`."""
    return y + (x - ops.stop_gradient(x)) * ops.stop_gradient(slope)
