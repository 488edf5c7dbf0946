"""Differentiation, which Keras leaves to each back end."""

import importlib
from collections.abc import Callable
from typing import Any

import keras

from bivy._errors import InputError

# From the weights to differentiate by and other tensors, to a scalar and other tensors.
Function = Callable[[list[Any], Any], tuple[Any, Any]]
# From the same arguments, to the gradients and those other results.
Differentiated = Callable[[list[Any], Any], tuple[list[Any], Any]]


def _on_jax(function: Function) -> Differentiated:
    jax = importlib.import_module("jax")
    # It runs on a few rows, so time spent on optimizing it would be lost.
    compiled = jax.jit(jax.grad(function, has_aux=True), compiler_options={"xla_backend_optimization_level": 0})

    def differentiated(weights: list[Any], others: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return compiled(weights, others)

    return differentiated


def _on_torch(function: Function) -> Differentiated:
    torch, attention = importlib.import_module("torch"), importlib.import_module("torch.nn.attention")

    def differentiated(weights: list[Any], others: Any) -> Any:
        # The fused kernel's gradient is too large, by the number of keys, for a query that may attend to none.
        with torch.enable_grad(), attention.sdpa_kernel(attention.SDPBackend.MATH):
            scalar, results = function([weight.requires_grad_() for weight in weights], others)
        if not scalar.requires_grad:
            return [torch.zeros_like(weight) for weight in weights], results
        return torch.autograd.grad(scalar, weights, materialize_grads=True), results

    return differentiated


def _on_tensorflow(function: Function) -> Differentiated:
    tf = importlib.import_module("tensorflow")

    def differentiated(weights: list[Any], others: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            scalar, results = function(weights, others)
        gradients = tape.gradient(scalar, weights, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], results

    return differentiated


def differentiate(function: Function) -> Differentiated:
    backends = {"jax": _on_jax, "torch": _on_torch, "tensorflow": _on_tensorflow}
    if keras.backend.backend() not in backends:
        raise InputError(
            f"Keras has no gradients on {keras.backend.backend()} to check the import against. "
            "Set KERAS_BACKEND to jax, torch or tensorflow, or pass check=False."
        )
    return backends[keras.backend.backend()](function)
