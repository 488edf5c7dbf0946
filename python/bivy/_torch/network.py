"""The user's module and loss as one module, and the means to run it without leaving a mark on either."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from bivy._errors import InputError
from bivy._torch.arguments import arguments_of
from bivy._torch.regions import plain_checkpoints
from bivy._torch.targets import Loss, Targets
from bivy._torch.tensors import tensors_in
from bivy._torch.weights import LOSS_PREFIX, named_tensors, weights_of


class _LossFunction(torch.nn.Module):
    """Gives a function's ops a module's name in the trace."""

    def __init__(self, function: Loss) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: Any) -> torch.Tensor:
        return self.function(*arguments)


class Network(torch.nn.Module):
    """Takes the inputs and then any targets. Gives the model's tensors, and then the loss or None."""

    def __init__(self, model: torch.nn.Module, loss: Loss | None, inputs: Sequence[str], targets: Targets) -> None:
        super().__init__()
        self.model = model
        self.loss = loss if loss is None or isinstance(loss, torch.nn.Module) else _LossFunction(loss)
        self.inputs = list(inputs)
        self.targets = targets
        self.arguments = arguments_of(model, self.inputs)
        self.with_loss = loss is not None

    def forward(self, *tensors: torch.Tensor) -> tuple[Any, ...]:
        inputs, targets = dict(zip(self.inputs, tensors, strict=False)), tensors[len(self.inputs) :]
        keywords = self.targets.for_forward(targets) if self.with_loss else {}
        # In use, the outputs are what it gives without targets.
        calls_twice = bool(keywords) and not self.model.training
        result = self.arguments.call(self.model, inputs, **({} if calls_twice else keywords))
        # Copies, since the loss may change its argument in place.
        outputs = [tensor.clone() for tensor in tensors_in(result)]
        if not outputs:
            raise InputError(f"the module gave a {type(result).__name__} with no tensor in it.")
        if not self.with_loss or self.loss is None:
            return *outputs, None
        if calls_twice:
            result = self.arguments.call(self.model, inputs, **keywords)
        return *outputs, _scalar(self.loss(result, *self.targets.for_loss(targets)))


def _scalar(loss: object) -> torch.Tensor:
    if isinstance(loss, torch.Tensor) and loss.is_floating_point():
        if all(isinstance(length, int) and length == 1 for length in loss.shape):
            return loss.reshape(())
        raise InputError(f"the loss must be one number, but has {loss.ndim} axes of them. Take its mean.")
    hint = (
        " To have forward() take the target as labels=, and give its own loss, leave out loss." if loss is None else ""
    )
    raise InputError(
        f"the loss must give a float tensor, but gave {getattr(loss, 'dtype', type(loss).__name__)}.{hint}"
    )


class Loan:
    """Lends the network out, on copies of its weights. Whatever happens to it meanwhile is undone."""

    def __init__(self, network: Network) -> None:
        self.network = network
        of_loss = [] if network.loss is None else named_tensors(network.loss, LOSS_PREFIX)
        self.weights = weights_of([*named_tensors(network.model), *of_loss])
        floats = {weight.tensors[0].dtype for weight in self.weights if weight.tensors[0].is_floating_point()}
        self.float_type = torch.float64 if floats == {torch.float64} else torch.float32

    @contextlib.contextmanager
    def lent(self, training: bool, change: Callable[[torch.Tensor], torch.Tensor] = torch.clone) -> Iterator[Network]:
        """`change` makes each weight's copy."""
        with contextlib.ExitStack() as undo:
            undo.enter_context(torch.inference_mode(False))
            undo.enter_context(torch.enable_grad())
            undo.enter_context(torch.random.fork_rng(devices=[]))
            undo.callback(random.setstate, random.getstate())
            undo.callback(np.random.set_state, np.random.get_state())
            # In use, attention would take a fused path, which cannot be traced and zeroes what is masked.
            undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            undo.enter_context(plain_checkpoints())
            for module in self.network.modules():
                undo.callback(_refill, vars(module), dict(vars(module)))
                for held in vars(module).values():
                    if isinstance(held, dict | list):
                        undo.callback(_refill, held, copy.copy(held))
            for weight in self.weights:
                own = weight.tensors[0].detach().cpu()
                own = change(own.float() if own.dtype in (torch.float16, torch.bfloat16) else own)
                for tensor in weight.tensors:
                    undo.callback(_give_back, tensor, tensor.data, tensor.grad, tensor.requires_grad)
                    tensor.grad, tensor.data = None, own
            # A module in training mode keeps the layers that its owner has put in evaluation mode.
            for root in self.network.children():
                kept = [layer for layer in root.modules() if root.training and not layer.training]
                root.train(training)
                for layer in kept:
                    layer.training = False
            yield self.network


def _refill(container: dict[Any, Any] | list[Any], contents: Any) -> None:
    if isinstance(container, list):
        container[:] = contents
    elif type(container).__module__ in ("builtins", "collections"):
        container.clear()
        container.update(contents)


def _give_back(tensor: torch.Tensor, data: torch.Tensor, gradient: torch.Tensor | None, trainable: bool) -> None:
    tensor.grad, tensor.data = None, data
    if tensor.grad_fn is not None:  # a buffer that was updated with gradients on
        tensor.detach_()
    tensor.grad, tensor.requires_grad = gradient, trainable
