"""Operations that move elements without changing them."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from bivy import ops
from bivy._core import Value
from bivy._dim import Dim
from bivy._keras.translation import Rule
from bivy._keras.values import (
    UnsupportedError,
    axes_of,
    cast,
    fixed,
    holding_dtype,
    promoted,
    repeat,
    split,
    squeeze,
    unstack,
)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return ops.transpose(x, order)


def _target_shape(x: Value, shape: int | Sequence[int | None]) -> list[int | Dim]:
    """A symbolic tensor's shape has None for the batch, and users pass that on."""
    lengths = [shape] if isinstance(shape, int) else shape
    return [x.shape[axis] if n is None else int(n) for axis, n in enumerate(lengths)]


def _ids(x: Value, indices: Any, axis: int) -> Value:
    ids = indices if isinstance(indices, Value) else x.graph.constant(np.asarray(indices, "int64"))
    return ops.wrap_ids(cast(ids, "int64"), x.shape[axis])


def _get_item(_: keras.Operation, x: Value, key: Any) -> Value:
    if isinstance(key, list):
        raise UnsupportedError("an index that is a list has no translation. Use keras.ops.take")
    return x[key]


def _take(op: keras.Operation, x: Any, indices: Any) -> Value:
    x = x if isinstance(x, Value) else indices.graph.constant(np.asarray(x, holding_dtype(np.asarray(x).dtype)))
    x, axis = (ops.reshape(x, [-1]), 0) if op.axis is None else (x, op.axis)
    return ops.take(x, _ids(x, indices, axis), axis)


def _take_along_axis(op: keras.Operation, x: Value, indices: Any) -> Value:
    x, axis = (ops.reshape(x, [-1]), 0) if op.axis is None else (x, op.axis % x.ndim)
    ids = _ids(x, indices, axis)
    shape = [ids.shape[a] if a == axis else n for a, n in enumerate(x.shape)]
    return ops.take_along(x, ops.broadcast(ids, shape), axis)


def _pad(op: keras.Operation, x: Value, constant_values: Any = None) -> Value:
    widths = list(op.pad_width) * (x.ndim if len(op.pad_width) == 1 else 1)
    for axis, (before, after) in enumerate(widths):
        if op.mode == "constant" and (before or after):
            x = ops.pad_constant(x, axis, before, after, float(constant_values or 0))
        elif before or after:
            x = ops.pad_from_self(x, axis, before, after, op.mode)
    return x


def _split(op: keras.Operation, x: Value) -> list[Value]:
    if isinstance(op.indices_or_sections, int):
        return split(x, op.indices_or_sections, op.axis)
    ends = [None, *map(int, op.indices_or_sections), None]
    return [x[(*[slice(None)] * (op.axis % x.ndim), slice(*pair))] for pair in itertools.pairwise(ends)]


def _repeat(op: keras.Operation, x: Value) -> Value:
    x, axis = (ops.reshape(x, [-1]), 0) if op.axis is None else (x, op.axis)
    if np.size(op.repeats) == 1:
        return repeat(x, int(np.ravel(op.repeats)[0]), axis)
    return ops.take(x, _ids(x, np.repeat(np.arange(fixed(x.shape[axis])), op.repeats), axis), axis)


def _tile(op: keras.Operation, x: Value) -> Value:
    times = [int(n) for n in np.atleast_1d(op.repeats)]
    x = ops.reshape(x, [1] * (len(times) - x.ndim) + list(x.shape))
    return ops.tile(x, [1] * (x.ndim - len(times)) + times)


def _expand_dims(op: keras.Operation, x: Value) -> Value:
    axes = np.atleast_1d(op.axis)
    for axis in sorted(axes % (x.ndim + len(axes))):
        x = ops.expand_dims(x, int(axis))
    return x


def _flip(op: keras.Operation, x: Value) -> Value:
    for axis in axes_of(x, op.axis):
        x = ops.flip(x, axis)
    return x


def _roll(op: keras.Operation, x: Value) -> Value:
    if op.axis is None:
        raise UnsupportedError("`roll` without an axis has no translation")
    for shift, axis in np.broadcast(op.shift, op.axis):
        x = ops.take(x, _ids(x, np.roll(np.arange(fixed(x.shape[axis])), shift), axis), int(axis))
    return x


def _move_axes(op: keras.Operation, x: Value) -> Value:
    # The lengths of an array made for the purpose show where NumPy sends each axis.
    moved = np.moveaxis(np.empty(range(x.ndim)), op.source, op.destination)
    return ops.transpose(x, moved.shape)


def _one_hot(op: keras.Operation, x: Value) -> Value:
    hot = move_axis(ops.one_hot(cast(x, "int64"), op.num_classes), -1, op.axis)
    return cast(hot, holding_dtype(op.dtype or "float32"))


RULES: dict[str, Rule] = {
    "Reshape": lambda op, x: ops.reshape(x, _target_shape(x, op.newshape)),
    "Ravel": lambda _, x: ops.reshape(x, [-1]),
    "BroadcastTo": lambda op, x: ops.broadcast(x, _target_shape(x, op.shape)),
    "ExpandDims": _expand_dims,
    "Squeeze": lambda op, x: squeeze(x, [axis for axis in axes_of(x, op.axis) if x.shape[axis] == 1]),
    "Transpose": lambda op, x: ops.transpose(x, [a % x.ndim for a in op.axes or range(x.ndim)[::-1]]),
    "Swapaxes": lambda op, x: ops.swap_axes(x, op.axis1, op.axis2),
    "Moveaxis": _move_axes,
    "Concatenate": lambda op, xs: ops.concat(promoted(*xs), op.axis),
    "Stack": lambda op, x: ops.stack(promoted(*x), op.axis),
    "Split": _split,
    "Unstack": lambda op, x: unstack(x, op.axis),
    "GetItem": _get_item,
    "Take": _take,
    "TakeAlongAxis": _take_along_axis,
    "Pad": _pad,
    "Repeat": _repeat,
    "Tile": _tile,
    "Flip": _flip,
    "Roll": _roll,
    "OneHot": _one_hot,
}
