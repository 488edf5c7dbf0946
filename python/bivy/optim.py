"""Optimizers, with PyTorch's formulas and defaults.

Each also takes `clip_value`, which limits every element of the gradients, and `clip_norm`, which then limits the norm
of all of them together.
"""

from __future__ import annotations

import math
from typing import Any

from bivy._core import Value, op
from bivy._errors import InputError

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop"]


class Optimizer:
    """What the optimizers below have in common."""

    def __init__(
        self,
        method: str,
        settings: dict[str, Any],
        lr: float,
        weight_decay: float,
        *,
        clip_value: float | None = None,
        clip_norm: float | None = None,
    ) -> None:
        shared = {"weight_decay": weight_decay, "clip_value": clip_value, "clip_norm": clip_norm}
        for name, value in {"lr": lr, **settings, **shared}.items():
            limit = 1 if name in ("beta1", "beta2", "alpha") else math.inf
            if value is not None and not 0 <= value < limit:
                raise InputError(f"{type(self).__name__}: {name} must be at least 0 and below {limit}, but is {value}.")
        self._fields = {"method": {method: settings}, "rate": lr, **shared}

    def minimize(self, loss: Value) -> Value:
        """Adds one training step for every trainable variable that `loss` depends on. Fetching the result takes it."""
        return op("minimize", self._fields, loss)


class SGD(Optimizer):
    def __init__(
        self, lr: float = 1e-3, momentum: float = 0, *, nesterov: bool = False, weight_decay: float = 0, **clip: float
    ) -> None:
        super().__init__("sgd", {"momentum": momentum, "nesterov": nesterov}, lr, weight_decay, **clip)


class Adam(Optimizer):
    def __init__(
        self,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **clip: float,
    ) -> None:
        super().__init__("adam", {"beta1": betas[0], "beta2": betas[1], "eps": eps}, lr, weight_decay, **clip)


class AdamW(Optimizer):
    """Adam, but weight decay shrinks the weights directly and not by way of the gradient."""

    def __init__(
        self,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        **clip: float,
    ) -> None:
        settings = {"beta1": betas[0], "beta2": betas[1], "eps": eps, "decoupled_decay": True}
        super().__init__("adam", settings, lr, weight_decay, **clip)


class Adagrad(Optimizer):
    def __init__(self, lr: float = 1e-2, *, eps: float = 1e-10, weight_decay: float = 0, **clip: float) -> None:
        super().__init__("adagrad", {"eps": eps}, lr, weight_decay, **clip)


class RMSprop(Optimizer):
    def __init__(
        self,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        **clip: float,
    ) -> None:
        super().__init__("rmsprop", {"alpha": alpha, "eps": eps, "momentum": momentum}, lr, weight_decay, **clip)
