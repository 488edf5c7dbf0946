"""Layers that go along a sequence.

Keras's cells take any activation and drop parts of their state, which `nn.recurrent` does not, so they unroll here.
"""

import operator
from collections.abc import Callable
from typing import Any

import keras
from keras import tree

from bivy import ops
from bivy._core import Value
from bivy._keras.layers.core import activate
from bivy._keras.layers.noise import dropout_factors
from bivy._keras.translation import Pass, Rule, is_keras_own
from bivy._keras.values import Tensor, UnsupportedError, filled, fixed, flags, floats, on_backend, split, unstack
from bivy._keras.weights import named_layers

_MOST_STEPS = 4096
_GATES = {"SimpleRNNCell": 1, "GRUCell": 3, "LSTMCell": 4}
# Tracing these anew at every step would take most of the import's time.
_USUAL = {keras.activations.tanh: ops.tanh, keras.activations.sigmoid: ops.sigmoid, keras.activations.relu: ops.relu}


class _Cell:
    """One of Keras's cells in one pass. Its dropout is the same at every step."""

    def __init__(self, run: Pass, cell: keras.Layer, sequences: Value) -> None:
        if type(cell).__name__ not in _GATES or not is_keras_own(type(cell)):
            raise UnsupportedError(f"Bivy has no translation for its cell, a {type(cell).__name__}")
        self._run, self._cell = run, cell
        self._gates = _GATES[type(cell).__name__]
        self.zeros = filled(sequences, [sequences.shape[0], cell.units], 0)
        self.state_count = 2 if self._gates == 4 else 1
        self._resets_after = getattr(cell, "reset_after", False)

        bias = run.weight(cell.bias) if cell.use_bias else None
        self._recurrent_bias: Value | None = None
        if bias is not None and self._resets_after:
            bias, self._recurrent_bias = bias[0], bias[1]
        self._recurrent = self._product(cell.recurrent_kernel, self.zeros, cell.recurrent_dropout)
        inputs = self._product(cell.kernel, sequences, cell.dropout)(sequences)
        self.inputs = unstack(inputs if bias is None else inputs + bias, 1)

    def _product(self, kernel: keras.Variable, like: Value, rate: float) -> Callable[[Value], Value]:
        """Multiplies by `kernel` after dropout, which some cells draw apart for each gate."""
        weight = self._run.weight(kernel)
        if not (self._run.training and rate):
            return lambda x: x @ weight
        parts = split(weight, self._gates if getattr(self._cell, "implementation", 2) == 1 else 1)
        shape = [like.shape[0], *[1] * (like.ndim - 2), like.shape[-1]]
        factors = [dropout_factors(self._run, self._cell, like, shape, rate) for _ in parts]
        return lambda x: ops.concat([(x * factor) @ part for factor, part in zip(factors, parts, strict=True)], -1)

    def _squash(self, x: Value, gate: bool = False) -> Value:
        activation = self._cell.recurrent_activation if gate else self._cell.activation
        return _USUAL[activation](x) if activation in _USUAL else activate(self._run, activation, x).value

    def step(self, given: Value, states: list[Value]) -> list[Value]:
        hidden = states[0]
        back = self._recurrent(hidden)
        if self._gates == 1:
            return [self._squash(given + back)]
        if self._gates == 4:
            write, keep, fresh, read = split(given + back, 4)
            memory = self._squash(keep, True) * states[1] + self._squash(write, True) * self._squash(fresh)
            return [self._squash(read, True) * self._squash(memory), memory]
        own, back_parts = (
            split(given, 3),
            split(back if self._recurrent_bias is None else back + self._recurrent_bias, 3),
        )
        keep, reset = (self._squash(own[gate] + back_parts[gate], True) for gate in (0, 1))
        recalled = reset * back_parts[2] if self._resets_after else split(self._recurrent(reset * hidden), 3)[2]
        return [keep * hidden + (1 - keep) * self._squash(own[2] + recalled)]


def _unrolled(cell: _Cell, states: list[Value], live: list[Value] | None) -> tuple[Value, list[Value]]:
    """Every step's hidden state, and the last states. A step that is not live leaves them as they were."""
    history = []
    for step, given in enumerate(cell.inputs):
        fresh = cell.step(given, states)
        states = [ops.where(live[step], *pair) for pair in zip(fresh, states, strict=True)] if live else fresh
        history.append(states[0])
    return ops.stack(history, 1), states


