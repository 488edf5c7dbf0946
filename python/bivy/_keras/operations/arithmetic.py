"""Elementwise arithmetic, reductions and products."""

import math
import operator
from collections.abc import Callable
from typing import Any

import keras

from bivy import ops
from bivy._core import Value
from bivy._keras.translation import Rule
from bivy._keras.values import (
    UnsupportedError,
    axes_of,
    cast,
    divide_or_zero,
    filled,
    flags,
    floats,
    holding_dtype,
    on_backend,
    promoted,
    unit_length,
)


def absolute(x: Value) -> Value:
    # JAX gives the slope 1 at 0, which an L1 penalty on a new bias meets at once.
    return ops.where(x >= 0, x, -x) if on_backend("jax") else ops.abs(x)


def clip(x: Value, low: Any, high: Any) -> Value:
    """At a bound JAX halves the gradient, and the others pass all of it."""
    for bound, beyond, nearer in ((low, operator.lt, ops.maximum), (high, operator.gt, ops.minimum)):
        if bound is not None:
            x, limit = promoted(x, bound)
            x = nearer(x, limit) if on_backend("jax") else ops.where(beyond(x, limit), limit, x)
    return x


def variance(x: Value, axes: list[int], keep_axes: bool) -> Value:
    return ops.mean(ops.square(x - ops.mean(x, axes, True)), axes, keep_axes)


