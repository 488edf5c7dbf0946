"""Works out what NumPy's basic indexing asks of each axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from bivy._dim import Dim
from bivy._errors import InputError


class Cut(NamedTuple):
    """Elements start, start + step, ... of an axis, after it is flipped if `flip` says so."""

    start: int | Dim
    length: int | Dim
    step: int = 1
    flip: bool = False


def plan(shape: Sequence[int | Dim], index: Any) -> tuple[list[Cut], list[int | Dim]]:
    """A cut for each axis, and the shape of the result."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [position for position, item in enumerate(items) if item is ...]
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0 or len(ellipses) > 1:
        raise IndexError(f"{index!r} cannot index a value of shape {tuple(shape)}.")
    position = ellipses[0] if ellipses else len(items)
    items[position : position + 1] = [slice(None)] * spare

    cuts: list[Cut] = []
    result: list[int | Dim] = []
    for item in items:
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            cuts.append(_range(shape[len(cuts)], item))
            result.append(cuts[-1].length)
        else:
            cuts.append(_element(shape[len(cuts)], item))
    return cuts, result


def _position(length: int | Dim, given: Any) -> int | Dim:
    if isinstance(given, Dim):
        return given
    if isinstance(given, bool) or not hasattr(given, "__index__") or getattr(given, "ndim", 0) > 0:
        raise InputError(f"an index must be a whole number, a slice, None or ..., but got {given!r}. See ops.take.")
    position = operator.index(given)
    return position + length if position < 0 else position


def _element(length: int | Dim, given: Any) -> Cut:
    position = _position(length, given)
    if isinstance(length, int) and isinstance(position, int) and not 0 <= position < length:
        raise IndexError(f"an axis of length {length} has no element {given}.")
    return Cut(position, 1)


def _range(length: int | Dim, given: slice) -> Cut:
    if isinstance(length, int) and not isinstance(given.start, Dim) and not isinstance(given.stop, Dim):
        picked = range(length)[given]
        first = 0 if not picked else picked.start if picked.step > 0 else length - 1 - picked.start
        return Cut(first, len(picked), abs(picked.step), flip=picked.step < 0)
    # Bounds cannot be clamped to a length that is not known yet, so one that falls outside is an error at run time.
    if given == slice(None, None, -1):
        return Cut(0, length, flip=True)
    step = 1 if given.step is None else operator.index(given.step)
    if step < 1:
        raise InputError(f"along an axis of length {length}, a slice with bounds needs a positive step.")
    start = 0 if given.start is None else _position(length, given.start)
    span = (length if given.stop is None else _position(length, given.stop)) - start
    return Cut(start, len(range(0, span, step)) if isinstance(span, int) else span // step, step)
