"""Inputs whose rows differ in length, and are padded to share a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch.fx import Node

from bivy._dim import Dim
from bivy._errors import InputError, did_you_mean

# As in src/models/lengths.cpp: no batch is trimmed to less.
_SHORTEST = 8
# The import tries the example with this much more padding too.
_MORE = 3


@dataclass(frozen=True)
class Padding:
    values: Mapping[str, float] = field(default_factory=dict)
    """By the input's name."""
    longest: int = 0

    def fitted(self, examples: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The examples, of a length that tracing does not take to be fixed, and that leaves room for `longer`."""
        if self.values and self.longest < _SHORTEST + _MORE:
            raise InputError(f"max_length is {self.longest}. Give at least {_SHORTEST + _MORE}, or leave out padding.")
        for name in self.values:
            if name not in examples:
                raise InputError(f'padding names "{name}", which is no input.{did_you_mean(name, list(examples))}')
            if examples[name].ndim < 2:
                raise InputError(f'padding names "{name}", which has one number in a row, and no length. Leave it out.')
        return {
            name: self._resized(name, example, min(max(example.shape[1], _SHORTEST), self.longest - _MORE))
            if name in self.values
            else example
            for name, example in examples.items()
        }

    def longer(self, names: Sequence[str], batch: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [
            self._resized(name, tensor, tensor.shape[1] + _MORE) if name in self.values else tensor
            for name, tensor in zip(names, batch, strict=True)
        ]

    def _resized(self, name: str, tensor: torch.Tensor, length: int) -> torch.Tensor:
        resized = tensor.new_full((len(tensor), length, *tensor.shape[2:]), self.values[name])
        resized[:, : tensor.shape[1]] = tensor[:, :length]
        return resized

    def dimensions(self, names: Sequence[str], inputs: Sequence[Node]) -> dict[str, Dim]:
        """The length of each padded input of a trace. Those that must be equally long share one."""
        by_symbol: dict[object, Dim] = {}
        found = {}
        for name, node in zip(names, inputs, strict=True):
            if name not in self.values:
                continue
            length = node.meta["val"].shape[1]
            if isinstance(length, int) or not length.node.expr.is_Symbol:
                raise InputError(
                    f'the model works at only one length of "{name}". Pad it yourself, and leave it out of padding.'
                )
            bounds = length.node.shape_env.bound_sympy(length.node.expr)
            if bounds.lower > _SHORTEST or bounds.upper < self.longest - 1:
                raise InputError(
                    f'the model takes "{name}" only at lengths from {bounds.lower} to {bounds.upper}, and a batch may '
                    f"have from {_SHORTEST} to {self.longest}. Pass another max_length, or leave out padding."
                )
            number = len(by_symbol) + 1
            found[name] = by_symbol.setdefault(length.node.expr, Dim("length" if number == 1 else f"length_{number}"))
        return found


NO_PADDING = Padding()
