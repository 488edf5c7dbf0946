"""Python's `if` on a random number, as in LayerDrop. Each such branch is told which way to go, and is noted."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

_DRAWS = {"rand", "rand_like", "uniform", "randn", "randn_like", "normal", "randint", "randperm", "bernoulli"}
_SAME_NUMBERS = {"getitem", "squeeze", "reshape", "cpu", "float", "detach", "clone"}


@dataclass(frozen=True)
class _Drawn:
    """What is known of a tensor that follows from random draws."""

    is_uniform: bool = False
    chance: float | None = None
    """That it is true, if it compares a uniform draw with a number."""


class RandomBranches(torch.overrides.TorchFunctionMode):
    """Each branch goes its likelier way, but for those whose numbers, in the order of the calls, are in `flipped`."""

    def __init__(self, flipped: Container[int] = ()) -> None:
        super().__init__()
        self.conditions: list[torch.Tensor] = []
        """For each branch so far: whether the draw would have flipped it."""
        self._flipped = flipped
        self._drawn = WeakIdKeyDictionary()

    def __torch_function__(self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "").strip("_")
        first = self._drawn.get(args[0]) if args and isinstance(args[0], torch.Tensor) else None
        if first and function is torch.Tensor.__bool__:
            return self._decide(args[0], first)
        if first and name == "item" and args[0].is_floating_point():
            name, result = "reshape", args[0].reshape(())  # as a tensor, it can be followed
        else:
            result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and (drawn := self._follow(name, first, args, kwargs or {})):
            self._drawn[result] = drawn
        return result

    def _follow(self, name: str, first: _Drawn | None, args: Sequence[Any], kwargs: dict[str, Any]) -> _Drawn | None:
        if name in _DRAWS:
            has_usual_bounds = name == "uniform" and tuple(args[1:]) in ((), (0, 1)) and not kwargs
            return _Drawn(is_uniform=name in ("rand", "rand_like") or has_usual_bounds)
        if first and name in _SAME_NUMBERS:
            return first
        if first and first.is_uniform and name in ("lt", "le", "gt", "ge") and isinstance(args[-1], int | float):
            below = min(max(args[-1], 0), 1)
            return _Drawn(chance=below if name.startswith("l") else 1 - below)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        others = [tensor for tensor in tensors if tensor not in self._drawn]
        return _Drawn() if len(others) < len(tensors) and all(tensor.ndim == 0 for tensor in others) else None

    def _decide(self, condition: torch.Tensor, drawn: _Drawn) -> bool:
        usual = drawn.chance is not None and drawn.chance > 0.5
        if drawn.chance in (0, 1):
            return usual
        self.conditions.append(condition.reshape(()).bool() != usual)
        return usual != (len(self.conditions) - 1 in self._flipped)
