"""PyTorch functions written anew, since their own code cannot be traced, or only for one length of batch."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


def _gaussian_nll_loss(
    mean: torch.Tensor, target: torch.Tensor, var: Any, *, full: bool, eps: float, reduction: str
) -> torch.Tensor:
    """PyTorch's branches on the variances' signs."""
    var = torch.as_tensor(var)
    var = var.unsqueeze(-1) if var.ndim == mean.ndim - 1 else var
    var = var + (var.clamp(min=eps) - var).detach()
    losses = 0.5 * (var.log() + (mean - target) ** 2 / var + full * math.log(2 * math.pi))
    return _reduced(losses, reduction)


def _cross_entropy(logits: torch.Tensor, target: torch.Tensor, **options: Any) -> Any:
    """Against probabilities, PyTorch's would fix the batch."""
    if not target.is_floating_point() or options["size_average"] is not None or options["reduce"] is not None:
        return functional.cross_entropy(logits, target, **options)
    if target.shape != logits.shape:
        raise ValueError("a target of floats must have the logits' shape. Give classes as integers")
    logits, target = (x.movedim(min(1, x.ndim - 1), -1) for x in (logits, target))
    shares = target * (1 - options["label_smoothing"]) + options["label_smoothing"] / logits.shape[-1]
    shares = shares if options["weight"] is None else shares * options["weight"]
    return _reduced(-(logits.log_softmax(-1) * shares).sum(-1), options["reduction"])


def _binary_cross_entropy(chances: torch.Tensor, target: torch.Tensor, **options: Any) -> Any:
    """PyTorch's cannot broadcast a weight to a batch of any length."""
    if options["weight"] is None or options["size_average"] is not None or options["reduce"] is not None:
        return functional.binary_cross_entropy(chances, target, **options)
    losses = functional.binary_cross_entropy(chances, target, reduction="none")
    return _reduced(losses * options["weight"], options["reduction"])


def _reduced(losses: torch.Tensor, reduction: str) -> torch.Tensor:
    return losses if reduction == "none" else getattr(losses, reduction)()


def _take_along_dim(input: torch.Tensor, indices: torch.Tensor, dim: int | None = None) -> torch.Tensor:
    """PyTorch's would fix the batch."""
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    shape = list(torch.broadcast_shapes(*(x.narrow(dim, 0, 1).shape for x in (input, indices))))
    shape[dim] = -1
    return input.expand(shape).gather(dim, indices.expand(shape))


def _cdist(x1: torch.Tensor, x2: torch.Tensor, p: float = 2.0, compute_mode: str = "") -> torch.Tensor:
    """PyTorch's would choose its method by the batch's length."""
    return torch.cdist(x1, x2, p, compute_mode="donot_use_mm_for_euclid_dist")


def _fill_diagonal(x: torch.Tensor, fill_value: float, wrap: bool = False) -> torch.Tensor:
    """PyTorch's goes by strides."""
    if wrap or x.ndim != 2:
        return x.fill_diagonal_(fill_value, wrap)
    x.diagonal().fill_(fill_value)
    return x


def _set_data(x: torch.Tensor, data: torch.Tensor) -> None:
    x.detach().copy_(data.detach())


def _detach_in_place(x: torch.Tensor) -> torch.Tensor:
    """The trace would forget PyTorch's."""
    return x.copy_(x.detach()) if x.grad_fn is not None else x.detach_()


REWRITTEN: dict[Any, Callable[..., Any]] = {
    # The tracer loses sight of a tensor that goes through `.data`.
    torch.Tensor.data.__get__: torch.Tensor.detach,
    torch.Tensor.data.__set__: _set_data,
    torch.Tensor.detach_: _detach_in_place,
    functional.binary_cross_entropy: _binary_cross_entropy,
    functional.cross_entropy: _cross_entropy,
    functional.gaussian_nll_loss: _gaussian_nll_loss,
    torch.cdist: _cdist,
    torch.take_along_dim: _take_along_dim,
    torch.Tensor.take_along_dim: _take_along_dim,
    torch.Tensor.fill_diagonal_: _fill_diagonal,
}
