"""Lengths that are not known until a graph runs."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias

from bivy._errors import InputError

# A product of names, sorted, and its coefficient.
Term: TypeAlias = tuple[tuple[str, ...], int]


class Dim:
    """The length of an axis, as a polynomial in named dimensions: `26 * Dim("batch") + 1`.

    It has `+`, `-`, `*` and an exact `//`. A result that names no dimension is an `int`.
    """

    __module__ = "bivy"
    __slots__ = ("_terms",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"a dimension needs a name, but got {name!r}.")
        self._terms: tuple[Term, ...] = (((name,), 1),)

    def __add__(self, other: Dim | SupportsIndex) -> Dim | int:
        return from_terms([*self._terms, *terms_of(other)]) if _is_length(other) else NotImplemented

    def __mul__(self, other: Dim | SupportsIndex) -> Dim | int:
        if not _is_length(other):
            return NotImplemented
        return from_terms((a + b, m * n) for a, m in self._terms for b, n in terms_of(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim | int:
        return self * -1

    def __sub__(self, other: Dim | SupportsIndex) -> Dim | int:
        return self + from_terms(terms_of(other)) * -1 if _is_length(other) else NotImplemented

    def __rsub__(self, other: SupportsIndex) -> Dim | int:
        return -self + operator.index(other)

    def __floordiv__(self, other: Dim | SupportsIndex) -> Dim | int:
        return _divide(self, from_terms(terms_of(other))) if _is_length(other) else NotImplemented

    def __rfloordiv__(self, other: SupportsIndex) -> Dim | int:
        return _divide(operator.index(other), self)

    def __eq__(self, other: object) -> bool:
        return self._terms == other._terms if isinstance(other, Dim) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._terms)

    def __repr__(self) -> str:
        terms = ["*".join(names if n == 1 and names else (str(n), *names)) for names, n in reversed(self._terms)]
        return " + ".join(terms).replace("+ -", "- ")


def _is_length(given: object) -> bool:
    return isinstance(given, Dim) or hasattr(given, "__index__")


def terms_of(length: Dim | SupportsIndex) -> tuple[Term, ...]:
    return length._terms if isinstance(length, Dim) else (((), operator.index(length)),)


def from_terms(terms: Iterable[tuple[Iterable[str], int]]) -> Dim | int:
    sums: Counter[tuple[str, ...]] = Counter()
    for names, coefficient in terms:
        sums[tuple(sorted(names))] += coefficient
    if not any(names and coefficient for names, coefficient in sums.items()):
        return sums[()]
    dim = Dim.__new__(Dim)
    dim._terms = tuple(sorted((term for term in sums.items() if term[1]), key=lambda term: (len(term[0]), term[0])))
    return dim


def _divide(dividend: Dim | int, divisor: Dim | int) -> Dim | int:
    """Long division, by the highest term of each."""
    divisor_names, divisor_coefficient = terms_of(divisor)[-1]
    quotient: Dim | int = 0
    while (rest := dividend - quotient * divisor) != 0:
        names, coefficient = terms_of(rest)[-1]
        if coefficient % divisor_coefficient or Counter(divisor_names) - Counter(names):
            raise InputError(f"the length {dividend} cannot be divided exactly by {divisor}.")
        quotient += from_terms(
            [((Counter(names) - Counter(divisor_names)).elements(), coefficient // divisor_coefficient)]
        )
    return quotient
