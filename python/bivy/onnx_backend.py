"""ONNX's backend interface, which runs a model just as its file says. docs/onnx.md is the manual."""

from __future__ import annotations

import os
import threading
import unittest
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from bivy._arrays import Array, as_numpy, to_array
from bivy._engine import Engine, Reply
from bivy._errors import Error, InputError
from bivy._onnx import ask_about

__all__ = ["Backend", "PreparedModel", "UnsupportedError", "prepare", "run_model", "run_node", "supports_device"]


class UnsupportedError(InputError, unittest.SkipTest):
    """The model may be sound, but is past one of Bivy's limits. ONNX's test runner counts this as a skip."""


class _SharedEngine:
    """One engine for all of a process's models, as starting one takes longer than running most."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._engines: dict[int, Engine] = {}

    def ask(self, request: str, model: bytes, inputs: Sequence[Array] = ()) -> Reply:
        with self._lock:
            engine = self._engines.pop(os.getpid(), None) or Engine()
            try:
                reply = ask_about(engine, request, model, {str(i): array for i, array in enumerate(inputs)})
            except InputError:
                self._engines[os.getpid()] = engine
                raise
            except (Error, KeyboardInterrupt):
                engine.close()
                raise
            self._engines[os.getpid()] = engine
        if "unsupported" in reply.result:
            raise UnsupportedError(reply.result["unsupported"])
        return reply


_engine = _SharedEngine()


def _as_stored(given: Any, declared: onnx.ValueInfoProto) -> Array:
    """In the type that the engine keeps the declared one in."""
    what = f'the input "{declared.name}"'
    dtype = helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
    if dtype.kind not in "biu":
        return to_array(given, "float32", what)
    array = to_array(given, "bool" if dtype.kind == "b" else "int64" if dtype.itemsize > 4 else "int32", what)
    if (array.astype(dtype) != array).any():
        raise InputError(f"{what} must be {dtype.name}, which cannot hold all its values.")
    return array


class PreparedModel(base.BackendRep):
    """A model whose ops Bivy has. Each `run` compiles it for those very inputs, which may so hold shapes and axes."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._bytes: bytes = model.SerializeToString()
        _engine.ask("check_onnx", self._bytes)
        given = {initializer.name for initializer in model.graph.initializer}
        self._inputs = [declared for declared in model.graph.input if declared.name not in given]
        self._outputs = base.namedtupledict("Outputs", [output.name for output in model.graph.output])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the order of the model's inputs, a dict by their names, or one array."""
        names = [declared.name for declared in self._inputs]
        if isinstance(inputs, Mapping):
            if set(inputs) != set(names):
                raise InputError(f"the model takes the inputs {names}, but is given {list(inputs)}.")
            inputs = [inputs[name] for name in names]
        elif not isinstance(inputs, (list, tuple)):
            inputs = [inputs]
        if len(inputs) != len(names):
            raise InputError(f"the model takes the inputs {names}, but is given {len(inputs)}.")
        reply = _engine.ask("run_onnx", self._bytes, list(map(_as_stored, inputs, self._inputs)))
        types = map(helper.tensor_dtype_to_np_dtype, reply.result["types"])
        with np.errstate(over="ignore"):
            arrays = [reply.tensors[str(i)].astype(dtype, copy=False) for i, dtype in enumerate(types)]
        outputs: tuple[Array, ...] = self._outputs(*arrays)
        return outputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise UnsupportedError(f"bivy.onnx_backend runs on CPU, not on {device}.")
        return PreparedModel(model)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the newest. `inputs` leaves out those that the node does."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InputError(f"the node takes the inputs {names}, but is given {len(inputs)}.")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: as_numpy(given) for name, given in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = onnx.defs.onnx_ml_opset_version() if node.domain == "ai.onnx.ml" else onnx.defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        model = helper.make_model(helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