def _rnn(run: Pass, layer: keras.Layer, sequences: Tensor, initial_state: Any = None, mask: Any = None) -> Any:
    if layer.stateful:
        raise UnsupportedError("stateful=True carries state between batches, which Bivy shuffles and divides")
    if fixed(sequences.value.shape[1]) > _MOST_STEPS:
        raise UnsupportedError(f"it has {sequences.value.shape[1]} steps, and Bivy unrolls at most {_MOST_STEPS}")

    def in_order(x: Value) -> Value:
        return ops.flip(x, 1) if layer.go_backwards else x

    x, mask = in_order(floats(sequences.value)), tree.flatten(mask)[0]
    kept = None if mask is None else ops.reshape(in_order(flags(mask.value)), [*x.shape[:2], 1])
    given = [] if initial_state is None else [floats(state.value) for state in tree.flatten(initial_state)]
    last_states = []
    is_stack = type(layer.cell) is keras.layers.StackedRNNCells
    for keras_cell in layer.cell.cells if is_stack else [layer.cell]:
        cell = _Cell(run, keras_cell, x)
        states, given = given[: cell.state_count] or [cell.zeros] * cell.state_count, given[cell.state_count :]
        x, states = _unrolled(cell, states, None if kept is None else unstack(kept, 1))
        last_states += states

    # At a masked step Keras gives zeros if asked to, and else the state. The back ends differ in two corners.
    if kept is not None and layer.zero_output_for_mask and not (on_backend("jax") and layer.unroll):
        x = ops.where(kept, x, 0)
    elif kept is not None and initial_state is not None and (layer.unroll or not on_backend("jax")):
        x = ops.where(ops.cumsum(ops.cast(kept, "int32"), 1) > 0, x, 0)
    output = x if layer.return_sequences else x[:, -1]
    return (output, *last_states) if layer.return_state else output


def _bidirectional(
    run: Pass, layer: keras.Layer, sequences: Tensor, initial_state: Any = None, mask: Any = None
) -> Any:
    half = len(initial_state or []) // 2
    first, second = (initial_state[:half], initial_state[half:]) if initial_state else (None, None)
    forward, *states = tree.flatten(run.call(layer.forward_layer, sequences, initial_state=first, mask=mask))
    backward, *more = tree.flatten(run.call(layer.backward_layer, sequences, initial_state=second, mask=mask))
    a, b = forward.value, ops.flip(backward.value, 1) if layer.return_sequences else backward.value
    merges: dict[str | None, Callable[[], list[Value]]] = {
        "concat": lambda: [ops.concat([a, b], -1)],
        "sum": lambda: [a + b],
        "ave": lambda: [(a + b) / 2],
        "mul": lambda: [a * b],
        None: lambda: [a, b],
    }
    results = (*merges[layer.merge_mode](), *states, *more)
    return results[0] if len(results) == 1 else results


def _may_mix_rows(run: Pass, layer: keras.Layer) -> bool:
    """Whether it could matter which rows the layer is given together."""
    if isinstance(layer, keras.layers.BatchNormalization):
        return bool(run.training and layer.trainable)
    shares_noise = (getattr(layer, "noise_shape", None) or [None])[0] is not None
    return shares_noise or layer.activity_regularizer is not None


def _time_distributed(run: Pass, layer: keras.Layer, x: Tensor, mask: Tensor | None = None) -> Value:
    def inner(part: Callable[[Value], Value]) -> Value:
        masks = {"mask": Tensor(part(mask.value))} if mask and layer.layer._call_has_mask_arg else {}
        result: Value = run.call_bare(layer.layer, Tensor(part(x.value), sources=x.sources), **masks).value
        return result

    batch, steps = x.value.shape[:2]
    if any(_may_mix_rows(run, each) for _, each in named_layers(layer)):
        return ops.stack([inner(operator.itemgetter((slice(None), step))) for step in range(fixed(steps))], 1)
    y = inner(lambda whole: ops.reshape(whole, [batch * steps, *whole.shape[2:]]))
    return ops.reshape(y, [batch, steps, *y.shape[1:]])


RULES: dict[str, Rule] = {
    **dict.fromkeys(["RNN", "SimpleRNN", "LSTM", "GRU"], _rnn),
    "Bidirectional": _bidirectional,
    "TimeDistributed": _time_distributed,
}
