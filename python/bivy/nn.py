"""Layers, losses and activations, with the names and the argument order of the C++ API.

A layer's variables are named after it, as in "hidden1.weight", and using a name twice shares them. A loss gives one
value for each target: reduce them with `ops.mean` or `weighted_mean`. Sequences and images are laid out as in PyTorch,
[batch, channels, space...], and defaults are PyTorch's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

from bivy._arrays import Array
from bivy._core import Graph, Shape, Value, call, op
from bivy.ops import Window

Mode: TypeAlias = Literal["train", "evaluate"]
# An array, {"fill": value}, {"uniform": bound} or {"normal": deviation}.
Initializer: TypeAlias = Array | Mapping[str, float]


class AttentionOptions(TypedDict, total=False):
    # Broadcasts to [..., queries, keys]. Bool says which keys to attend to, and float32 is added to the scores.
    mask: Value | None
    causal: bool
    # By default, one over the root of the width.
    scale: float | None
    dropout: float
    # The name of the dropout layer.
    name: str


class RecurrentOptions(TypedDict, total=False):
    # [gates * width], added to the recurrent product.
    bias: Value | None
    # [batch, width]. Zeros by default.
    hidden: Value | None
    cell: Value | None
    # Bool [batch, steps]. A step that is false leaves the state as it was.
    mask: Value | None
    reverse: bool
    # A GRU resets the state before the recurrent product, and not after.
    reset_before: bool


class Recurrence(TypedDict):
    # [batch, steps, width].
    outputs: Value
    hidden: Value
    # An LSTM's. For other cells it is `hidden`.
    cell: Value


class BatchStandardized(TypedDict):
    """Batch norm's training pass. The statistics have one element for each channel, and carry no gradient."""

    x: Value
    mean: Value
    # Divided by the count, and by one less.
    variance: Value
    sample_variance: Value


def step_count(graph: Graph) -> Value:
    """How many steps have been taken, as an int64 scalar. The optimizer advances it."""
    return op("step_count", graph)


def linear(name: str, x: Value, outputs: int) -> Value:
    """x @ weight + bias, over the last axis. The weight is [inputs, outputs]."""
    return op("linear", name, x, outputs)


def embedding(
    name: str,
    ids: Value,
    rows: int,
    width: int,
    update: Literal["lazy", "dense"] = "lazy",
    initializer: Initializer | None = None,
) -> Value:
    """The row of a [rows, width] table for each id."""
    return op("embedding", name, ids, rows, width, update, {"normal": 1} if initializer is None else initializer)


def uniform(name: str, graph: Graph, shape: Shape) -> Value:
    """In [0, 1). It depends on the job's seed, the step, the layer's name and the position in the global batch."""
    return op("uniform", name, graph, shape)


def dropout(name: str, x: Value, rate: float, mode: Mode) -> Value:
    """The mask is drawn by `uniform`."""
    return op("dropout", name, x, rate, mode)


def layer_norm(name: str, x: Value, eps: float = 1e-5) -> Value:
    """Over the last axis."""
    return op("layer_norm", name, x, eps)


def batch_norm(name: str, x: Value, mode: Mode, momentum: float = 0.1, eps: float = 1e-5) -> Value:
    """Over every axis but the last, and so over the global batch. Training also updates the running statistics."""
    return op("batch_norm", name, x, mode, momentum, eps)


def squared_error(predictions: Value, targets: Value) -> Value:
    return op("squared_error", predictions, targets)


def absolute_error(predictions: Value, targets: Value) -> Value:
    return op("absolute_error", predictions, targets)


def huber(predictions: Value, targets: Value, delta: float = 1) -> Value:
    """Squared up to `delta`, and linear beyond."""
    return op("huber", predictions, targets, delta)


def binary_cross_entropy(logits: Value, targets: Value) -> Value:
    """Targets are probabilities."""
    return op("binary_cross_entropy", logits, targets)


def cross_entropy(logits: Value, targets: Value) -> Value:
    """Classes lie along the logits' last axis, and targets are their numbers."""
    return op("cross_entropy", logits, targets)


def weighted_mean(losses: Value, weights: Value) -> Value:
    """sum(weights * losses) / sum(weights), over the global batch. It is 0 when all the weights are."""
    return op("weighted_mean", losses, weights)


def gelu(x: Value) -> Value:
    return op("gelu", x)


def gelu_tanh(x: Value) -> Value:
    return op("gelu_tanh", x)


def silu(x: Value) -> Value:
    return op("silu", x)


