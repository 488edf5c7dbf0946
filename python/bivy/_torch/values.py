"""Small operations on a graph's values, which the rules and the walk over a trace both use."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bivy import ops
from bivy._core import Graph, Value
from bivy._dim import Dim
from bivy._torch.lengths import Length

Operand = Value | Dim | float
Axes = Sequence[int] | int | None


class UnsupportedError(Exception):
    """This use of an op cannot be imported. The message completes the op's name, as in "with max_norm"."""


def op_name(target: Any) -> str:
    return str(target.overloadpacket.__name__)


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
        raise UnsupportedError("along the batch, or a length that varies")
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


def repeat_each(x: Value, axis: int, times: Length) -> Value:
    axis %= x.ndim
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    repeated = ops.broadcast(ops.expand_dims(x, axis + 1), (*before, times, *after))
    return ops.reshape(repeated, (*before[:-1], before[-1] * times, *after))
