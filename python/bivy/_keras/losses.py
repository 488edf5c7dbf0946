"""The loss that a model was compiled with."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import tree
from keras.src.losses import LossFunctionWrapper

from bivy import nn, ops
from bivy._arrays import Array
from bivy._core import Value
from bivy._dim import Dim
from bivy._keras.operations.activations import sparse_cross_entropy
from bivy._keras.translation import Pass, is_keras_own
from bivy._keras.values import Tensor, UnsupportedError, divide_or_zero, flags, floats, on_backend

_SPARSE = "sparse_categorical_crossentropy"
_OF_CLASSES = (_SPARSE, "categorical_crossentropy", "categorical_focal_crossentropy")
_OF_TWO_CLASSES = ("binary_crossentropy", "binary_focal_crossentropy")
# On TensorFlow these go back to what went into the activation. Elsewhere they clip the probabilities.
_UNDOES = {_SPARSE: "Softmax", "categorical_crossentropy": "Softmax", "binary_crossentropy": "Sigmoid"}


@dataclass
class CompiledLoss:
    """`weight` times `function`, of the label and of the model's output number `output`."""

    function: keras.Loss
    weight: float
    output: int

    def __post_init__(self) -> None:
        wrapped = getattr(self.function, "fn", None)
        is_known = is_keras_own(type(self.function).call) and is_keras_own(wrapped)
        # Of one of Keras's own functions. A user's has neither.
        self.name: str = getattr(wrapped, "__name__", "") if is_known else ""
        self.options: dict[str, Any] = self.function._fn_kwargs if is_known else {}
        self.axis: int = self.options.get("axis") or -1

    @property
    def is_sparse(self) -> bool:
        return self.name == _SPARSE

    def label_shape(self, output: Value) -> list[int | Dim]:
        return [n for axis, n in enumerate(output.shape) if not (self.is_sparse and axis == self.axis % output.ndim)]

    def sample(self, output_shape: list[int], random: np.random.Generator) -> Array:
        """Made-up labels of the kind that the loss expects."""
        if self.name not in _OF_CLASSES:
            return random.uniform(0.1, 0.9, output_shape).astype("float32")
        classes = output_shape.pop(self.axis)
        labels = random.integers(0, classes, output_shape)
        if not self.is_sparse:
            return np.asarray(np.moveaxis(labels[..., None] == np.arange(classes), -1, self.axis), "float32")
        if self.options.get("ignore_class") is not None:
            labels.flat[1::3] = self.options["ignore_class"]
        return labels

    def value(self, run: Pass, label: Value, output: Tensor) -> Value:
        """Keras's Loss.__call__."""
        losses, kept = self._of_each(run, label, output)
        if output.mask is not None:
            kept = flags(output.mask.value) if kept is None else kept & flags(output.mask.value)
        if kept is None:
            total = ops.sum(losses) if self.function.reduction == "sum" else ops.mean(losses)
            return total * self.weight
        weights = floats(kept)
        if weights.ndim != losses.ndim:
            raise UnsupportedError(f"it gives {losses.shape}, which the mask of {weights.shape} does not fit")
        total = ops.sum(losses * weights)
        return (total if self.function.reduction == "sum" else divide_or_zero(total, ops.sum(weights))) * self.weight

    def probabilities(self, output: Value) -> Value | None:
        """[batch, classes], if the loss shows that the model puts each row in one class."""
        from_logits = self.options.get("from_logits", False)
        if self.name in _OF_CLASSES and output.ndim == 2 and output.shape[1] != 1:
            return nn.softmax(output) if from_logits else output / ops.sum(output, [1], True)
        if self.name in _OF_TWO_CLASSES and output.shape[1:] in ((), (1,)):
            column = ops.reshape(output, [output.shape[0], 1])
            return ops.sigmoid(ops.concat([-column, column], 1)) if from_logits else ops.concat([1 - column, column], 1)
        return None

    def _of_each(self, run: Pass, label: Value, output: Tensor) -> tuple[Value, Value | None]:
        """The losses before their reduction, and which of them count."""
        predicted, options = floats(output.value), self.options
        if on_backend("tensorflow") and output.logits and output.logits[0] == _UNDOES.get(self.name):
            predicted, options = output.logits[1], options | {"from_logits": True}
        if self.is_sparse:
            kept = None if options.get("ignore_class") is None else label != options["ignore_class"]
            ids = label if kept is None else ops.where(kept, label, 0)
            return sparse_cross_entropy(ids, predicted, options.get("from_logits", False), self.axis), kept
        if self.name in ("hinge", "squared_hinge"):
            # A batch whose labels are all 0 or 1 stands for -1 and 1.
            others = ops.sum(floats((label != 0) & (label != 1)))
            shortfall = ops.maximum(1 - ops.where(others > 0, label, 2 * label - 1) * predicted, 0)
            return ops.mean(shortfall if self.name == "hinge" else shortfall**2, [-1]), None
        function = self.function.fn if self.name else self.function.call
        return floats(run.trace(function, label, predicted, **options).value), None


def _for_each_output(setting: Any, names: list[str]) -> list[Any]:
    """`compile` takes one for all outputs, a list, or a dict by name."""
    if isinstance(setting, dict):
        return [setting.get(name) for name in names]
    return list(tree.flatten(setting)) if isinstance(setting, list | tuple) else [setting] * len(names)


def compiled_loss(model: keras.Model) -> CompiledLoss | None:
    """None for a model that was compiled without a loss, or not at all."""
    given = getattr(model, "_compile_loss", None)
    if given is None:
        return None
    outputs = getattr(model, "_functional", model)._outputs_struct
    names = sorted(outputs) if isinstance(outputs, dict) else getattr(model, "_functional", model).output_names
    if isinstance(given._user_loss, dict) and isinstance(model, keras.Sequential):
        names = list(given._user_loss)
    losses = [(at, loss) for at, loss in enumerate(_for_each_output(given._user_loss, names)) if loss is not None]
    if len(losses) != 1:
        raise UnsupportedError(f"a job has one label, but {len(losses)} outputs have a loss. Give None for all but one")
    output, identifier = losses[0]
    if str(identifier).lower() in ("crossentropy", "ce"):
        raise UnsupportedError(f'"{identifier}" leaves the kind of cross-entropy to the data. Name it in full')
    function = keras.losses.get(identifier)
    if not isinstance(function, keras.Loss):
        function = LossFunctionWrapper(function)
    if not is_keras_own(type(function).__call__):
        raise UnsupportedError("it overrides __call__. Override call instead")
    if function.reduction in (None, "none"):
        raise UnsupportedError("its reduction is None, and training needs one number")
    weight = _for_each_output(given._user_loss_weights, names)[output]
    return CompiledLoss(function, 1.0 if weight is None else float(weight), output)


def penalties(run: Pass) -> list[Value]:
    """What the regularizers of activities and of trainable weights add."""
    found = list(run.penalties)
    for name, weight in run.translation.weights.items():
        if id(weight) in run.translation.trainable and weight.regularizer is not None:
            try:
                found.append(ops.sum(run.trace(weight.regularizer, run.weight(weight)).value))
            except UnsupportedError as error:
                run.translation.report(f"the regularizer of {run.translation.describe_weight(name)}", error)
    return found
