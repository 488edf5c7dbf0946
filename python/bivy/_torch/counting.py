"""`len` and `range` for the user's code while it is traced. Python's own need an int, and so would fix the batch."""

from collections.abc import Iterator
from typing import Any

import torch


def _length(sized: Any) -> Any:
    return sized.shape[0] if isinstance(sized, torch.Tensor) and sized.ndim else len(sized)


class _RangeType(type):
    def __call__(cls, *bounds: Any) -> Any:
        counts_rows = len(bounds) == 1 and isinstance(bounds[0], torch.SymInt)
        return super().__call__(*bounds) if counts_rows else range(*bounds)

    def __instancecheck__(cls, instance: object) -> bool:
        return type(instance) in (cls, range)


class _Range(metaclass=_RangeType):
    """range(batch), as in x[range(len(x)), ids]. Any use but as an index fixes the batch."""

    def __init__(self, stop: torch.SymInt) -> None:
        self.stop = stop

    def __len__(self) -> int:
        return int(self.stop)

    # With __getitem__ it would be a sequence, which PyTorch goes through before we see the call.
    def __iter__(self) -> Iterator[int]:
        return iter(range(self.stop))


def with_counted_rows(index: Any) -> Any:
    """A tensor's index, with tensors in place of those ranges."""
    if type(index) is tuple:
        return tuple(map(with_counted_rows, index))
    return torch.arange(index.stop) if type(index) is _Range else index


BUILTINS = {"len": _length, "range": _Range}
