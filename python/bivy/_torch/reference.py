"""PyTorch's own training step, and the comparison of the graph with it."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from bivy import _parity, ops
from bivy._arrays import Array
from bivy._core import Value
from bivy._dim import Dim
from bivy._errors import InputError
from bivy._torch.branches import RandomBranches
from bivy._torch.building import Built, Traced
from bivy._torch.network import Loan, Network
from bivy._torch.noise import SteadyTorch, branch_input
from bivy._torch.tensors import to_numpy
from bivy._torch.weights import LOSS_PREFIX, Weight, named_tensors

_MOST_ROWS = 32
# The second trial's gradients pass through PyTorch this much larger, which only a backward pass that clips can tell.
_GRADIENT_SCALES = (1.0, 2.0**20)


def check(loan: Loan, traced: Traced, built: Built) -> None:
    """`built` must draw nothing at random."""
    results = {
        name: value for name, value in built.graph.outputs.items() if name.endswith("loss") or name in built.sources
    }
    objective = results["loss"] if "loss" in results else _probed(results["training_output"])
    # Each random branch goes one way in each trial, and with another mix of its neighbours than in any trace.
    branches = range(max(len(traced.training.branches), len(traced.in_use.branches)))
    flips = (set(branches[::3]), set(branches) - set(branches[::3]))
    trials = (
        _parity.Trial(
            dict(zip(traced.examples, map(to_numpy, batch), strict=True))
            | {branch_input(number): np.array(number in flipped) for number in branches},
            functools.partial(_step, loan, built, batch, scale, flipped if branches else None),
        )
        for batch, scale, flipped in zip(_batches(traced), _GRADIENT_SCALES, flips, strict=True)
    )
    _parity.check(_parity.Subject(built.graph, results, objective, built.parameters), trials, "PyTorch")


def _batches(traced: Traced) -> Iterator[list[torch.Tensor]]:
    examples = list(traced.examples.values())
    if not isinstance(traced.batch, Dim):
        yield from (examples, examples)
        return
    count = min(len(examples[0]), _MOST_ROWS)
    yield [example[:count].clone() for example in examples]
    rows = list(range(count - 1)) if count > 3 else [0, *range(count)]
    yield traced.padding.longer(list(traced.examples), [example[rows] for example in examples])


def _probe(output: Value) -> Array:
    row = output.shape[1:]
    return _parity.probe(tuple(length if isinstance(length, int) else 1 for length in row))


def _probed(output: Value) -> Value:
    return ops.sum(ops.tanh(ops.cast(output, "float32")) * _probe(output))


@contextlib.contextmanager
def blaming_the_module() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the model or its loss fails on the example in PyTorch itself. {type(error).__name__}: {error}"
        ) from error


def _step(
    loan: Loan,
    built: Built,
    batch: Sequence[torch.Tensor],
    scale: float,
    flipped: set[int] | None,
    nudge: _parity.Nudge,
) -> _parity.Step:
    def run(network: Network) -> Any:
        with contextlib.nullcontext() if flipped is None else RandomBranches(flipped):
            return network(*map(nudged, batch))

    def nudged(tensor: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.array(nudge(tensor.numpy())))

    def result(name: str, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        """As the graph gives it, which unflattens [rows * steps, ...]."""
        tensor = tensors[built.sources[name]]
        return tensor if tensor.ndim == outputs[name].ndim else tensor.unflatten(0, (len(batch[0]), -1))

    outputs, step = built.graph.outputs, _parity.Step({}, {}, {})
    with loan.lent(False, nudged) as network, SteadyTorch(), blaming_the_module():
        network.with_loss = "validation_loss" in outputs
        *tensors, loss = run(network)
        step.results = {name: to_numpy(result(name, tensors)) for name in built.sources if name.startswith("output")}
        if loss is not None:
            step.results["validation_loss"] = to_numpy(loss)

    with loan.lent(True, nudged) as network, SteadyTorch(), blaming_the_module():
        versions = {weight: weight.tensors[0].detach().clone() for weight in loan.weights if weight.trainable}
        *tensors, loss = run(network)
        if loss is None:
            output = result("training_output", tensors)
            step.results["training_output"] = to_numpy(output)
            loss = (output.float().tanh() * torch.from_numpy(_probe(outputs["training_output"]))).sum()
        else:
            step.results["loss"] = to_numpy(loss)
        # By name, since forward() may have put new tensors in their places.
        now = dict(named_tensors(network.model))
        now |= {} if network.loss is None else dict(named_tensors(network.loss, LOSS_PREFIX))
        for weight in loan.weights:
            if weight.trainable and not torch.equal(now[weight.name].nan_to_num(), versions[weight].nan_to_num()):
                raise InputError(f'forward() changes the parameter "{weight.name}". Only the optimizer may.')
            if not weight.trainable:
                step.buffers[weight.name] = to_numpy(now[weight.name])
        # Only into the lent weights: the loss may hold other tensors that want gradients.
        leaves = [tensor for weight in versions for tensor in weight.tensors if tensor.requires_grad]
        if leaves and loss.requires_grad:
            (loss * scale).backward(inputs=leaves)
        step.gradients = {weight.name: _gradient(weight) / scale for weight in versions}
    return step


def _gradient(weight: Weight) -> Array:
    parts = [tensor.grad.to_dense() for tensor in weight.tensors if tensor.grad is not None]
    return to_numpy(functools.reduce(torch.add, parts) if parts else torch.zeros_like(weight.tensors[0]))
