"""Layers that are random in training, and do nothing in use."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import keras

from bivy import nn, ops
from bivy._core import Value
from bivy._dim import Dim
from bivy._keras.layers.core import for_ranks
from bivy._keras.translation import Pass, Rule
from bivy._keras.values import Tensor, filled, floats
from bivy._keras.weights import named_layers

# What a SELU gives for a very negative input.
_SELU_FLOOR = -1.6732632423543772 * 1.0507009873554805


def dropout_factors(run: Pass, layer: keras.Layer, like: Value, shape: Sequence[int | Dim], rate: float) -> Value:
    """0 with probability `rate`, and else what keeps the mean at 1."""
    return nn.dropout(run.draw_name(layer), filled(like, shape, 1), rate, "train")


def drop(run: Pass, layer: keras.Layer, x: Value, rate: float) -> Value:
    return nn.dropout(run.draw_name(layer), x, rate, "train") if run.training and rate else x


def _noise_shape(layer: keras.Layer, x: Value) -> list[int | Dim]:
    if type(layer).__name__.startswith("Spatial"):
        channels = 1 if getattr(layer, "data_format", "") == "channels_first" else x.ndim - 1
        return [n if axis in (0, channels) else 1 for axis, n in enumerate(x.shape)]
    return [x.shape[axis] if n is None else n for axis, n in enumerate(layer.noise_shape or [None] * x.ndim)]


def _dropout(run: Pass, layer: keras.Layer, x: Value) -> Value:
    return x * dropout_factors(run, layer, x, _noise_shape(layer, x), layer.rate)


def _alpha_dropout(run: Pass, layer: keras.Layer, x: Value) -> Value:
    kept = dropout_factors(run, layer, x, _noise_shape(layer, x), layer.rate) > 0
    rate: float = layer.rate
    return (ops.where(kept, x, _SELU_FLOOR) - _SELU_FLOOR * rate) / math.sqrt((1 - rate) * (1 + rate * _SELU_FLOOR**2))


def _normal(run: Pass, layer: keras.Layer, x: Value) -> Value:
    """By Box and Muller's method."""
    radius, turn = (nn.uniform(run.draw_name(layer), run.graph, x.shape) for _ in range(2))
    return ops.sqrt(-2 * ops.log1p(-radius)) * ops.cos(2 * math.pi * turn)


def _flip(run: Pass, layer: keras.Layer, x: Value) -> Value:
    height = -3 if layer.data_format == "channels_last" else -2
    flipped = ops.flip(x, height) if "vertical" in layer.mode else x
    flipped = ops.flip(flipped, height + 1) if "horizontal" in layer.mode else flipped
    return ops.where(dropout_factors(run, layer, x, [x.shape[0], 1, 1, 1], 0.5) > 0, flipped, x)


def _in_training(strength: str, disturb: Callable[[Pass, keras.Layer, Value], Value]) -> Rule:
    def rule(run: Pass, layer: keras.Layer, x: Tensor) -> Value | Tensor:
        return disturb(run, layer, floats(x.value)) if run.training and getattr(layer, strength) else x

    return rule


RULES: dict[str, Rule] = {
    **dict.fromkeys(["Dropout", *for_ranks("SpatialDropout{}D")], _in_training("rate", _dropout)),
    "AlphaDropout": _in_training("rate", _alpha_dropout),
    "GaussianNoise": _in_training("stddev", lambda run, layer, x: x + _normal(run, layer, x) * layer.stddev),
    "GaussianDropout": _in_training(
        "rate", lambda run, layer, x: x * (1 + _normal(run, layer, x) * math.sqrt(layer.rate / (1 - layer.rate)))
    ),
    "RandomFlip": _in_training("mode", _flip),
}


@contextlib.contextmanager
def without_noise(model: keras.Model) -> Iterator[None]:
    """Sets every random layer's strength to 0 for a while, for Keras and for the rules alike."""
    # Recurrent cells and attention layers have dropout of their own.
    settings = ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout")
    layers = {id(layer): layer for _, layer in named_layers(model)}.values()
    saved = [(layer, name, vars(layer)[name]) for layer in layers for name in settings if name in vars(layer)]
    saved += [(layer, "mode", layer.mode) for layer in layers if isinstance(layer, keras.layers.RandomFlip)]
    try:
        for layer, name, _ in saved:
            setattr(layer, name, 0.0)
        yield
    finally:
        for layer, name, strength in saved:
            setattr(layer, name, strength)
