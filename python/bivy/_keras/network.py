"""Puts a whole Keras model into a graph, under the names that make it a Bivy model."""

from dataclasses import dataclass, field

import keras
from keras import tree

from bivy import ops
from bivy._core import Value
from bivy._errors import InputError
from bivy._keras import layers, operations
from bivy._keras.inputs import Column
from bivy._keras.losses import CompiledLoss, compiled_loss, penalties
from bivy._keras.translation import Pass, Translation, is_keras_own
from bivy._keras.values import Tensor, UnsupportedError, holding_dtype


@dataclass
class Network:
    translation: Translation
    loss: CompiledLoss | None = None
    # The model's outputs in use and in training.
    outputs: list[Value] = field(default_factory=list)
    training_outputs: list[Value] = field(default_factory=list)


def functional_of(model: object) -> keras.Model:
    """The graph of layers behind a Sequential or Functional model."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"from_keras needs a Keras 3 model, but got a {type(model).__module__}.{type(model).__name__}."
        )
    steps = ("call", "train_step", "compute_loss")
    if own := [step for step in steps if not is_keras_own(getattr(type(model), step))]:
        raise InputError(
            f'The model "{model.name}" ({type(model).__name__}) is a subclass with its own {" and ".join(own)}. '
            "Bivy takes Sequential and Functional models."
        )
    functional = getattr(model, "_functional", model)
    if not hasattr(functional, "_nodes_by_depth"):
        raise InputError(
            f'The model "{model.name}" does not know the shape of its input. '
            "Start it with a keras.Input, or call its build((None, ...)) first."
        )
    return functional


def _inputs(translation: Translation, columns: list[Column]) -> list[Tensor]:
    tensors = []
    for column in columns:
        try:
            dtype = holding_dtype(column.dtype)
        except UnsupportedError as error:
            translation.report(f'input "{column.name}"', error)
            dtype = "float32"
        value = translation.graph.input(column.name, ["batch", *(n or 0 for n in column.shape)], dtype)
        tensors.append(Tensor(value, sources=frozenset([column.name])))
    return tensors


def _updating(run: Pass, x: Value) -> Value:
    """x, such that computing it also moves the moving statistics."""
    variables = run.translation.variables
    effects = [ops.assign(variables[weight], value) for weight, value in run.updates.items()]
    return ops.after(x, effects) if effects else x


def _add_loss(loss: CompiledLoss, passes: dict[Pass, list[Tensor]]) -> None:
    in_use, outputs = next(iter(passes.items()))
    graph, scored = in_use.graph, outputs[loss.output].value
    with graph.scope("loss"):
        label = graph.input("label", loss.label_shape(scored), "int64" if loss.is_sparse else "float32")
        for run, outputs in passes.items():
            total = sum(penalties(run), loss.value(run, label, outputs[loss.output]))
            graph.set_output("loss" if run.training else "validation_loss", _updating(run, total))
        if (probabilities := loss.probabilities(scored)) is not None and loss.output == 0:
            graph.set_output("probabilities", probabilities)


def _leave_loss_open(passes: dict[Pass, list[Tensor]]) -> None:
    for run, (output, *_) in passes.items():
        if run.training and (penalties(run) or output.mask):
            raise UnsupportedError("regularizers and masks reach only a loss of the model's own. Compile it with one")
        prefix = "training_" if run.training else ""
        run.graph.set_output(f"{prefix}output", _updating(run, output.value))
        if output.logits:
            run.graph.set_output(f"{prefix}logits", _updating(run, output.logits[1]))


def translate(model: keras.Model, columns: list[Column]) -> Network:
    """Raises one InputError that lists everything that has no exact translation."""
    translation = Translation(model, layers.RULES, operations.RULES)
    network = Network(translation)
    inputs = _inputs(translation, columns)
    passes: dict[Pass, list[Tensor]] = {}
    for run in (Pass(translation, training=False), Pass(translation, training=True)):
        # Each pass gets its own tensors, since layers change their masks.
        passes[run] = tree.flatten(run.run_model(model, [Tensor(x.value, sources=x.sources) for x in inputs]))
    network.outputs, network.training_outputs = ([x.value for x in outputs] for outputs in passes.values())
    for position, output in enumerate(network.outputs):
        translation.graph.set_output(f"output_{position}" if position else "output", output)

    for name, weight in translation.weights.items():
        if id(weight) in translation.trainable and weight.constraint is not None:
            reason = f"it has the constraint {type(weight.constraint).__name__}, and Bivy applies none"
            translation.report(translation.describe_weight(name), UnsupportedError(reason))
    try:
        network.loss = compiled_loss(model)
        if network.loss:
            _add_loss(network.loss, passes)
        else:
            _leave_loss_open(passes)
    except (UnsupportedError, InputError) as error:
        translation.report("the loss", error)
    if translation.problems:
        raise InputError("\n  ".join([f'The Keras model "{model.name}" cannot be imported:', *translation.problems]))
    return network
