"""Imports ONNX models. The engine does the work, so this needs no `onnx` package. docs/onnx.md is the manual."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bivy._arrays import Array
from bivy._engine import Engine, Reply


def ask_about(engine: Engine, request: str, model: bytes, tensors: Mapping[str, Array], **fields: Any) -> Reply:
    """No tensor holds bytes, so the model's go padded to int32."""
    padded = np.frombuffer(model + bytes(-len(model) % 4), np.int32)
    return engine.ask(request, {"model": padded, **tensors}, size=len(model), **fields)
