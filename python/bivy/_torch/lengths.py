"""PyTorch's symbolic lengths as ours."""

import math
from typing import Any

import torch

from bivy._dim import Dim

Length = int | Dim
Shape = tuple[Length, ...]


class FixedBatchError(Exception):
    """The model can be imported only for the example's number of rows. The message says why."""


class UnknownLengthError(Exception):
    """A length depends on a tensor's values."""


def symbols_of(length: Any) -> set[Any]:
    return set(length.node.expr.free_symbols) if isinstance(length, torch.SymInt) else set()


class Lengths:
    def __init__(self) -> None:
        self._known: dict[Any, Length] = {}

    def bind(self, traced: Any, length: Length) -> None:
        """Gives a value to `traced`, if that is a symbol without one."""
        if isinstance(traced, torch.SymInt) and traced.node.expr.is_Symbol:
            self._known.setdefault(traced.node.expr, length)

    def length(self, traced: Any) -> Length:
        if not isinstance(traced, torch.SymInt):
            return int(traced)
        if not symbols_of(traced) <= self._known.keys():
            raise UnknownLengthError
        length: Length = self._evaluate(traced.node.expr)
        return length

    def shape(self, tensor: torch.Tensor) -> Shape:
        return tuple(map(self.length, tensor.shape))

    def _evaluate(self, expression: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression.is_Symbol:
            return self._known[expression]
        if expression.is_Number:
            raise FixedBatchError("it takes a fraction of the batch, or of a length that varies")
        parts = [self._evaluate(part) for part in expression.args]
        if expression.is_Add or expression.is_Mul:
            return sum(parts) if expression.is_Add else math.prod(parts)
        if all(isinstance(part, int) for part in parts):
            return int(expression.func(*parts))
        if expression.is_Pow and isinstance(parts[1], int) and parts[1] > 0:
            return math.prod([parts[0]] * parts[1])
        raise FixedBatchError("it divides or bounds the batch's length, or one that varies")
