"""Ways to add to a graph, with the names and the argument order of the C++ API.

Elementwise ops broadcast as NumPy's do, but never change a type unasked: a plain number takes the other operand's
type. A negative axis counts from the last.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, TypedDict

from numpy.typing import DTypeLike

from bivy._arrays import dtype_name
from bivy._control import cond as cond
from bivy._control import map_fn as map_fn
from bivy._control import scan as scan
from bivy._core import Graph, Length, Shape, Value, call, op

Axes: TypeAlias = int | Sequence[int] | None


class Type(TypedDict, total=False):
    dtype: str
    shape: Shape


class Window(TypedDict, total=False):
    """How a kernel moves over each axis of space. What is left out stands for ones, or for no padding."""

    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]


class Distinct(TypedDict):
    ids: Value
    positions: Value


def _axes(x: Value, axes: Axes) -> Axes:
    return all_axes(x.shape) if axes is None else axes


def all_axes(shape: Shape) -> list[int]:
    return list(range(len(shape)))


def cast(x: Value, dtype: DTypeLike) -> Value:
    """Floats go to integers towards zero and saturate, and NaN gives 0."""
    return op("cast", x, dtype_name(dtype))


def stop_gradient(x: Value) -> Value:
    return op("stop_gradient", x)


def abs(x: Value) -> Value:
    return op("abs", x)


def relu(x: Value) -> Value:
    return op("relu", x)


def floor(x: Value) -> Value:
    return op("floor", x)


def exp(x: Value) -> Value:
    return op("exp", x)


def log(x: Value) -> Value:
    return op("log", x)


def log1p(x: Value) -> Value:
    return op("log1p", x)


def sqrt(x: Value) -> Value:
    return op("sqrt", x)


def square(x: Value) -> Value:
    return op("square", x)


def tanh(x: Value) -> Value:
    return op("tanh", x)


def sigmoid(x: Value) -> Value:
    return op("sigmoid", x)


def erf(x: Value) -> Value:
    return op("erf", x)


def sin(x: Value) -> Value:
    return op("sin", x)


def cos(x: Value) -> Value:
    return op("cos", x)


def atan(x: Value) -> Value:
    return op("atan", x)


def quotient(a: Value | float, b: Value | float) -> Value:
    """Of integers, rounded towards zero. Dividing by zero gives 0."""
    return op("quotient", a, b)


def pow(base: Value | float, exponent: Value | float) -> Value:
    return op("pow", base, exponent)


def maximum(a: Value | float, b: Value | float) -> Value:
    return op("maximum", a, b)


def minimum(a: Value | float, b: Value | float) -> Value:
    return op("minimum", a, b)


def clamp(x: Value, low: Value | float, high: Value | float) -> Value:
    return op("clamp", x, low, high)


def equal(a: Value | float, b: Value | float) -> Value:
    return op("equal", a, b)


def where(condition: Value, yes: Value | float, no: Value | float) -> Value:
    return op("where", condition, yes, no)


def zeros(graph: Graph, type: Type) -> Value:
    """`type` has a "shape", and a "dtype" that is float32 by default."""
    return op("zeros", graph, type)


def zeros_like(x: Value) -> Value:
    return op("zeros_like", x)


def iota(graph: Graph, length: Length) -> Value:
    """0, 1, ..., length - 1, as int64."""
    return op("iota", graph, length)


def extent(graph: Graph, length: Length) -> Value:
    """A length as a float32 scalar. For the batch, it counts all the workers' rows."""
    return op("extent", graph, length)


def random_uniform(key: Value, shape: Shape) -> Value:
    """Uniform in [0, 1). Each element is a function of `key`, an int64 scalar, and of its position in the global
    batch.
    """
    return op("random_uniform", key, shape)


def reshape(x: Value, shape: Shape) -> Value:
    """One length may be -1, for whatever is left."""
    return op("reshape", x, shape)


def expand_dims(x: Value, axis: int) -> Value:
    return op("expand_dims", x, axis)


def broadcast(x: Value, shape: Shape) -> Value:
    return op("broadcast", x, shape)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return op("transpose", x, order)