def matmul(a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return ops.sum(a * b, [-1])
    return ops.sum(ops.expand_dims(a, -1) * b, [-2]) if a.ndim == 1 else a @ b


def _unary(function: Callable[[Value], Value], at_least: str = "float32") -> Rule:
    return lambda _, x: function(*promoted(x, at_least=at_least))


def _binary(function: Callable[[Value, Value], Value], at_least: str = "int32") -> Rule:
    return lambda _, x1, x2: function(*promoted(x1, x2, at_least=at_least))


def _logical(function: Callable[[Value, Value], Value]) -> Rule:
    return lambda _, x1, x2: function(*map(flags, promoted(x1, x2)))


def _reduction(function: Callable[[Value, list[int], bool], Value], at_least: str = "int32") -> Rule:
    def rule(op: keras.Operation, x: Value) -> Value:
        if getattr(op, "initial", None) is not None:
            raise UnsupportedError("a reduction with `initial` has no translation")
        return function(promoted(x, at_least=at_least)[0], axes_of(x, op.axis), op.keepdims)

    return rule


def _count(x: Value, axes: list[int], keep_axes: bool) -> Value:
    return ops.sum(ops.cast(x, "int32"), axes, keep_axes)


def _along_axis(function: Callable[..., Value]) -> Rule:
    """For operations that flatten their input when they have no axis."""

    def rule(op: keras.Operation, x: Value) -> Value:
        x, axis = (ops.reshape(x, [-1]), 0) if op.axis is None else (x, op.axis)
        return function(op, promoted(x, at_least="int32")[0], axis)

    return rule


def _cast(op: keras.Operation, x: Value) -> Value:
    if op.dtype is None:
        return x
    dtype = holding_dtype(op.dtype)
    if dtype.startswith("int") and dtype != keras.backend.standardize_dtype(op.dtype):
        raise UnsupportedError(f"a cast to {op.dtype} has no translation")
    return flags(x) if dtype == "bool" else cast(x, dtype)


def _power(_: keras.Operation, x1: Any, x2: Any) -> Value:
    base, exponent = promoted(x1, x2, at_least="int32")
    if isinstance(x2, int | float) and x2 == 2:
        return base * base
    if base.dtype != "float32":
        raise UnsupportedError("a power of integers has no translation. Cast them to float32")
    return ops.pow(base, exponent)


def _where(_: keras.Operation, condition: Any, x1: Any = None, x2: Any = None) -> Value:
    if x1 is None or x2 is None:
        raise UnsupportedError("`where` with one argument gives a shape that depends on the data")
    anchor = next(x for x in (condition, x1, x2) if isinstance(x, Value)).graph.constant(False, "bool")
    return ops.where(flags(promoted(anchor, condition)[1]), *promoted(anchor, x1, x2)[1:])


def _like(op: keras.Operation, x: Value, fill_value: float) -> Value:
    return filled(x, x.shape, fill_value, holding_dtype(op.dtype or x.dtype))


def _dot(_: keras.Operation, x1: Any, x2: Any) -> Value:
    a, b = promoted(x1, x2, at_least="float32")
    if b.ndim > 2:
        raise UnsupportedError("`dot` with more than two axes on its right has no translation. Use einsum")
    return matmul(a, b) if a.ndim and b.ndim else a * b


def _norm(op: keras.Operation, x: Value) -> Value:
    axes = axes_of(x, op.axis)
    if op.ord not in ((None, 1, 2) if len(axes) == 1 else (None, "fro")):
        raise UnsupportedError(f"the norm with ord={op.ord} has no translation")
    if op.ord == 1:
        return ops.sum(absolute(floats(x)), axes, op.keepdims)
    return ops.sqrt(ops.sum(ops.square(floats(x)), axes, op.keepdims))


def _normalize(op: keras.Operation, x: Value) -> Value:
    x, axes, epsilon = floats(x), axes_of(x, op.axis), op.epsilon or keras.config.epsilon()
    if op.order == 2:
        return unit_length(x, axes, epsilon)
    return x / ops.maximum(ops.pow(ops.sum(ops.pow(absolute(x), op.order), axes, True), 1 / op.order), epsilon)


RULES: dict[str, Rule] = {
    "Absolute": _unary(absolute, "int32"),
    "Abs": _unary(absolute, "int32"),
    "Negative": _unary(operator.neg, "int32"),
    "Sign": _unary(ops.sign, "int32"),
    "Square": _unary(ops.square, "int32"),
    "Arctan": _unary(ops.atan),
    "Ceil": _unary(ops.ceil),
    "Cos": _unary(ops.cos),
    "Erf": _unary(ops.erf),
    "Exp": _unary(ops.exp),
    "Floor": _unary(ops.floor),
    "Isnan": _unary(ops.is_nan),
    "Log": _unary(ops.log),
    "Log10": _unary(lambda x: ops.log(x) / math.log(10)),
    "Log1p": _unary(ops.log1p),
    "Log2": _unary(lambda x: ops.log(x) / math.log(2)),
    "Reciprocal": _unary(lambda x: 1 / x),
    "Rsqrt": _unary(lambda x: 1 / ops.sqrt(x)),
    "Sin": _unary(ops.sin),
    "Sqrt": _unary(ops.sqrt),
    "Tanh": _unary(ops.tanh),
    "Round": lambda op, x: cast(ops.round(floats(x) * 10.0**op.decimals) / 10.0**op.decimals, x.dtype),
    "Clip": lambda op, x: clip(x, op.x_min, op.x_max),
    "Add": _binary(operator.add),
    "Subtract": _binary(operator.sub),
    "Multiply": _binary(operator.mul),
    "Divide": _binary(operator.truediv, "float32"),
    "TrueDivide": _binary(operator.truediv, "float32"),
    "DivideNoNan": _binary(divide_or_zero, "float32"),
    "FloorDivide": _binary(ops.floor_divide),
    "Mod": _binary(ops.remainder),
    "Maximum": _binary(ops.maximum),
    "Minimum": _binary(ops.minimum),
    "Power": _power,
    "Equal": _binary(ops.equal),
    "NotEqual": _binary(ops.not_equal),
    "Less": _binary(operator.lt),
    "LessEqual": _binary(operator.le),
    "Greater": _binary(operator.gt),
    "GreaterEqual": _binary(operator.ge),
    "LogicalAnd": _logical(ops.logical_and),
    "LogicalOr": _logical(ops.logical_or),
    "LogicalXor": _logical(ops.not_equal),
    "LogicalNot": lambda _, x: ops.logical_not(flags(x)),
    "Where": _where,
    "Sum": _reduction(ops.sum),
    "Prod": _reduction(ops.prod),
    "Max": _reduction(ops.max),
    "Amax": _reduction(ops.max),
    "Min": _reduction(ops.min),
    "Amin": _reduction(ops.min),
    "Mean": _reduction(ops.mean, "float32"),
    "Var": _reduction(variance, "float32"),
    "Std": _reduction(lambda *given: ops.sqrt(variance(*given)), "float32"),
    "Logsumexp": _reduction(ops.log_sum_exp, "float32"),
    "Any": _reduction(lambda x, *given: _count(flags(x), *given) > 0, "bool"),
    "All": _reduction(lambda x, *given: _count(ops.logical_not(flags(x)), *given) < 1, "bool"),
    "Argmax": _along_axis(lambda op, x, axis: ops.cast(ops.argmax(x, axis, op.keepdims), "int32")),
    "Argmin": _along_axis(lambda op, x, axis: ops.cast(ops.argmin(x, axis, op.keepdims), "int32")),
    "Cumsum": _along_axis(lambda op, x, axis: ops.cumsum(_cast(op, x), axis)),
    "Norm": _norm,
    "Normalize": _normalize,
    "Matmul": _binary(matmul, "float32"),
    "Dot": _dot,
    "Einsum": lambda op, *operands: ops.einsum(op.subscripts, promoted(*operands, at_least="float32")),
    "Cast": _cast,
    "ConvertToTensor": _cast,
    "Copy": lambda _, x: x,
    "StopGradient": lambda _, variable: ops.stop_gradient(variable),
    "ZerosLike": lambda op, x: _like(op, x, 0),
    "OnesLike": lambda op, x: _like(op, x, 1),
    "FullLike": _like,
}
