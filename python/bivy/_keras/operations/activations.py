"""Activations, and the cross-entropies that undo them."""

from collections.abc import Callable
from typing import Any

import keras

from bivy import nn, ops
from bivy._core import Value
from bivy._keras.operations.arithmetic import clip
from bivy._keras.translation import Rule
from bivy._keras.values import axes_of, cast, floats, on_backend, promoted, split, squeeze


def softmax(x: Value, axes: list[int]) -> Value:
    return nn.softmax(x, axes[0]) if len(axes) == 1 else ops.exp(x - ops.log_sum_exp(x, axes, True))


def _log_softmax(x: Value, axes: list[int]) -> Value:
    return nn.log_softmax(x, axes[0]) if len(axes) == 1 else x - ops.log_sum_exp(x, axes, True)


def _leaky_relu(x: Value, slope: float) -> Value:
    # At 0, where a new layer puts a blank input, JAX gives the slope 1 and the others `slope`.
    return ops.where(x >= 0, x, x * slope) if on_backend("jax") else nn.leaky_relu(x, slope)


def _general_relu(op: keras.Operation, x: Value) -> Value:
    if op.negative_slope and op.max_value is None and not op.threshold:
        return _leaky_relu(x, op.negative_slope)
    y = ops.where(x > op.threshold, x, 0) if op.threshold else ops.relu(x)
    if op.max_value is not None:
        y = clip(y, 0.0 if op.threshold < 0 else None, op.max_value)
    return y - op.negative_slope * ops.relu(op.threshold - x) if op.negative_slope else y


def _glu(op: keras.Operation, x: Value) -> Value:
    value, gate = split(x, 2, op.axis)
    return value * ops.sigmoid(gate)


def _clipped(probabilities: Value) -> Value:
    return clip(probabilities, keras.config.epsilon(), 1 - keras.config.epsilon())


def _log_probabilities(output: Value, from_logits: bool, axis: int) -> Value:
    if from_logits:
        return nn.log_softmax(output, axis)
    return ops.log(_clipped(output / ops.sum(output, [axis], True)))


def sparse_cross_entropy(target: Value, output: Value, from_logits: bool, axis: int) -> Value:
    axis %= output.ndim
    ids = cast(target if target.ndim == output.ndim else ops.expand_dims(target, axis), "int64")
    if on_backend("tensorflow") and not from_logits:
        output, from_logits = ops.log(_clipped(output)), True
    if from_logits and axis == output.ndim - 1:
        return nn.cross_entropy(output, squeeze(ids, [axis]))
    return -squeeze(ops.take_along(_log_probabilities(output, from_logits, axis), ids, axis), [axis])


def _cross_entropy(op: keras.Operation, given: Any, predicted: Any) -> Value:
    target, output = promoted(given, predicted, at_least="float32")
    return -ops.sum(target * _log_probabilities(output, op.from_logits, op.axis), [op.axis])


def _binary_cross_entropy(op: keras.Operation, given: Any, predicted: Any) -> Value:
    target, output = promoted(given, predicted, at_least="float32")
    if op.from_logits:
        return nn.binary_cross_entropy(output, target)
    output = _clipped(output)
    return -(target * ops.log(output) + (1 - target) * ops.log1p(-output))


_ACTIVATIONS: dict[str, Callable[[Any, Value], Value]] = {
    "Relu": lambda _, x: ops.relu(x),
    "Relu6": lambda _, x: nn.hard_tanh(x, 0, 6),
    "ReLU": _general_relu,
    "LeakyRelu": lambda op, x: _leaky_relu(x, op.negative_slope),
    "Elu": lambda op, x: nn.elu(x, op.alpha),
    "Celu": lambda op, x: nn.elu(x / op.alpha) * op.alpha,
    "Selu": lambda _, x: nn.selu(x),
    "Gelu": lambda op, x: nn.gelu_tanh(x) if op.approximate else nn.gelu(x),
    "Glu": _glu,
    "Silu": lambda _, x: nn.silu(x),
    "HardSilu": lambda _, x: nn.hard_swish(x),
    "Sigmoid": lambda _, x: ops.sigmoid(x),
    "HardSigmoid": lambda _, x: nn.hard_sigmoid(x),
    "SparseSigmoid": lambda _, x: nn.hard_sigmoid(x, 0.5),
    "LogSigmoid": lambda _, x: nn.log_sigmoid(x),
    "Softplus": lambda _, x: nn.softplus(x),
    "SparsePlus": lambda _, x: ops.where(x >= 1, x, ops.square(ops.relu(x + 1)) / 4),
    "Squareplus": lambda op, x: (x + ops.sqrt(x * x + op.b)) / 2,
    "Softsign": lambda _, x: nn.softsign(x),
    "HardTanh": lambda _, x: nn.hard_tanh(x),
    "TanhShrink": lambda _, x: x - ops.tanh(x),
    "HardShrink": lambda op, x: ops.where(ops.abs(x) > op.threshold, x, 0),
    "SoftShrink": lambda op, x: ops.relu(x - op.threshold) - ops.relu(-x - op.threshold),
    "Threshold": lambda op, x: ops.where(x > op.threshold, x, op.default_value),
    "Softmax": lambda op, x: softmax(x, axes_of(x, op.axis)),
    "LogSoftmax": lambda op, x: _log_softmax(x, axes_of(x, op.axis)),
}


def _on_floats(activation: Callable[[Any, Value], Value]) -> Rule:
    return lambda op, x: activation(op, floats(x))


RULES: dict[str, Rule] = {name: _on_floats(activation) for name, activation in _ACTIVATIONS.items()} | {
    "BinaryCrossentropy": _binary_cross_entropy,
    "CategoricalCrossentropy": _cross_entropy,
    "SparseCategoricalCrossentropy": lambda op, target, output: sparse_cross_entropy(
        target, output, op.from_logits, op.axis
    ),
}
