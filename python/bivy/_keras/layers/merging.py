"""Layers that join several tensors."""

import functools
import operator
import string
from collections.abc import Callable

import keras

from bivy import ops
from bivy._core import Value
from bivy._keras.translation import Pass, Rule
from bivy._keras.values import Tensor, flags, floats, promoted, unit_length


def _aligned(inputs: list[Tensor]) -> list[Value]:
    """Of one type and rank. Keras puts missing axes after the batch."""
    values = promoted(*(x.value for x in inputs), at_least="int32")
    rank = max(x.ndim for x in values)
    return [ops.reshape(x, [x.shape[0], *[1] * (rank - x.ndim), *x.shape[1:]]) for x in values]


def _kept(x: Tensor, rank: int) -> Value | None:
    """x's mask, ready to broadcast. A tensor that is aligned to a higher rank loses it."""
    return ops.expand_dims(flags(x.mask.value), -1) if x.mask and x.value.ndim == rank else None


def _multiply(_: Pass, __: keras.Layer, inputs: list[Tensor]) -> Value:
    """A masked element counts as 1, and where all are masked the product is 0."""
    values = _aligned(inputs)
    masks = [_kept(x, values[0].ndim) for x in inputs]
    factors = [x if kept is None else ops.where(kept, x, 1) for x, kept in zip(values, masks, strict=True)]
    product: Value = functools.reduce(operator.mul, factors)
    present = [kept for kept in masks if kept is not None]
    return ops.where(functools.reduce(ops.logical_or, present), product, 0) if len(present) == len(masks) else product


def _extreme(pick: Callable[[Value, Value], Value]) -> Rule:
    """Where one side is masked, the other stands."""

    def rule(_: Pass, __: keras.Layer, inputs: list[Tensor]) -> Value:
        best, *others = _aligned(inputs)
        best_kept, *masks = (_kept(x, best.ndim) for x in inputs)
        for other, kept in zip(others, masks, strict=True):
            x = other if kept is None else ops.where(kept, other, best)
            best = pick(best if best_kept is None else ops.where(best_kept, best, x), x)
            best_kept = None if kept is None or best_kept is None else ops.logical_or(kept, best_kept)
        return best

    return rule


def _dot(_: Pass, layer: keras.Layer, inputs: list[Tensor]) -> Value:
    axes = [layer.axes] * 2 if isinstance(layer.axes, int) else layer.axes
    unused = iter(string.ascii_lowercase[2:])
    operands, subscripts = [], []
    for x, axis in zip(inputs, axes, strict=True):
        value = floats(x.value)
        operands.append(unit_length(value, [axis], keras.config.epsilon()) if layer.normalize else value)
        subscripts.append("".join("b" if a == axis % value.ndim else next(unused) for a in range(1, value.ndim)))
    rest = "".join(subscripts).replace("b", "")
    product = ops.einsum(f"a{subscripts[0]},a{subscripts[1]}->a{rest}", operands)
    return product if rest else ops.expand_dims(product, 1)


def _sum(inputs: list[Tensor]) -> Value:
    total: Value = functools.reduce(operator.add, _aligned(inputs))
    return total


RULES: dict[str, Rule] = {
    "Add": lambda _, __, inputs: _sum(inputs),
    "Average": lambda _, __, inputs: floats(_sum(inputs)) / len(inputs),
    "Subtract": lambda _, __, inputs: operator.sub(*_aligned(inputs)),
    "Multiply": _multiply,
    "Maximum": _extreme(ops.maximum),
    "Minimum": _extreme(ops.minimum),
    "Concatenate": lambda _, layer, inputs: ops.concat(promoted(*(x.value for x in inputs)), layer.axis),
    "Dot": _dot,
}
