"""Bivy values under Keras's rules for types, axes and broadcasting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from bivy import ops
from bivy._core import Value
from bivy._dim import Dim

_WIDENING = ("bool", "int32", "int64", "float32")
_NEAREST = {"float64": "float32", "uint32": "int64"} | dict.fromkeys(("int8", "uint8", "int16", "uint16"), "int32")


class UnsupportedError(Exception):
    """Something that cannot be translated exactly. The message reads on from a layer's name."""


@dataclass(eq=False)
class Tensor:
    """A value with what Keras attaches to it. As in Keras, a layer may change the mask of a tensor that others hold."""

    value: Value
    mask: "Tensor | None" = None
    # "Softmax" or "Sigmoid" with its input, if that is what made the value.
    logits: tuple[str, Value] | None = None
    # The model inputs that reach it without passing a layer with weights.
    sources: frozenset[str] = frozenset()


def on_backend(name: str) -> bool:
    """Keras's back ends differ in details, and the translation follows the one in use."""
    return bool(keras.backend.backend() == name)


def holding_dtype(dtype: Any) -> str:
    """The type of ours that holds a Keras type. Keras computes float64 inputs in float32 too."""
    name: str = keras.backend.standardize_dtype(dtype)
    name = _NEAREST.get(name, name)
    if name not in _WIDENING:
        raise UnsupportedError(f"it uses the type {name}, and Bivy has only float32, integers and bool")
    return name


def cast(x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else ops.cast(x, dtype)


def floats(x: Value) -> Value:
    return cast(x, "float32")


def flags(x: Value) -> Value:
    return x if x.dtype == "bool" else ops.not_equal(x, 0)


def promoted(*operands: Any, at_least: str = "bool") -> list[Value]:
    """Values, arrays and numbers as values of one type. At least one must be a value."""
    graph = next(x.graph for x in operands if isinstance(x, Value))
    dtypes = [at_least]
    for x in operands:
        if isinstance(x, Value):
            dtypes.append(x.dtype)
        else:
            dtypes.append({"b": "bool", "f": "float32"}.get(np.asarray(x).dtype.kind, "int32"))
    dtype = max(dtypes, key=_WIDENING.index)
    return [cast(x, dtype) if isinstance(x, Value) else graph.constant(np.asarray(x, dtype)) for x in operands]


def filled(like: Value, shape: Sequence[int | Dim], number: float, dtype: str = "float32") -> Value:
    return ops.broadcast(like.graph.constant(np.asarray(number, dtype)), shape)


def axes_of(x: Value, axis: int | Sequence[int] | None) -> list[int]:
    """Keras's `axis` argument as a rising list."""
    if axis is None:
        return list(range(x.ndim))
    return sorted(int(a) % x.ndim for a in np.atleast_1d(axis))


def along(weight: Value, x: Value, axes: Sequence[int]) -> Value:
    """`weight` shaped to broadcast over those axes of x."""
    return ops.reshape(weight, [n if axis in axes else 1 for axis, n in enumerate(x.shape)])


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    return ops.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in axes])


def unstack(x: Value, axis: int) -> list[Value]:
    axis %= x.ndim
    return [squeeze(ops.slice(x, axis, i, 1), [axis]) for i in range(fixed(x.shape[axis]))]


def split(x: Value, parts: int, axis: int = -1) -> list[Value]:
    width = fixed(x.shape[axis]) // parts
    return [ops.slice(x, axis, part * width, width) for part in range(parts)]


def repeat(x: Value, times: int, axis: int) -> Value:
    """Each element `times` times in a row."""
    axis %= x.ndim
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spread = ops.broadcast(ops.expand_dims(x, axis + 1), [*before, length, times, *after])
    return ops.reshape(spread, [*before, length * times, *after])


def fixed(length: int | Dim) -> int:
    if not isinstance(length, int):
        raise UnsupportedError(f"it needs a fixed length where its input has {length}")
    return length


def divide_or_zero(a: Value, b: Value) -> Value:
    zero = ops.equal(b, 0)
    return ops.where(zero, 0, a / ops.where(zero, 1, b))


def unit_length(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return x / ops.sqrt(ops.maximum(ops.sum(x * x, axes, True), epsilon**2))