def swap_axes(x: Value, a: int, b: int) -> Value:
    return op("swap_axes", x, a, b)


def slice(x: Value, axis: int, start: Length, length: Length, step: int = 1) -> Value:
    """`length` elements along `axis`, `step` apart, from `start` on."""
    return op("slice", x, axis, start, length, step)


def pad(x: Value, axis: int, before: Length, after: Length) -> Value:
    """With zeros."""
    return op("pad", x, axis, before, after)


def concat(parts: Sequence[Value], axis: int) -> Value:
    return op("concat", parts, axis)


def sum(x: Value, axes: Axes = None, keep_axes: bool = False) -> Value:
    """Over `axes`, or over all of them."""
    return op("sum", x, _axes(x, axes), keep_axes)


def max(x: Value, axes: Axes = None, keep_axes: bool = False) -> Value:
    return op("max", x, _axes(x, axes), keep_axes)


def mean(x: Value, axes: Axes = None, keep_axes: bool = False) -> Value:
    """Over `axes`, or over all of them."""
    return op("mean", x, _axes(x, axes), keep_axes)


def matmul(a: Value, b: Value) -> Value:
    """Of matrices, or of stacks of them, which broadcast."""
    return op("matmul", a, b)


def convolution(x: Value, weight: Value, window: Window | None = None, groups: int = 1) -> Value:
    """Of [batch, space..., channels] with a weight of [outputs, channels / groups, kernel...]."""
    return op("convolution", x, weight, window, groups)


def convolution_input(y: Value, weight: Value, shape: Shape, window: Window, groups: int = 1) -> Value:
    """The transpose of `convolution`: from a tensor shaped like its output to one of `shape`, that of its input."""
    return op("convolution_input", y, weight, shape, window, groups)


def lstsq(a: Value, b: Value) -> Value:
    """The shortest x that brings `a @ x` closest to `b`, for one matrix or a stack. `b` may lack its last axis."""
    return op("lstsq", a, b)


def argsort(x: Value) -> Value:
    """The int64 positions that sort the last axis: rising, stable, and with NaN last."""
    return op("argsort", x)


def take(table: Value, ids: Value, axis: int = 0, batch_axes: int = 0) -> Value:
    """NumPy's take. The first `batch_axes` axes of `table` and `ids` go together, so that each row picks its own."""
    return op("take", table, ids, axis, batch_axes)


def scatter_add(table: Value, ids: Value, updates: Value, axis: int = 0, batch_axes: int = 0) -> Value:
    """`table` with `updates` added at the places that `take` reads."""
    return op("scatter_add", table, ids, updates, axis, batch_axes)


def scatter_set(table: Value, ids: Value, updates: Value, axis: int = 0, batch_axes: int = 0) -> Value:
    """`table` with `updates` set at the places that `take` reads. Of two sets of one place, the later stands."""
    return op("scatter_set", table, ids, updates, axis, batch_axes)


def unique(ids: Value) -> Distinct:
    """The distinct "ids" in order of first appearance, and the "positions" of the given ids among them."""
    result: Distinct = call("unique", ids)
    return result


def assign(variable: Value, value: Value) -> Value:
    """Gives `value`, which is `variable`'s from the end of the step on."""
    return op("assign", variable, value)


def after(x: Value, effects: Sequence[Value]) -> Value:
    """Gives `x`, and makes whatever needs it run `effects` too."""
    return op("after", x, effects)


def read_after(variable: Value, effects: Sequence[Value]) -> Value:
    """`variable` as it stands once `effects` have happened."""
    return op("read_after", variable, effects)


def logical_not(x: Value) -> Value:
    return op("logical_not", x)


def logical_and(a: Value, b: Value) -> Value:
    return op("logical_and", a, b)


def logical_or(a: Value, b: Value) -> Value:
    return op("logical_or", a, b)


def not_equal(a: Value | float, b: Value | float) -> Value:
    return op("not_equal", a, b)


def is_nan(x: Value) -> Value:
    return op("is_nan", x)


def sign(x: Value) -> Value:
    return op("sign", x)


