"""Windows over sequences, images and volumes, in either of Keras's data formats."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from bivy import nn, ops
from bivy._core import Value
from bivy._keras.operations.shaping import move_axis
from bivy._keras.translation import Rule
from bivy._keras.values import UnsupportedError, fixed, floats, on_backend
from bivy._keras.weights import as_array


def _is_channels_last(op: keras.Operation) -> bool:
    return bool((op.data_format or keras.config.image_data_format()) == "channels_last")


def channels_first(op: keras.Operation, x: Value) -> Value:
    return move_axis(floats(x), -1, 1) if _is_channels_last(op) else floats(x)


def in_own_format(op: keras.Operation, x: Value) -> Value:
    return move_axis(x, 1, -1) if _is_channels_last(op) else x


def per_axis(x: Value, setting: Any) -> list[Any]:
    return list(setting) if isinstance(setting, Sequence) else [setting] * (x.ndim - 2)


def window(x: Value, kernel: Sequence[int], strides: Any, dilations: Any, padding: str) -> ops.Window:
    """Over channels-first x. "same" puts an odd element of padding at the end."""
    strides, dilations = per_axis(x, strides), per_axis(x, dilations)
    before, after = [], []
    for length, size, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True):
        total = 0 if padding == "valid" else (size - 1) * dilation
        if padding == "same" and stride > 1:
            total = max(total - (fixed(length) - 1) % stride, 0)
        before.append(total if padding == "causal" else total // 2)
        after.append(total - before[-1])
    return ops.Window(strides=strides, dilations=dilations, before=before, after=after)


def _pool(op: keras.Operation, inputs: Value) -> Value:
    x = channels_first(op, inputs)
    kernel = per_axis(x, op.pool_size)
    moves = window(x, kernel, op.strides or kernel, 1, op.padding.lower())
    if type(op).__name__ == "MaxPool":
        return in_own_format(op, nn.max_pool(x, kernel, moves))
    if on_backend("torch") and moves["before"] != moves["after"]:
        # There, uneven padding repeats the edge, and counts in the average.
        for axis, (before, after) in enumerate(zip(moves["before"], moves["after"], strict=True)):
            x = ops.pad_from_self(x, axis + 2, before, after, "edge")
        moves = ops.Window(strides=moves["strides"])
    return in_own_format(op, nn.average_pool(x, kernel, moves, False, False))


def _adaptive_pool(op: keras.Operation, inputs: Value) -> Value:
    pool = nn.adaptive_max_pool if type(op).__name__ == "AdaptiveMaxPool" else nn.adaptive_average_pool
    return in_own_format(op, pool(channels_first(op, inputs), per_axis(inputs, op.output_size)))


def resize(op: keras.Operation, images: Value, size: Sequence[int]) -> Value:
    """Resizing is a matrix for each axis. The back ends disagree on it, so Keras is asked to resize an identity."""
    if getattr(op, "crop_to_aspect_ratio", False) or getattr(op, "pad_to_aspect_ratio", False):
        raise UnsupportedError("resizing that keeps the aspect ratio has no translation")
    if images.dtype != "float32":
        raise UnsupportedError("it resizes integers. Cast them to float32 first")
    x = channels_first(op, images)
    for new_length in reversed(size):
        length = fixed(x.shape[-1])
        matrix = keras.ops.image.resize(
            np.eye(length, dtype="float32")[None, :, :, None],
            (length, new_length),
            op.interpolation,
            antialias=getattr(op, "antialias", False),
            data_format="channels_last",
        )
        x = ops.swap_axes(x @ x.graph.constant(as_array(matrix)[0, :, :, 0]), -1, -2)
    return in_own_format(op, x)


RULES: dict[str, Rule] = {
    "MaxPool": _pool,
    "AveragePool": _pool,
    "AdaptiveMaxPool": _adaptive_pool,
    "AdaptiveAveragePool": _adaptive_pool,
    "Resize": lambda op, images: resize(op, images, op.size),
}
