"""Dense layers, embeddings, activations and layers that only rearrange."""

import math
from typing import Any

import keras

from bivy import nn, ops
from bivy._core import Value
from bivy._keras.operations.activations import softmax
from bivy._keras.operations.shaping import move_axis
from bivy._keras.translation import Pass, Rule
from bivy._keras.values import Tensor, UnsupportedError, axes_of, cast, flags, floats, repeat

# Keras cannot call these on a symbolic tensor.
_UNTRACEABLE = {keras.activations.mish: nn.mish, keras.activations.hard_silu: nn.hard_swish}
_EXACT_IN_FLOAT32 = 2**24


def for_ranks(*stems: str, ranks: tuple[int, ...] = (1, 2, 3)) -> list[str]:
    """The stem "Conv{}D" stands for Conv1D, Conv2D and Conv3D."""
    return [stem.format(rank) for stem in stems for rank in ranks]


def activate(run: Pass, activation: Any, x: Value | Tensor) -> Tensor:
    x = x if isinstance(x, Tensor) else Tensor(x)
    if activation in _UNTRACEABLE:
        return Tensor(_UNTRACEABLE[activation](floats(x.value)))
    result: Tensor = x if activation is None else run.trace(activation, x)
    return result


def masked_softmax(x: Value, axes: list[int], mask: Value | None) -> Value:
    if mask is None:
        return softmax(x, axes)
    return ops.where(mask, softmax(ops.where(mask, x, -1e9), axes), 0)


def _dense(run: Pass, layer: keras.Layer, x: Tensor) -> Tensor:
    inputs, kernel = floats(x.value), run.weight(layer.kernel)
    y = ops.einsum(layer.equation, [inputs, kernel]) if hasattr(layer, "equation") else inputs @ kernel
    return activate(run, layer.activation, y if layer.bias is None else y + run.weight(layer.bias))


def _embedding(run: Pass, layer: keras.Layer, x: Tensor) -> Value:
    if x.value.dtype == "float32" and layer.input_dim > _EXACT_IN_FLOAT32:
        raise UnsupportedError(
            f'its ids come as float32, which rounds those above {_EXACT_IN_FLOAT32}. Give the Input dtype="int32"'
        )
    for hint in run.hints(x):
        hint.ids_below = min(hint.ids_below or layer.input_dim, layer.input_dim)
        hint.padding = 0 if layer.mask_zero else hint.padding
    return ops.take(run.weight(layer.embeddings), x.value if x.value.dtype == "int32" else cast(x.value, "int64"))


def _masking(run: Pass, layer: keras.Layer, x: Tensor) -> Tensor:
    for hint in run.hints(x):
        hint.padding = layer.mask_value
    mask = run.trace(layer.compute_mask, x)
    return Tensor(ops.where(ops.expand_dims(mask.value, -1), x.value, 0), mask)


def _prelu(run: Pass, layer: keras.Layer, x: Tensor) -> Value:
    return ops.relu(floats(x.value)) - run.weight(layer.alpha) * ops.relu(-floats(x.value))


def _softmax(run: Pass, layer: keras.Layer, x: Tensor, mask: Tensor | None = None) -> Any:
    if mask is None:
        return (
            run.trace(layer.call, x) if isinstance(layer.axis, int) else softmax(x.value, axes_of(x.value, layer.axis))
        )
    return masked_softmax(floats(x.value), axes_of(x.value, layer.axis), floats(mask.value) > 0.5)


def _flatten(_: Pass, layer: keras.Layer, x: Tensor) -> Value:
    value = move_axis(x.value, 1, -1) if layer.data_format == "channels_first" and x.value.ndim > 1 else x.value
    return ops.reshape(value, [value.shape[0], math.prod(value.shape[1:])])


def _global_average_1d(run: Pass, layer: keras.Layer, x: Tensor, mask: Tensor | None = None) -> Any:
    if mask is None:
        return run.trace(layer.call, x)
    steps = 1 if layer.data_format == "channels_last" else 2
    kept = ops.expand_dims(flags(mask.value), 3 - steps)
    total = ops.sum(ops.where(kept, floats(x.value), 0), [steps], layer.keepdims)
    return total / ops.sum(floats(kept), [steps], layer.keepdims)


def _lambda(run: Pass, layer: keras.Layer, inputs: Any, mask: Any = None) -> Any:
    def function(inputs: Any, mask: Any) -> Any:
        return layer.call(inputs, mask=mask, training=run.training)

    function.__name__ = "its function"
    return run.trace(function, inputs, mask)


def _traced(run: Pass, layer: keras.Layer, inputs: Any) -> Any:
    """For layers with no weights whose `call` Keras can run on symbolic tensors."""
    return run.trace(layer.call, inputs)


RULES: dict[str, Rule] = {
    "Dense": _dense,
    "EinsumDense": _dense,
    "Embedding": _embedding,
    "Masking": _masking,
    "Lambda": _lambda,
    "Activation": lambda run, layer, x: activate(run, layer.activation, x),
    "PReLU": _prelu,
    "Softmax": _softmax,
    "Flatten": _flatten,
    "Reshape": lambda _, layer, x: ops.reshape(x.value, [x.value.shape[0], *layer.target_shape]),
    "RepeatVector": lambda _, layer, x: repeat(ops.expand_dims(x.value, 1), layer.n, 1),
    **dict.fromkeys(["Identity", "ActivityRegularization", "ReLU", "LeakyReLU", "ELU", "Permute"], _traced),
    **dict.fromkeys(["UnitNormalization", *for_ranks("Cropping{}D", "ZeroPadding{}D")], _traced),
    **dict.fromkeys(for_ranks("MaxPooling{}D", "GlobalMaxPooling{}D", "AdaptiveMaxPooling{}D"), _traced),
    **dict.fromkeys(for_ranks("AveragePooling{}D", "GlobalAveragePooling{}D", "AdaptiveAveragePooling{}D"), _traced),
    "GlobalAveragePooling1D": _global_average_1d,
}