def ceil(x: Value) -> Value:
    return op("ceil", x)


def trunc(x: Value) -> Value:
    return op("trunc", x)


def round(x: Value) -> Value:
    """Halves go to the even neighbour."""
    return op("round", x)


def floor_divide(a: Value, b: Value) -> Value:
    return op("floor_divide", a, b)


def remainder(a: Value, b: Value) -> Value:
    """With the sign of `b`, as in Python."""
    return op("remainder", a, b)


def fmod(a: Value, b: Value) -> Value:
    """With the sign of `a`, as in C."""
    return op("fmod", a, b)


def min(x: Value, axes: Axes = None, keep_axes: bool = False) -> Value:
    return op("min", x, _axes(x, axes), keep_axes)


def prod(x: Value, axes: Axes = None, keep_axes: bool = False) -> Value:
    return op("prod", x, _axes(x, axes), keep_axes)


def log_sum_exp(x: Value, axes: Axes = None, keep_axes: bool = False) -> Value:
    return op("log_sum_exp", x, _axes(x, axes), keep_axes)


def argmax(x: Value, axis: int, keep_axis: bool = False) -> Value:
    """As int64. Of equal elements, the first."""
    return op("argmax", x, axis, keep_axis)


def argmin(x: Value, axis: int, keep_axis: bool = False) -> Value:
    return op("argmin", x, axis, keep_axis)


def cumsum(x: Value, axis: int) -> Value:
    return op("cumsum", x, axis)


def sort_order(x: Value, axis: int, descending: bool = False) -> Value:
    """The int64 positions that would sort `x` along `axis`. Equal elements keep their order."""
    return op("sort_order", x, axis, descending)


def einsum(equation: str, operands: Sequence[Value]) -> Value:
    """With `...`, with or without `->`, and with letters repeated in one operand."""
    return op("einsum", equation, operands)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return op("stack", parts, axis)


def flip(x: Value, axis: int) -> Value:
    return op("flip", x, axis)


def tile(x: Value, times: Shape) -> Value:
    """`times` has a count for each axis."""
    return op("tile", x, times)


def lower_triangle(graph: Graph, rows: Length, columns: Length, diagonal: int = 0) -> Value:
    """A bool [rows, columns] that is true where column - row <= diagonal."""
    return op("lower_triangle", graph, rows, columns, diagonal)


def pad_constant(x: Value, axis: int, before: int, after: int, value: Value | float) -> Value:
    """Pads with `value`, a number or a scalar. A negative amount cuts."""
    return op("pad_constant", x, axis, before, after, value)


def pad_from_self(x: Value, axis: int, before: int, after: int, mode: str) -> Value:
    """Pads with x's own elements. `mode` is "edge", "reflect", "symmetric" or "wrap"."""
    return op("pad_from_self", x, axis, before, after, mode)


def one_hot(ids: Value, classes: Length) -> Value:
    """Float32, with the classes along a new last axis. An id out of range gives zeros."""
    return op("one_hot", ids, classes)


def wrap_ids(ids: Value, length: Length) -> Value:
    """Makes negative ids count from `length`, which the ops that follow ids do not."""
    return op("wrap_ids", ids, length)


def take_along(x: Value, ids: Value, axis: int) -> Value:
    """PyTorch's gather. `ids` has x's rank, and along the other axes is no longer than x."""
    return op("take_along", x, ids, axis)


def put_along(x: Value, ids: Value, updates: Value, axis: int, add: bool = False) -> Value:
    """PyTorch's scatter, or with `add` its scatter_add. `updates` has the shape of `ids`."""
    return op("put_along", x, ids, updates, axis, add)


def take_at(x: Value, ids: Sequence[Value]) -> Value:
    """NumPy's x[ids[0], ids[1], ...]: the ids broadcast, and their axes replace x's first few."""
    return op("take_at", x, ids)


def put_at(x: Value, ids: Sequence[Value], updates: Value, add: bool = False) -> Value:
    """x with `updates`, which broadcast, set at or added to the places that `take_at` reads."""
    return op("put_at", x, ids, updates, add)
