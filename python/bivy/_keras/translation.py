"""Runs a Keras model on Bivy values, the way Keras runs it on tensors."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import tree

from bivy import ops
from bivy._core import Graph, Value
from bivy._errors import InputError
from bivy._keras.tracing import record
from bivy._keras.values import Tensor, UnsupportedError, cast, floats, holding_dtype
from bivy._keras.weights import as_array, named_layers, named_weights

Rule = Callable[..., Any]

# Their dtype may be an integer type without changing what they give.
_TYPE_FREE = (keras.layers.Lambda, keras.layers.Identity)


@dataclass
class Hint:
    """What the layers reveal about the values that a model input expects."""

    ids_below: int | None = None
    padding: float | None = None
    # A centre and a spread.
    scale: tuple[Any, Any] | None = None


@dataclass
class Translation:
    """What the passes over one model share. The rules are keyed by the names of Keras's classes."""

    model: keras.Model
    layer_rules: Mapping[str, Rule]
    operation_rules: Mapping[str, Rule]
    graph: Graph = field(default_factory=Graph)
    # A dict, to keep each once and in order.
    problems: dict[str, None] = field(default_factory=dict)
    hints: dict[str, Hint] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.weights = named_weights(self.model)
        self.paths = {id(layer): path for path, layer in reversed(list(named_layers(self.model)))}
        self.trainable = {id(weight) for weight in self.model.trainable_weights}
        self.variables: dict[int, Value] = {}
        for name, weight in self.weights.items():
            # Weights of other types belong to layers that are refused.
            if weight.dtype in ("float32", "int32", "int64"):
                trainable = id(weight) in self.trainable
                self.variables[id(weight)] = self.graph.variable(name, as_array(weight), trainable=trainable)

    def describe_weight(self, name: str) -> str:
        """With the layer's name as its author sees it in `summary`."""
        return f'weight "{self.weights[name].path}"'

    def report(self, place: str, error: Exception) -> None:
        # Once a stand-in is in the graph, a broken shape rule may be no more than its echo.
        if isinstance(error, UnsupportedError) or not self.problems:
            self.problems[f"{place}: {str(error).rstrip('.')}."] = None


def is_keras_own(thing: Any) -> bool:
    """Whether a class or function is Keras's, and not a user's of the same name."""
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def describe(operation: keras.Operation) -> str:
    kind = "layer" if isinstance(operation, keras.Layer) else "operation"
    return f'{kind} "{operation.name}" ({type(operation).__name__})'


def _tensors(structure: Any) -> list[Tensor]:
    return [x for x in tree.flatten(structure) if isinstance(x, Tensor)]


def _wrapped(structure: Any) -> Any:
    return tree.map_structure(lambda x: Tensor(x) if isinstance(x, Value) else x, structure)


def _masks(structure: Any) -> Any:
    return tree.map_structure(lambda x: x.mask if isinstance(x, Tensor) else None, structure)


