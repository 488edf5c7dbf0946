"""Random draws in a graph, and steady numbers in their place, on both sides, for the check."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from bivy import nn, ops
from bivy._core import Graph, Value
from bivy._torch.lengths import Shape
from bivy._torch.values import op_name

_UNIFORM, _NORMAL = 0.625, 0.5


class Noise:
    """Each draw has its own key, and changes with the job's seed and the step."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.draws = 0

    def _name(self) -> str:
        self.draws += 1
        return f"noise/{self.draws}"

    def uniform(self, shape: Shape) -> Value:
        return nn.uniform(self._name(), self._graph, shape)

    def normal(self, shape: Shape) -> Value:
        return ops.sqrt(ops.log1p(-self.uniform(shape)) * -2) * ops.cos(self.uniform(shape) * (2 * math.pi))

    def bernoulli(self, chance: Value, shape: Shape) -> Value:
        return self.uniform(shape) < chance

    def branch(self, number: int, flips: Value) -> Value:
        """Whether a random branch goes its less likely way."""
        return flips

    def dropout_name(self) -> str | None:
        """A name for a dropout layer, or None if there is to be none."""
        return self._name()

    def dropout(self, x: Value, rate: float) -> Value:
        if rate == 1:
            return x * 0
        name = self.dropout_name() if rate else None
        return nn.dropout(name, x, rate, "train") if name else x


class SteadyNoise(Noise):
    """A coin gives its mean, which turns off dropout of every kind and leaves its scaling to be checked."""

    def uniform(self, shape: Shape) -> Value:
        return ops.broadcast(self._graph.constant(_UNIFORM), shape)

    def normal(self, shape: Shape) -> Value:
        return ops.broadcast(self._graph.constant(_NORMAL), shape)

    def bernoulli(self, chance: Value, shape: Shape) -> Value:
        return ops.broadcast(ops.stop_gradient(chance), shape)

    def branch(self, number: int, flips: Value) -> Value:
        return self._graph.input(branch_input(number), (), "bool")

    def dropout_name(self) -> str | None:
        return None


def branch_input(number: int) -> str:
    """The input by which the check steers a random branch."""
    return f"branch/{number}"


def _between(low: float, high: float) -> float:
    return low + _UNIFORM * (high - low)


# From the op's arguments by name to what fills its result.
_STEADY: dict[str, Callable[[dict[str, Any]], Any]] = {
    "bernoulli": lambda given: given.get("p", given["self"]),
    "exponential": lambda given: -math.log1p(-_UNIFORM) / given["lambd"],
    "normal": lambda given: given["mean"] + _NORMAL * given["std"],
    "rand": lambda given: _UNIFORM,
    "randint": lambda given: math.floor(_between(given.get("low", 0), given["high"])),
    "randn": lambda given: _NORMAL,
    "randperm": lambda given: torch.arange(given["n"]),
    "uniform": lambda given: _between(given["from"], given["to"]),
}


class SteadyTorch(TorchDispatchMode):
    """Makes PyTorch draw what SteadyNoise does."""

    def __torch_dispatch__(self, target: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = target(*args, **(kwargs or {}))
        if torch.Tag.nondeterministic_seeded not in target.tags:
            return result
        name = op_name(target).removesuffix("_").removesuffix("_like")
        schema = target._schema.arguments
        given = {argument.name: argument.default_value for argument in schema}
        given |= {argument.name: value for argument, value in zip(schema, args, strict=False)} | (kwargs or {})
        if name == "rrelu_with_noise" and given["training"]:
            slope = _between(given["lower"], given["upper"])
            drawn, slopes = given["noise"], torch.where(given["noise"] == 1, 1.0, slope)
            result.mul_(slopes / drawn)
            drawn.copy_(slopes)
        elif name == "native_dropout" and given["train"] is not False:
            return given["input"].clone(), torch.full_like(given["input"], 1 - given["p"])
        elif name in _STEADY:
            result.copy_(torch.as_tensor(_STEADY[name](given), dtype=torch.float64))
        return result
