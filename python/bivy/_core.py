"""Graphs, their values, and calls into the library that builds them."""

from __future__ import annotations

import contextlib
import ctypes
import json
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bivy import _indexing
from bivy._arrays import Array, dtype_name, to_array
from bivy._dim import Dim, from_terms, terms_of
from bivy._errors import InputError, result_of
from bivy._library import Builder

Length: TypeAlias = int | str | Dim
Shape: TypeAlias = Sequence[Length]


class Graph:
    """A dataflow graph. Each op is checked as it is added, and nothing is computed until a `Session` runs it."""

    __module__ = "bivy"

    def __init__(self) -> None:
        self._builder = Builder()

    def input(self, name: str, shape: Shape, dtype: DTypeLike = "float32") -> Value:
        """A value that is fed at each run. A length is a number, a name such as "batch", or a `Dim`."""
        return op("input", self, name, shape, dtype_name(dtype))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """An array or a number, copied into the graph. Without `dtype`, floats become float32."""
        return op("constant", self, to_array(value, dtype, "a constant"))

    def variable(self, name: str, value: ArrayLike, *, trainable: bool = True, lazy: bool = False) -> Value:
        """A tensor that starts as `value` and lasts from step to step. Declaring the same again shares it.

        An optimizer leaves it alone unless it is `trainable`, and if it is `lazy` steps only the rows looked up.
        """
        return op("variable", self, name, to_array(value, None, f'the variable "{name}"'), trainable, lazy)

    def scope(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Within it, errors and the variables of `nn`'s layers are named after `name`."""
        return self._inside("enter_scope", name)

    def device(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Within it, new ops and variables go to a device such as "/job:ps/task:0". Any part may be left out."""
        return self._inside("enter_device", name)

    def colocate(self, value: Value) -> contextlib.AbstractContextManager[None]:
        """Within it, new ops and variables go wherever `value` does."""
        return self._inside("enter_colocation", value)

    def set_output(self, name: str, value: Value) -> None:
        """Names a value. A graph with an "output" can be a `Model`."""
        call("set_output", self, name, value)

    @property
    def inputs(self) -> dict[str, Value]:
        return dict(call("inputs", self))

    @property
    def outputs(self) -> dict[str, Value]:
        return dict(call("outputs", self))

    @contextlib.contextmanager
    def _inside(self, enter: str, name: str | Value) -> Iterator[None]:
        call(enter, self, name)
        try:
            yield
        finally:
            call("leave", self)

    def _write(self) -> tuple[str, dict[str, Array]]:
        """The graph file, and read-only views of the first values that it leaves out."""
        text, first_values = call("write", self)
        return text, dict(first_values)


class Value:
    """A tensor that a graph computes. Its operators broadcast as NumPy's do, but never change a type unasked."""

    __module__ = "bivy"
    __slots__ = ("_port", "dtype", "graph", "shape")
    __array_ufunc__ = None  # so that `array + value` comes here

    def __init__(self, graph: Graph, port: Sequence[int], dtype: str, shape: Sequence[int | Dim]) -> None:
        self.graph = graph
        self.dtype = dtype
        self.shape = tuple(shape)
        self._port = tuple(port)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<bivy.Value {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> bool:
        raise TypeError("a graph's value is neither true nor false until it runs. Use ops.where, or a Session.")

    def __iter__(self) -> Iterator[Value]:
        if not self.shape or isinstance(self.shape[0], Dim):
            raise TypeError(f"{self!r} has no fixed number of rows to go through.")
        return (self[row] for row in range(self.shape[0]))

    def __getitem__(self, index: Any) -> Value:
        """Takes whole numbers, slices, None and `...`, as NumPy does."""
        cuts, shape = _indexing.plan(self.shape, index)
        part = self
        for axis, cut in enumerate(cuts):
            if cut.flip:
                part = op("flip", part, axis)
            if (cut.start, cut.length, cut.step) != (0, self.shape[axis], 1):
                part = op("slice", part, axis, cut.start, cut.length, cut.step)
        return op("reshape", part, shape)

    def _like(self, other: Operand) -> Value | numbers.Real:
        """An array or a length as a value of this one's type. The library does the same for a number."""
        if isinstance(other, Value | numbers.Real):
            return other
        if isinstance(other, Dim):
            return op("cast", op("extent", self.graph, other), self.dtype)
        return self._value(other)

    def _value(self, other: Any) -> Value:
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def __neg__(self) -> Value:
        return op("neg", self)

    def __abs__(self) -> Value:
        return op("abs", self)

    def __invert__(self) -> Value:
        return op("logical_not", self)

    def __pow__(self, other: Operand) -> Value:
        squared = isinstance(other, numbers.Real) and other == 2
        return self * self if squared else op("pow", self, self._like(other))

    def __rpow__(self, other: Operand) -> Value:
        return op("pow", self._like(other), self)

    def __add__(self, other: Operand) -> Value:
        return op("add", self, self._like(other))

    def __radd__(self, other: Operand) -> Value:
        return op("add", self._like(other), self)

    def __sub__(self, other: Operand) -> Value:
        return op("sub", self, self._like(other))

    def __rsub__(self, other: Operand) -> Value:
        return op("sub", self._like(other), self)

    def __mul__(self, other: Operand) -> Value:
        return op("mul", self, self._like(other))

    def __rmul__(self, other: Operand) -> Value:
        return op("mul", self._like(other), self)

    def __truediv__(self, other: Operand) -> Value:
        return op("div", self, self._like(other))

    def __rtruediv__(self, other: Operand) -> Value:
        return op("div", self._like(other), self)

    def __floordiv__(self, other: Operand) -> Value:
        return op("floor_divide", self, self._value(other))

    def __rfloordiv__(self, other: Operand) -> Value:
        return op("floor_divide", self._value(other), self)

    def __mod__(self, other: Operand) -> Value:
        return op("remainder", self, self._value(other))

    def __rmod__(self, other: Operand) -> Value:
        return op("remainder", self._value(other), self)

    def __matmul__(self, other: Operand) -> Value:
        return op("matmul", self, self._value(other))

    def __rmatmul__(self, other: Operand) -> Value:
        return op("matmul", self._value(other), self)

    def __and__(self, other: Operand) -> Value:
        return op("logical_and", self, self._value(other))

    def __rand__(self, other: Operand) -> Value:
        return op("logical_and", self._value(other), self)

    def __or__(self, other: Operand) -> Value:
        return op("logical_or", self, self._value(other))

    def __ror__(self, other: Operand) -> Value:
        return op("logical_or", self._value(other), self)

    def __lt__(self, other: Operand) -> Value:
        return op("less", self, self._like(other))

    def __le__(self, other: Operand) -> Value:
        return op("less_equal", self, self._like(other))

    def __gt__(self, other: Operand) -> Value:
        return op("less", self._like(other), self)

    def __ge__(self, other: Operand) -> Value:
        return op("less_equal", self._like(other), self)

    def __eq__(self, other: Any) -> Any:
        return op("equal", self, self._like(other)) if _is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return op("not_equal", self, self._like(other)) if _is_operand(other) else NotImplemented

    __hash__ = object.__hash__


Operand: TypeAlias = Value | float | Dim | Array


def _is_operand(given: object) -> bool:
    return isinstance(given, Value | numbers.Real | Dim | np.ndarray | np.bool_)


class _Arguments:
    """Encodes one call's arguments as python/native/call.cpp reads them."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lent: list[Array] = []  # the library reads these by address
        self.graph: Graph | None = None

    def encode(self, given: Any) -> Any:
        if isinstance(given, Value):
            self._meet(given.graph)
            return {"$port": given._port}
        if isinstance(given, np.generic):
            given = given.item()
        if given is None or isinstance(given, int | str):
            return given
        if isinstance(given, float):
            return given if math.isfinite(given) else {"$real": str(given)}
        if isinstance(given, Dim):
            return {"$terms": terms_of(given)}
        if isinstance(given, Graph):
            self._meet(given)
            return None
        if isinstance(given, np.ndarray):
            array = to_array(given, None, f"{self._name}: an array")
            self._lent.append(array)
            return {"$address": array.ctypes.data, "dtype": array.dtype.name, "shape": array.shape}
        if isinstance(given, Mapping):
            return {key: self.encode(item) for key, item in given.items()}
        if isinstance(given, Sequence):
            return [self.encode(item) for item in given]
        raise InputError(f"{self._name}: it cannot take a {type(given).__name__}.")

    def _meet(self, graph: Graph) -> None:
        if self.graph not in (None, graph):
            raise InputError(f"{self._name}: its inputs belong to different graphs.")
        self.graph = graph


def _decode(graph: Graph, fields: dict[str, Any]) -> Any:
    if "$port" in fields:
        return Value(graph, fields["$port"], fields["dtype"], fields["shape"])
    if "$terms" in fields:
        return from_terms(fields["$terms"])
    if "$address" in fields:
        size = math.prod(fields["shape"]) * np.dtype(fields["dtype"]).itemsize
        memory: Any = (ctypes.c_char * size).from_address(fields["$address"])
        memory.owner = graph
        return np.frombuffer(memoryview(memory).toreadonly(), fields["dtype"]).reshape(fields["shape"])
    return fields


def call(name: str, *arguments: Any) -> Any:
    """Calls a function of python/native/functions.cpp, on the graph that its arguments belong to."""
    encoder = _Arguments(name)
    text = json.dumps(encoder.encode(arguments))
    graph = encoder.graph or Graph()
    return result_of(json.loads(graph._builder.call(name, text), object_hook=lambda fields: _decode(graph, fields)))


def op(name: str, *arguments: Any) -> Value:
    """`call`, for a function that gives one value."""
    value: Value = call(name, *arguments)
    return value


def gradients(loss: Value, values: Sequence[Value]) -> list[Value]:
    """Adds the gradient of the scalar `loss` with respect to each of `values`. One that it does not use gets zeros."""
    return list(call("dense_gradients", loss, values))