class Pass:
    """One run through the model, in training or in use."""

    def __init__(self, translation: Translation, training: bool) -> None:
        self.translation = translation
        self.graph = translation.graph
        self.training = training
        # What activity regularizers add to the loss.
        self.penalties: list[Value] = []
        # The new values of moving statistics, by the id of the Keras variable.
        self.updates: dict[int, Value] = {}
        self._draws: Counter[str] = Counter()

    def weight(self, variable: Any) -> Value:
        if id(variable) not in self.translation.variables:
            raise UnsupportedError("its weights are quantized, under LoRA, or not part of the model")
        return self.translation.variables[id(variable)]

    def hints(self, x: Tensor) -> list[Hint]:
        return [self.translation.hints.setdefault(name, Hint()) for name in x.sources]

    def draw_name(self, layer: keras.Layer) -> str:
        """A new name for each random draw, since the name decides the numbers."""
        path = self.translation.paths.get(id(layer), "")
        self._draws[path] += 1
        return f"{path}/draw{self._draws[path]}"

    def call(self, layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        """Keras's Layer.__call__: hands the layer its masks, marks what it gives, and notes its activity penalty."""
        rule = self._rule(layer)
        signature = inspect.signature(layer.call)
        # Under fit and predict, the model's own mode overrides one that was given while building.
        kwargs.pop("training", None)
        arguments = dict(signature.bind(*_wrapped(args), **_wrapped(kwargs)).arguments)
        with_tensors = [name for name, given in arguments.items() if _tensors(given)]
        for name in with_tensors:
            slot = "mask" if len(with_tensors) == 1 else f"{name}_mask"
            if slot in signature.parameters and arguments.get(slot) is None:
                arguments[slot] = _masks(arguments[name])
        inputs = arguments.pop(next(iter(signature.parameters)))
        mask = arguments.get("mask")
        if mask is None:
            mask = _masks(inputs)

        with self.graph.scope(self.translation.paths.get(id(layer), "").rpartition("/")[2]):
            outputs = _wrapped(rule(self, layer, inputs, **arguments))
        if layer.activity_regularizer is not None:
            for output in _tensors(outputs):
                penalty = self.trace(layer.activity_regularizer, output).value
                self.penalties.append(penalty / ops.extent(self.graph, output.value.shape[0]))
        if layer.supports_masking:
            self._pass_masks_on(layer, inputs, mask, _tensors(outputs))
        return outputs

    def call_bare(self, layer: keras.Layer, x: Tensor, **arguments: Any) -> Any:
        """Keras's Layer.call."""
        return _wrapped(self._rule(layer)(self, layer, x, **arguments))

    def trace(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls a function of keras.ops on symbolic tensors, and translates the calls that it made."""
        if isinstance(function, keras.Layer):
            return self.call(function, *args, **kwargs)
        results, nodes, known = record(function, *_wrapped((args, kwargs)))
        for node in nodes:
            self._run(node, known)

        def translated(result: Any) -> Tensor | None:
            if isinstance(result, keras.KerasTensor):
                return known[id(result)]
            if result is None:
                return None
            array = as_array(result)
            return Tensor(self.graph.constant(array.astype(holding_dtype(array.dtype))))

        return tree.map_structure(translated, results)

    def run_model(self, model: keras.Model, inputs: Any, mask: Any = None) -> Any:
        """Runs a Sequential or Functional model. It notes each layer that fails, and goes on with a stand-in."""
        functional = model._functional if isinstance(model, keras.Sequential) else model
        if functional is None:
            raise UnsupportedError("its layers do not all have a known output shape. Start it with a keras.Input")
        if isinstance(inputs, dict) and not isinstance(functional.input, dict):
            inputs = [inputs[symbol.name] for symbol in functional.inputs]
        known = {}
        for symbol, x in zip(functional.inputs, tree.flatten(inputs), strict=True):
            known[id(symbol)] = _as_declared(x, symbol)
        for symbol, given in zip(functional.inputs, tree.flatten(mask), strict=False):
            known[id(symbol)].mask = given or known[id(symbol)].mask

        batch = next(iter(known.values())).value.shape[0]
        for _, nodes in sorted(functional._nodes_by_depth.items(), reverse=True):
            for node in nodes:
                try:
                    if not node.is_input:
                        self._run(node, known)
                except (UnsupportedError, InputError) as error:
                    within = "" if model is self.translation.model else f' in "{model.name}"'
                    self.translation.report(describe(node.operation) + within, error)
                    known.update({id(symbol): self.stand_in(symbol, batch) for symbol in node.outputs})
        outputs = tree.map_structure(lambda symbol: known[id(symbol)], functional._outputs_struct)
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs

    def stand_in(self, symbol: keras.KerasTensor, batch: Any) -> Tensor:
        shape = [batch if axis == 0 else n or 1 for axis, n in enumerate(symbol.shape)]
        dtype = "bool" if symbol.dtype == "bool" else "int32" if "int" in symbol.dtype else "float32"
        return Tensor(ops.broadcast(self.graph.constant(0, dtype), shape))

    def _run(self, node: Any, known: dict[int, Tensor]) -> None:
        args, kwargs = node.arguments.fill_in(known)
        operation = node.operation
        is_layer = isinstance(operation, keras.Layer)
        outputs = self.call(operation, *args, **kwargs) if is_layer else self._operate(operation, args, kwargs)
        sources = frozenset[str]().union(*(x.sources for x in _tensors((args, kwargs))))
        for symbol, output in zip(node.outputs, tree.flatten(outputs), strict=True):
            if not (is_layer and operation.weights):
                output.sources |= sources
            known[id(symbol)] = output

    def _operate(self, operation: keras.Operation, args: Any, kwargs: Any) -> Any:
        kind = type(operation).__name__
        if kind not in self.translation.operation_rules or not is_keras_own(type(operation)):
            raise UnsupportedError(f"Bivy has no translation for the operation {kind}")

        def plain(x: Any) -> Any:
            if isinstance(x, Tensor):
                return x.value
            if id(x) in self.translation.variables:
                return self.weight(x)
            return as_array(x) if isinstance(x, keras.Variable) or keras.ops.is_tensor(x) else x

        plain_args, plain_kwargs = tree.map_structure(plain, (args, kwargs))
        results = self.translation.operation_rules[kind](operation, *plain_args, **plain_kwargs)
        if kind in ("Softmax", "Sigmoid") and getattr(operation, "axis", -1) in (-1, results.ndim - 1):
            return Tensor(results, logits=(kind, floats(args[0].value)))
        # A cast that does nothing gives the same tensor back, with its mask.
        return args[0] if kind in ("Cast", "ConvertToTensor") and results is plain_args[0] else _wrapped(results)

    def _rule(self, layer: keras.Layer) -> Rule:
        kind = type(layer)
        if isinstance(layer, keras.Model) and is_keras_own(kind.call) and kind.call is not keras.Model.call:
            return lambda run, model, inputs, mask=None, **_: run.run_model(model, inputs, mask)
        if not is_keras_own(kind):
            raise UnsupportedError("it is a subclass. Build it from Keras's own layers, as a Functional model")
        if kind.__name__ not in self.translation.layer_rules:
            raise UnsupportedError("Bivy has no translation for this kind of layer")
        if layer.dtype_policy.name != "float32" and not isinstance(layer, _TYPE_FREE):
            raise UnsupportedError(f'its dtype is "{layer.dtype_policy.name}". Build it in float32')
        return self.translation.layer_rules[kind.__name__]

    def _pass_masks_on(self, layer: keras.Layer, inputs: Any, mask: Any, outputs: list[Tensor]) -> None:
        if all(output.mask for output in outputs):
            return
        if type(layer).compute_mask is not keras.Layer.compute_mask:
            mask = self.trace(layer.compute_mask, inputs, mask)
        for output, given in zip(outputs, tree.flatten(mask), strict=False):
            output.mask = output.mask or given


def _as_declared(x: Tensor, symbol: keras.KerasTensor) -> Tensor:
    """x with the type and rank of a model's input. Keras adds or drops a last axis of length 1."""
    value = cast(x.value, holding_dtype(symbol.dtype)) if symbol.dtype != "string" else x.value
    if value.ndim != len(symbol.shape):
        value = ops.reshape(value, [*value.shape, 1][: len(symbol.shape)])
    return x if value is x.value else Tensor(value, x.mask, sources=x.sources)
