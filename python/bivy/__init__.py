"""Trains neural networks on the cluster you already have. docs/python.md is the manual."""

from __future__ import annotations

import importlib
from typing import Any

from bivy import _core, nn, ops, optim
from bivy._check import check
from bivy._cluster import Cluster
from bivy._core import Graph, Value, gradients
from bivy._dim import Dim
from bivy._errors import Error, InputError
from bivy._model import Model, Run, compare, load
from bivy._session import Session
from bivy._train import inspect, train, tune

__all__ = [
    "Cluster",
    "Dim",
    "Error",
    "Graph",
    "InputError",
    "Model",
    "Run",
    "Session",
    "Value",
    "check",
    "compare",
    "gradients",
    "inspect",
    "load",
    "nn",
    "ops",
    "optim",
    "train",
    "tune",
]

# These import large packages, so each waits until it is asked for: the module, and the name in it.
_LAZY = {
    "from_keras": ("bivy._keras.importer", "from_keras"),
    "from_onnx": ("bivy._onnx", "from_onnx"),
    "from_torch": ("bivy._torch.importer", "from_torch"),
    "from_transformers": ("bivy._transformers.importer", "from_transformers"),
    "mlflow": ("bivy.mlflow", None),
    "onnx_backend": ("bivy.onnx_backend", None),
    "sklearn": ("bivy.sklearn", None),
    "spark": ("bivy.spark", None),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return _core.call("version")
    if name not in _LAZY:
        raise AttributeError(f"module 'bivy' has no attribute {name!r}")
    module, member = _LAZY[name]
    return getattr(importlib.import_module(module), member) if member else importlib.import_module(module)


def __dir__() -> list[str]:
    return [*__all__, *_LAZY, "__version__"]
