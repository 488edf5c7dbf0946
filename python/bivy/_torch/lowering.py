"""Walks a trace, and adds each op to the graph: by computing it now, by its rule, or in parts."""

import contextlib
import hashlib
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves, tree_map

from bivy import ops
from bivy._core import Graph, Value
from bivy._errors import InputError
from bivy._torch import scalars
from bivy._torch.decomposing import decompose, decomposition
from bivy._torch.lengths import FixedBatchError, Lengths, UnknownLengthError
from bivy._torch.nodes import layer_of, needed
from bivy._torch.noise import Noise
from bivy._torch.regions import region_of
from bivy._torch.rules.call import Call, Rule, find_rule
from bivy._torch.selections import Selections
from bivy._torch.tensors import is_plain, to_numpy, type_name
from bivy._torch.trace import Trace
from bivy._torch.values import UnsupportedError, as_value, op_name
from bivy._torch.weights import Weight

# They say how a result is stored, which the trace already shows.
_STORAGE_ARGUMENTS = {"dtype", "layout", "device", "pin_memory", "memory_format", "generator", "non_blocking"}
# A small constant goes into the graph file as text, and any other beside the weights. A large one is made only where
# no rule can compute it at each step.
_SMALL, _LARGE = 1 << 14, 1 << 24
_NARROW = (torch.uint8, torch.int8, torch.int16)
_LOST = object()


