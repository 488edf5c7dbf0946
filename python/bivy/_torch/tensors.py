"""PyTorch's tensors as arrays of our four types."""

import dataclasses
from collections.abc import Iterator, Mapping

import torch

from bivy._arrays import Array

_TYPES = {
    torch.bool: "bool",
    torch.uint8: "int32",
    torch.int8: "int32",
    torch.uint16: "int32",
    torch.int16: "int32",
    torch.int32: "int32",
    torch.uint32: "int64",
    torch.int64: "int64",
    torch.bfloat16: "float32",
    torch.float16: "float32",
    torch.float32: "float32",
    torch.float64: "float32",
}


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is dense and of a type that one of ours can stand for."""
    return tensor.dtype in _TYPES and tensor.layout == torch.strided


def type_name(dtype: torch.dtype) -> str:
    return _TYPES[dtype]


def to_numpy(tensor: torch.Tensor) -> Array:
    """May share the tensor's memory."""
    array: Array = tensor.detach().to("cpu", getattr(torch, type_name(tensor.dtype))).contiguous().numpy()
    return array


def tensors_in(result: object) -> Iterator[torch.Tensor]:
    """The tensors in what a module returned, in order. Anything else, such as a cache, is passed over."""
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, Mapping):
        yield from tensors_in(list(result.values()))
    elif dataclasses.is_dataclass(result):
        yield from tensors_in([getattr(result, field.name) for field in dataclasses.fields(result)])
    elif isinstance(result, tuple | list):
        for item in result:
            yield from tensors_in(item)
