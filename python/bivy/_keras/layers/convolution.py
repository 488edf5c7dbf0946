"""Convolutions, and layers that change an image's size."""

import keras

from bivy import nn, ops
from bivy._core import Value
from bivy._keras.layers.core import activate, for_ranks
from bivy._keras.operations.spatial import channels_first, in_own_format, per_axis, resize, window
from bivy._keras.translation import Pass, Rule
from bivy._keras.values import Tensor, along, fixed, floats, repeat


def _channels_before_space(kernel: Value) -> Value:
    """From Keras's [space..., a, b] to PyTorch's [b, a, space...]."""
    return ops.transpose(kernel, [kernel.ndim - 1, kernel.ndim - 2, *range(kernel.ndim - 2)])


def _convolve(layer: keras.Layer, x: Value, kernel: Value) -> Value:
    moves = window(x, layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding)
    return nn.conv(x, _channels_before_space(kernel), moves, fixed(x.shape[1]) // fixed(kernel.shape[-2]))


def _convolve_each_channel(layer: keras.Layer, x: Value, kernel: Value) -> Value:
    return _convolve(layer, x, ops.reshape(kernel, [*kernel.shape[:-2], 1, -1]))


def _finish(run: Pass, layer: keras.Layer, y: Value) -> Tensor:
    if layer.use_bias:
        y = y + along(run.weight(layer.bias), y, [1])
    return activate(run, layer.activation, in_own_format(layer, y))


def _conv(run: Pass, layer: keras.Layer, x: Tensor) -> Tensor:
    return _finish(run, layer, _convolve(layer, channels_first(layer, x.value), run.weight(layer.kernel)))


def _depthwise(run: Pass, layer: keras.Layer, x: Tensor) -> Tensor:
    return _finish(run, layer, _convolve_each_channel(layer, channels_first(layer, x.value), run.weight(layer.kernel)))


def _separable(run: Pass, layer: keras.Layer, x: Tensor) -> Tensor:
    y = _convolve_each_channel(layer, channels_first(layer, x.value), run.weight(layer.depthwise_kernel))
    return _finish(run, layer, nn.conv(y, _channels_before_space(run.weight(layer.pointwise_kernel))))


def _transposed(run: Pass, layer: keras.Layer, x: Tensor) -> Tensor:
    before, after = [], []
    extras = per_axis(x.value, layer.output_padding)
    for size, stride, dilation, extra in zip(
        layer.kernel_size, layer.strides, layer.dilation_rate, extras, strict=True
    ):
        reach = (size - 1) * dilation + 1
        # `last` is the length that the final input element adds to the result.
        if layer.padding == "valid":
            last = max(reach, stride) if extra is None else reach + extra
            before.append(0)
        else:
            last = stride if extra is None else reach % 2 + extra
            before.append(max(reach - last, 0) // 2)
        after.append(reach - last - before[-1])
    kernel = _channels_before_space(run.weight(layer.kernel))
    moves = ops.Window(strides=layer.strides, dilations=layer.dilation_rate, before=before, after=after)
    return _finish(run, layer, nn.conv_transpose(channels_first(layer, x.value), kernel, moves))


def _upsampling(_: Pass, layer: keras.Layer, x: Tensor) -> Value:
    y, factors = x.value, per_axis(x.value, layer.size)
    first = 2 if getattr(layer, "data_format", "") == "channels_first" else 1
    if getattr(layer, "interpolation", "nearest") != "nearest":
        return resize(layer, y, [fixed(y.shape[axis]) * times for axis, times in enumerate(factors, first)])
    for axis, times in enumerate(factors, first):
        y = repeat(y, times, axis)
    return y


RULES: dict[str, Rule] = {
    **dict.fromkeys(for_ranks("Conv{}D"), _conv),
    **dict.fromkeys(for_ranks("Conv{}DTranspose"), _transposed),
    **dict.fromkeys(for_ranks("DepthwiseConv{}D", ranks=(1, 2)), _depthwise),
    **dict.fromkeys(for_ranks("SeparableConv{}D", ranks=(1, 2)), _separable),
    **dict.fromkeys(for_ranks("UpSampling{}D"), _upsampling),
    "Resizing": lambda _, layer, x: resize(layer, floats(x.value), [layer.height, layer.width]),
}
