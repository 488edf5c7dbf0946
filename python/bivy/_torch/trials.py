"""Runs the module in PyTorch a few times, to find what one trace cannot show."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from bivy._dim import Dim
from bivy._errors import InputError
from bivy._torch import hooks
from bivy._torch.building import Traced
from bivy._torch.network import Loan, Network
from bivy._torch.noise import SteadyTorch
from bivy._torch.python_state import random_state, state_of
from bivy._torch.reference import blaming_the_module

_MOST_ROWS = 4


class Trials:
    def __init__(self, loan: Loan, traced: Traced) -> None:
        self._loan, self._traced = loan, traced
        examples = list(traced.examples.values())
        count = len(examples[0])
        # At least two, for batch norm.
        rows = [row % count for row in range(max(min(count, _MOST_ROWS), 2))]
        self._batch = [example[rows] for example in examples] if isinstance(traced.batch, Dim) else examples

    def refuse_forgotten_train(self) -> None:
        """`from_pretrained` gives a model in evaluation mode, and a new module around it is in training mode."""
        model = self._loan.network.model
        idle = {name: layer for name, layer in model.named_modules() if not layer.training and _learns(layer)}
        if not model.training or not idle:
            return
        outermost = [name for name in idle if name.rpartition(".")[0] not in idle]
        draws = self._draws(None)
        for name in outermost:
            if not torch.equal(self._draws(idle[name]), draws):
                raise InputError(
                    f'"{name}" is in evaluation mode, as from_pretrained leaves a model, while the module around it is '
                    "in training mode. Its weights would be trained without its dropout. Call train() on the module "
                    "before from_torch. To keep the dropout off, set its rate to 0, or call eval() on the dropout "
                    f'layers alone, or freeze "{name}" with requires_grad_(False).'
                )

    def _draws(self, woken: torch.nn.Module | None) -> torch.Tensor:
        """The random state after a step in which `woken` has the mode that the model's own train() gives it."""
        with self._loan.lent(True) as network, blaming_the_module():
            within = set(woken.modules()) if woken is not None else set()
            modes = {layer: layer.training for layer in network.model.modules() if layer not in within}
            network.model.train()
            for layer, training in modes.items():
                layer.training = training
            _run(network, self._batch)
            return torch.get_rng_state()

    def refuse_hooks_and_state(self) -> None:
        """Takes a step, another on other rows, and the first again, which must then do as it did before."""
        network, others = self._loan.network, [tensor[:1].expand_as(tensor) for tensor in self._batch]
        roots = {"module": network.model} | ({} if network.loss is None else {"loss": network.loss})
        with self._loan.lent(True), blaming_the_module(), _refusing_python_randomness():
            weights = {
                weight: weight.tensors[0].detach().clone() for weight in self._loan.weights if not weight.trainable
            }
            buffers = [(layer, dict(layer._buffers)) for layer in network.modules()]

            def step(batch: Sequence[torch.Tensor]) -> list[torch.Tensor]:
                for layer, own in buffers:
                    layer._buffers.update(own)
                for weight, value in weights.items():
                    weight.tensors[0].data.copy_(value)
                with hooks.RefusingNew(), SteadyTorch():
                    return _run(network, batch)

            first, after_first = step(self._batch), state_of(roots)
            hooks.refuse_registered(*roots.values())
            with contextlib.suppress(ValueError, RuntimeError):  # equal rows may be more than the model can take
                step(others)
            again, after_again = step(self._batch), state_of(roots)
        changed = [path for path, value in after_first.items() if after_again.get(path, value) != value]
        if changed or not all(map(_alike, first, again)):
            what = f'"{changed[0]}" changes' if changed else "something outside the model's buffers changes its results"
            raise InputError(
                f"{what} from one step to the next. An import would keep the first step's Python state for ever. "
                "Keep it in a buffer that forward() updates with tensor ops, and draw with torch.rand. "
                "If the results do not depend on it, pass check=False."
            )
        with self._loan.lent(False), blaming_the_module(), _refusing_python_randomness():
            network.with_loss = False
            _run(network, self._batch)

    def refuse_use_of_padding(self) -> None:
        """Or a row's result would depend on the longest row that happens to share its batch."""
        padding = self._traced.padding
        if not padding.values:
            return
        with self._loan.lent(False) as network, blaming_the_module(), SteadyTorch():
            network.with_loss = self._traced.in_use.loss is not None
            usual = _run(network, self._batch)
            longer = _run(network, padding.longer(list(self._traced.examples), self._batch))
        for number, (a, b) in enumerate(zip(usual, longer, strict=True), 1):
            if not _alike(a, b[tuple(map(slice, a.shape))]):
                what = "loss" if number == len(usual) and self._traced.in_use.loss is not None else "output"
                raise InputError(
                    f"the model's {what} changes when its rows get more padding, so a row's result would depend on "
                    "the others in its batch. Have it mask the padding, and name the mask in padding too."
                )

    def refuse_use_of_longest_row(self) -> None:
        """Without total_length, PyTorch unpacks as many steps as the batch's longest row has, and a graph all."""
        if not self._traced.training.unpacks_to_longest:
            return
        with self._loan.lent(True) as network, blaming_the_module(), SteadyTorch():
            usual = _run(network, self._batch)
        try:
            with self._loan.lent(True) as network, _UnpackingOneMore(), SteadyTorch():
                longer = _run(network, self._batch)
        except (RuntimeError, IndexError, ValueError):
            return  # it works only where the longest row has every step
        if any(a.shape == b.shape and not _alike(a, b) for a, b in zip(usual, longer, strict=True)):
            raise InputError(
                "the model's results depend on how many steps pad_packed_sequence gives. In PyTorch that is the "
                "length of the batch's longest row, and here it must be fixed. Pass it total_length, and leave the "
                "padding out of what follows."
            )


class _UnpackingOneMore(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function is torch._pad_packed_sequence:
            args = (*args[:-1], args[-1] + 1)
        return function(*args, **(kwargs or {}))


def _learns(layer: torch.nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in layer.parameters())


def _run(network: Network, batch: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """The outputs and any loss."""
    results = network(*(tensor.clone(memory_format=torch.contiguous_format) for tensor in batch))
    return [result.detach() for result in results if result is not None]


def _alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool(torch.allclose(a.float(), b.float(), rtol=1e-4, atol=1e-5, equal_nan=True))


@contextlib.contextmanager
def _refusing_python_randomness() -> Iterator[None]:
    before = random_state()
    yield
    if random_state() != before:
        raise InputError(
            "the model draws from Python's or NumPy's random numbers, and an import would keep one draw for ever. "
            "Use torch.rand and torch.where, or pass check=False to accept that."
        )
