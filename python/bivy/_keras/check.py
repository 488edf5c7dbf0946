"""Compares one step of the translated model with Keras's own."""

from typing import Any

import keras
import numpy as np
from keras import tree

from bivy import _parity, ops
from bivy._arrays import Array
from bivy._errors import InputError
from bivy._keras.gradients import differentiate
from bivy._keras.inputs import Column
from bivy._keras.layers.noise import without_noise
from bivy._keras.network import Network, functional_of, translate
from bivy._keras.translation import Hint
from bivy._keras.values import fixed, floats
from bivy._keras.weights import as_array

_ROWS = 5


def _results(outputs: list[Any], training_outputs: list[Any]) -> dict[str, Any]:
    names = [f"output_{position}" if position else "output" for position in range(len(outputs))]
    return dict(zip(names, outputs, strict=True)) | {"training_output": training_outputs[0]}


class _KerasStep:
    """Runs in a stateless scope on copies of the weights, so the model stays as it was."""

    def __init__(self, network: Network, columns: list[Column]) -> None:
        translation = network.translation
        self._model, self._loss, self._columns = translation.model, network.loss, columns
        self._trainable = {name: w for name, w in translation.weights.items() if id(w) in translation.trainable}
        self._buffers = {name: w for name, w in translation.weights.items() if name not in self._trainable}
        self._differentiated = differentiate(self._objective)

    def __call__(self, feeds: dict[str, Array], nudge: _parity.Nudge) -> _parity.Step:
        def tensors(arrays: Any) -> Any:
            return tree.map_structure(lambda x: keras.ops.convert_to_tensor(nudge(as_array(x))), arrays)

        weights, others = tensors([list(self._trainable.values()), [list(self._buffers.values()), feeds]])
        try:
            gradients, (results, buffers) = tree.map_structure(as_array, self._differentiated(weights, others))
        except Exception as error:
            raise InputError(
                f"Keras itself cannot run the step that checks the import: {error}\n"
                "If the made-up rows are at fault, pass real ones with inputs={name: rows}. Else pass check=False."
            ) from error
        return _parity.Step(
            dict(sorted(results.items(), key=lambda item: "loss" in item[0])),
            dict(zip(self._trainable, gradients, strict=True)),
            dict(zip(self._buffers, buffers, strict=True)),
        )

    def _objective(self, weights: list[Any], others: Any) -> tuple[Any, Any]:
        buffers, feeds = others
        variables = [*self._trainable.values(), *self._buffers.values()]
        state = list(zip(variables, [*weights, *buffers], strict=True))
        inputs = tree.pack_sequence_as(
            functional_of(self._model)._inputs_struct, [feeds[column.name] for column in self._columns]
        )
        with keras.StatelessScope(state):
            in_use = tree.flatten(self._model(inputs, training=False))
        with keras.StatelessScope(state, collect_losses=True) as scope:
            outputs = tree.flatten(self._model(inputs, training=True))
            results = _results(in_use, outputs)
            if self._loss:
                objective = self._loss.function(feeds["label"], outputs[self._loss.output]) * self._loss.weight
                objective = results["loss"] = sum(map(keras.ops.sum, self._model.losses), objective)
            else:
                objective = keras.ops.tanh(keras.ops.cast(outputs[0], "float32"))
                objective = keras.ops.sum(keras.ops.multiply(objective, _parity.probe(tuple(objective.shape[1:]))))
        return objective, (results, [scope.get_current_value(buffer) for buffer in self._buffers.values()])


def _subject(network: Network) -> _parity.Subject:
    translation, graph = network.translation, network.translation.graph
    results = _results(network.outputs, network.training_outputs)
    if network.loss:
        objective = results["loss"] = graph.outputs["loss"]
    else:
        output = results["training_output"] = graph.outputs["training_output"]
        objective = ops.sum(ops.tanh(floats(output)) * _parity.probe(tuple(map(fixed, output.shape[1:]))))
    parameters = {
        name: translation.variables[id(weight)]
        for name, weight in translation.weights.items()
        if id(weight) in translation.trainable
    }
    return _parity.Subject(graph, results, objective, parameters)


def _feeds(network: Network, columns: list[Column], positive: bool) -> dict[str, Array]:
    random, hints = np.random.default_rng(0), network.translation.hints
    feeds = {column.name: column.sample(_ROWS, hints.get(column.name, Hint()), random, positive) for column in columns}
    if network.loss:
        shape = [n if isinstance(n, int) else _ROWS for n in network.outputs[network.loss.output].shape]
        feeds["label"] = network.loss.sample(shape, random)
    return feeds


def check(model: keras.Model, columns: list[Column]) -> None:
    """Raises an InputError that names the first output, gradient or moving statistic that differs."""
    with without_noise(model):
        network = translate(model, columns)
        step = _KerasStep(network, columns)
        feeds = _feeds(network, columns, positive=False)
        if not all(np.isfinite(result).all() for result in step(feeds, np.asarray).results.values()):
            # The model takes a root or a logarithm of its input, and NaN would leave nothing to compare.
            feeds = _feeds(network, columns, positive=True)
        _parity.check(_subject(network), [_parity.Trial(feeds, lambda nudge: step(feeds, nudge))], "Keras")