def mish(x: Value) -> Value:
    return op("mish", x)


def softplus(x: Value) -> Value:
    return op("softplus", x)


def softsign(x: Value) -> Value:
    return op("softsign", x)


def log_sigmoid(x: Value) -> Value:
    return op("log_sigmoid", x)


def leaky_relu(x: Value, slope: Value | float = 0.01) -> Value:
    """`slope` is a number, or for PReLU a value."""
    return op("leaky_relu", x, slope)


def elu(x: Value, alpha: float = 1) -> Value:
    return op("elu", x, alpha)


def selu(x: Value) -> Value:
    return op("selu", x)


def hard_tanh(x: Value, low: float = -1, high: float = 1) -> Value:
    return op("hard_tanh", x, low, high)


def hard_sigmoid(x: Value, slope: float = 1 / 6, offset: float = 0.5) -> Value:
    """slope * x + offset, held between 0 and 1."""
    return op("hard_sigmoid", x, slope, offset)


def hard_swish(x: Value) -> Value:
    return op("hard_swish", x)


def log_softmax(x: Value, axis: int = -1) -> Value:
    return op("log_softmax", x, axis)


def softmax(x: Value, axis: int = -1) -> Value:
    return op("softmax", x, axis)


def standardize(x: Value, axes: int | Sequence[int], eps: float) -> Value:
    """To mean 0 and variance 1 over `axes`."""
    return op("standardize", x, axes, eps)


def rms_normalize(x: Value, axes: int | Sequence[int], eps: float) -> Value:
    """To a mean square of 1 over `axes`."""
    return op("rms_normalize", x, axes, eps)


def group_standardize(x: Value, groups: int, eps: float) -> Value:
    """Of [batch, channels, ...], over each group of channels and all of space."""
    return op("group_standardize", x, groups, eps)


def batch_standardize(x: Value, channel_axis: int, eps: float) -> BatchStandardized:
    """Over every axis but `channel_axis`, and so over the global batch, unless the job asks for each worker's own."""
    result: BatchStandardized = call("batch_standardize", x, channel_axis, eps)
    return result


def conv(x: Value, weight: Value, window: Window | None = None, groups: int = 1) -> Value:
    """The weight is [outputs, channels / groups, kernel...]."""
    return op("conv", x, weight, window, groups)


def conv_transpose(x: Value, weight: Value, window: Window | None = None, groups: int = 1) -> Value:
    """The weight is [channels, outputs / groups, kernel...]. The window's padding is cut from the result, and a
    negative amount lengthens it.
    """
    return op("conv_transpose", x, weight, window, groups)


def max_pool(x: Value, kernel: Sequence[int], window: Window | None = None, ceil_mode: bool = False) -> Value:
    """With `ceil_mode`, a last window that sticks out counts if it starts before the trailing padding."""
    return op("max_pool", x, kernel, window, ceil_mode)


def average_pool(
    x: Value, kernel: Sequence[int], window: Window | None = None, ceil_mode: bool = False, count_padding: bool = True
) -> Value:
    return op("average_pool", x, kernel, window, ceil_mode, count_padding)


def adaptive_max_pool(x: Value, lengths: Sequence[int]) -> Value:
    return op("adaptive_max_pool", x, lengths)


def adaptive_average_pool(x: Value, lengths: Sequence[int]) -> Value:
    return op("adaptive_average_pool", x, lengths)


def resample(x: Value, axis: int, positions: Sequence[float], method: str, cubic_a: float = -0.75) -> Value:
    """Reads one axis at `positions`, which count elements and need not be whole. Beyond the ends it reads the ends.
    `method` is "nearest", which rounds down, "linear" or "cubic".
    """
    return op("resample", x, axis, list(positions), method, cubic_a)


def attention(queries: Value, keys: Value, values: Value, options: AttentionOptions | None = None) -> Value:
    """Over [..., positions, width]. A query that may attend to nothing gives zeros."""
    return op("attention", queries, keys, values, options)


def recurrent(cell: str, gates: Value, weight: Value, options: RecurrentOptions | None = None) -> Recurrence:
    """One layer in one direction, unrolled. `cell` is "lstm", "gru", "tanh" or "relu". `gates` is the input after
    its own weight and bias, [batch, steps, gates * width], and `weight` is [width, gates * width]. Gates are in
    PyTorch's order: input, forget, cell, output; or reset, update, new.
    """
    result: Recurrence = call("recurrent", cell, gates, weight, options)
    return result