class Lowering:
    """One trace's way into the graph. What cannot be imported is noted in `unsupported`, and the walk goes on."""

    def __init__(self, trace: Trace, inputs: Sequence[Value], variables: Mapping[Weight, Value], noise: Noise) -> None:
        self.graph: Graph = inputs[0].graph
        self.noise = noise
        self.lengths = Lengths()
        self.selections = Selections(self.lengths)
        self.changes: dict[Weight, Value] = {}
        self.unsupported: list[tuple[str, Node]] = []
        self._trace = trace
        self._results: dict[Node, Any] = {
            **dict(zip(trace.inputs, inputs, strict=False)),
            **{node: variables[weight] for node, weight in trace.weights.items()},
            **trace.constants,
        }
        self._constants: dict[Node, Value] = {}
        self._being_decomposed: list[Any] = []
        self._batch = inputs[0].shape[0]
        for node, value in zip(trace.inputs, inputs, strict=False):
            for symbol, length in zip(node.meta["val"].shape, value.shape, strict=True):
                self.lengths.bind(symbol, length)

    def run(self, with_changes: bool) -> None:
        trace = self._trace
        changes = trace.changes if with_changes else {}
        wanted = needed([*trace.outputs, trace.loss, *changes.values()])
        for node in trace.graph.nodes:
            if node in wanted and node.op == "call_function":
                path = ".".join(filter(None, [region_of(node), layer_of(node)[0]]))
                with self.graph.scope(path) if path else contextlib.nullcontext():
                    self._results[node] = self._lower_or_note(node)
                if node in trace.branches:
                    self._results[node] = self.noise.branch(trace.branches.index(node), self._results[node])
        if not self.unsupported:
            self.changes |= {weight: self.value(node) for weight, node in changes.items()}

    def value(self, node: Node) -> Any:
        """What `node` gave, with a constant tensor put into the graph."""
        result = self._results[node]
        if not isinstance(result, torch.Tensor):
            return result
        if node not in self._constants:
            self._constants[node] = self._constant_value(result)
        return self._constants[node]

    def constant(self, node: Node) -> torch.Tensor | None:
        result = self._results[node]
        return result if isinstance(result, torch.Tensor) else None

    def change(self, buffer: Node, value: Value) -> None:
        """For an op that changes a buffer behind the trace's back."""
        if buffer not in self._trace.weights:
            raise UnsupportedError("with running statistics that are not buffers")
        self._results[buffer] = self.changes[self._trace.weights[buffer]] = value

    def _constant_value(self, tensor: torch.Tensor) -> Value:
        if not is_plain(tensor):
            raise UnsupportedError(f"on a constant of {tensor.dtype} in {tensor.layout}")
        if tensor.numel() and bool((tensor == tensor.flatten()[0]).all()):
            return ops.broadcast(
                as_value(self.graph, tensor.flatten()[0].item(), type_name(tensor.dtype)), tensor.shape
            )
        array = to_numpy(tensor)
        if array.size <= _SMALL:
            return self.graph.constant(array)
        digest = hashlib.sha256(str((array.dtype, array.shape)).encode() + array.tobytes()).hexdigest()
        return self.graph.variable(f"constant/{digest[:16]}", array, trainable=False)

    def _lower_or_note(self, node: Node) -> Any:
        name = op_name(node.target) if hasattr(node.target, "overloadpacket") else node.target.__name__
        if any(self._results.get(source) is _LOST for source in node.all_input_nodes):
            is_op = isinstance(node.target, torch._ops.OpOverload)
            inputs = tree_leaves([source.meta.get("val") for source in node.all_input_nodes])
            plain = all(is_plain(tensor) for tensor in inputs if isinstance(tensor, torch.Tensor))
            if is_op and not find_rule(node.target) and not (plain and decomposition(node.target)):
                self.unsupported.append((name, node))
            return self._stand_in(node)
        try:
            return self._lower(node)
        except UnknownLengthError:
            reason = "with a result whose shape depends on the data"
        except UnsupportedError as error:
            reason = str(error)
        except InputError as error:
            reason = f"({error})"
        if node.target is operator.getitem:
            name, reason = op_name(node.args[0].target), f"where its result number {node.args[1]} is used"
        self.unsupported.append((f"{name} {reason}".strip(), node))
        return self._stand_in(node)

    def _stand_in(self, node: Node) -> Any:
        """Zeros for a result that could not be made, so that the ops after it are tried too."""
        traced = node.meta.get("val")
        if (
            not isinstance(traced, torch.Tensor)
            or not is_plain(traced)
            or any(map(self.selections.counts, traced.shape))
        ):
            return _LOST
        try:
            return ops.broadcast(as_value(self.graph, 0, type_name(traced.dtype)), self.lengths.shape(traced))
        except UnknownLengthError:
            return _LOST

    def _lower(self, node: Node) -> Any:
        traced = node.meta.get("val")
        if node.target is operator.getitem:
            result = self._results[node.args[0]][node.args[1]]
            if result is None:
                raise UnsupportedError
            return self._fitted(result() if callable(result) else result, traced)
        if isinstance(traced, torch.SymInt):
            if self.selections.counts(traced):
                return self.selections.count(traced)
            with contextlib.suppress(UnknownLengthError):
                return self.lengths.length(traced)
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            raise UnsupportedError
        if not isinstance(node.target, torch._ops.OpOverload):
            return scalars.calculate(self.graph, node, torch.fx.node.map_arg(node.args, self.value))
        rule = find_rule(node.target)
        if self._can_fold(node, _SMALL if rule else _LARGE):
            return self._fold(node)
        if not all(is_plain(tensor) for tensor in tree_leaves(traced) if isinstance(tensor, torch.Tensor)):
            raise UnsupportedError("with a complex or sparse result")
        return self._by_rule(node, rule) if rule else self._in_parts(node)

    def _can_fold(self, node: Node, most_elements: int) -> bool:
        if torch.Tag.nondeterministic_seeded in node.target.tags or "empty" in op_name(node.target):
            return False
        known = all(isinstance(self._results[source], torch.Tensor | int | float) for source in node.all_input_nodes)
        counts = [t.numel() for t in tree_leaves(node.meta.get("val")) if isinstance(t, torch.Tensor)]
        return known and all(not isinstance(count, int) or count <= most_elements for count in counts)

    def _fold(self, node: Node) -> Any:
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), self._results.__getitem__)
        result = node.target(*args, **kwargs)
        for actual, traced in zip(tree_leaves(result), tree_leaves(node.meta.get("val")), strict=False):
            lengths = zip(traced.shape, actual.shape, strict=True) if hasattr(traced, "shape") else [(traced, actual)]
            for symbol, length in lengths:
                self.lengths.bind(symbol, length)
        return result

    def _by_rule(self, node: Node, rule: Rule) -> Any:
        args, kwargs, dims = [], {}, []
        for position, argument in enumerate(node.target._schema.arguments):
            given = node.args[position] if position < len(node.args) else argument.default_value
            given = node.kwargs.get(argument.name, given)
            value = torch.fx.node.map_arg(given, self.value)
            if argument.name == "dim" and value is not None:
                dims = tree_leaves(value)
            if not argument.kwarg_only:
                args.append(value)
            elif argument.name not in _STORAGE_ARGUMENTS:
                kwargs[argument.name] = value
            self._require_known(argument, given)
        result = rule(Call(self, node), *args, **kwargs)
        if isinstance(node.meta["val"], torch.Tensor):
            result = self._fitted(result, node.meta["val"])
            if torch.Tag.pointwise in node.target.tags or op_name(node.target) in ("to", "_to_copy"):
                result = _wrapped(result, node.meta["val"].dtype)
        return self.selections.follow(node, result, dims)

    def _require_known(self, argument: Any, given: Any) -> None:
        """A setting, as opposed to an operand, cannot wait for the data."""
        if any(kind in str(argument.type) for kind in ("Tensor", "number")) or argument.name in ("index", "size"):
            return
        for source in tree_leaves(given):
            if isinstance(source, Node) and isinstance(self._results[source], Value):
                raise UnsupportedError(f"where {argument.name} is known only at run time")

    def _fitted(self, result: Any, traced: Any) -> Any:
        """A rule's result in the shape and the type that PyTorch gives."""
        if not isinstance(result, Value) or not isinstance(traced, torch.Tensor):
            return result
        if traced.ndim == result.ndim:
            for symbol, length in zip(traced.shape, result.shape, strict=True):
                self.lengths.bind(symbol, length)
        shape = self.lengths.shape(traced)
        result = result if result.shape == shape else ops.reshape(result, shape)
        return as_value(self.graph, result, type_name(traced.dtype))

    def _in_parts(self, node: Node) -> Any:
        if node.target in self._being_decomposed:
            raise UnsupportedError
        parts = decompose(node)
        if self.lengths.shape(self._trace.inputs[0].meta["val"])[0] != self._batch:
            raise FixedBatchError(f"{op_name(node.target)} works only on that number")
        for inner, outer in zip(parts.graph.find_nodes(op="placeholder"), node.all_input_nodes, strict=True):
            self._results[inner] = self._results[outer]
            self.selections.share(inner, outer)
        outputs = parts.graph.output_node().args[0]
        wanted = needed(tree_leaves(outputs))
        self._being_decomposed.append(node.target)
        try:
            for part in parts.graph.nodes:
                if part in wanted and part.op == "get_attr":
                    self._results[part] = getattr(parts, part.target)
                elif part in wanted and part.op == "call_function":
                    self._results[part] = self._lower(part)
        finally:
            self._being_decomposed.pop()
        if isinstance(outputs, Node):
            self.selections.share(node, outputs)
            return self._fitted(self._results[outputs], node.meta["val"])
        for user in node.users:
            if user.target is operator.getitem:
                self.selections.share(user, outputs[user.args[1]])
        return tree_map(lambda output: self._results[output] if isinstance(output, Node) else output, list(outputs))


def _wrapped(x: Value, dtype: torch.dtype) -> Value:
    """Narrow integers are held in int32, and overflow as they would in their own type."""
    if dtype not in _NARROW:
        return x
    limits = torch.iinfo(dtype)
    return (x - int(limits.min)) % (1 << int(limits.bits)) + int(limits.min)
