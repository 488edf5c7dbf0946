"""Turns what users hand over into arrays of the four types that a graph has."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bivy._errors import InputError

Array: TypeAlias = NDArray[Any]

DTYPES = ("bool", "int32", "int64", "float32")


def dtype_name(dtype: DTypeLike) -> str:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    if name not in DTYPES:
        raise InputError(f"a graph has no type {name}. Its types are {', '.join(DTYPES)}.")
    return name


def as_numpy(given: Any) -> Array:
    """Also takes a torch tensor that is on a GPU, needs a gradient or is bfloat16."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        return np.asarray((given.float() if str(given.dtype) == "torch.bfloat16" else given).numpy())
    return np.asarray(given)


def _nearest_dtype(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "b":
        return "bool"
    if dtype.kind in "iu":
        return "int32" if np.can_cast(dtype, np.int32) else "int64"
    return "float32"


def to_array(given: Any, dtype: DTypeLike | None, what: str) -> Array:
    """A dense array of `dtype`, or of the nearest type. Floats may be rounded; any other loss is an error."""
    try:
        source = as_numpy(given)
        if source.dtype.kind == "O":
            source = np.asarray(source.tolist())
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers: {error}") from None
    if source.dtype.kind == "c" or not np.can_cast(source.dtype, np.longdouble):
        raise InputError(f"{what} must hold real numbers, but holds {source.dtype.name}.")
    if np.ma.is_masked(given):
        raise InputError(f"{what} has masked elements. Fill them first.")
    name = _nearest_dtype(source.dtype) if dtype is None else dtype_name(dtype)
    with np.errstate(all="ignore"):
        array = source.astype(name, order="C", copy=False)
    if array.dtype != source.dtype:
        if name == "float32" and source.dtype.kind not in "iu":
            lost = np.isinf(array) & ~np.isinf(source)
        else:
            lost = array.astype(np.longdouble) != source.astype(np.longdouble)
        if lost.any():
            raise InputError(f"{what} must be {name}, which cannot hold its value {source[lost][0]}.")
    return array
