"""The five models that speed is measured on, in PyTorch, with their batches and optimizers."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Batch = tuple[Tensor, ...]
"""A model's inputs, and then the target."""


def perceptron(*widths: int) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def normed_convolution(channels: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // channels
        self.first = normed_convolution(channels, outputs, 3, stride)
        self.second = normed_convolution(outputs, outputs, 3)
        self.shortcut = normed_convolution(channels, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


def resnet20() -> nn.Module:
    blocks = [ResidualBlock(*pair) for pair in itertools.pairwise([16] * 4 + [32] * 3 + [64] * 3)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(normed_convolution(3, 16, 3), nn.ReLU(), *blocks, *head)


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 768))
        self.mix = nn.Linear(256, 256)
        self.feed = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(-1, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(256, 256)
        self.positions = nn.Parameter(torch.randn(128, 256) / 50)
        self.layers = nn.Sequential(*(DecoderLayer() for _ in range(4)))
        self.head = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 256))

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.layers(self.tokens(ids) + self.positions))


def sparse_table(rows: int, width: int, spread: float) -> nn.Module:
    return nn.Embedding.from_pretrained(torch.randn(rows, width).mul_(spread), freeze=False, sparse=True)


class Ranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = sparse_table(2_600_000, 16, 0.01)
        self.bottom = perceptron(13, 64, 16)
        self.top = perceptron(432, 256, 128, 1)

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        return self.top(torch.cat([self.bottom(numbers), self.table(categories).flatten(1)], 1))[:, 0]


def clicks() -> Batch:
    popular = (torch.rand(1024, 26) ** 4 * 99_999).long()
    return torch.randn(1024, 13), popular + torch.arange(26) * 100_000, torch.rand(1024).round()


class Swivel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rows = sparse_table(65_536, 300, 300**-0.5)
        self.columns = sparse_table(65_536, 300, 300**-0.5)

    def forward(self, rows: Tensor, columns: Tensor) -> Tensor:
        return self.rows(rows) @ self.columns(columns).T


def shard() -> Batch:
    counts = torch.rand(4096, 4096).mul_(20).add_(1).mul_(torch.rand(4096, 4096) < 0.02)
    return torch.arange(4096) * 16, torch.arange(4096) * 16 + 1, counts


def swivel_loss(dots: Tensor, counts: Tensor) -> Tensor:
    miss = dots.float() - (counts.clamp(min=1.0).log() - 1.0)
    confidence = 0.1 + 0.25 * counts.sqrt()
    return torch.where(counts > 0, 0.5 * confidence * miss * miss, F.softplus(miss)).mean()


def cross_entropy(scores: Tensor, classes: Tensor) -> Tensor:
    return F.cross_entropy(scores.flatten(0, -2).float(), classes.flatten())


def click_loss(scores: Tensor, clicked: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(scores.float(), clicked)


@dataclass(frozen=True)
class Workload:
    model: Callable[[], nn.Module]
    batch: Callable[[], Batch]
    loss: Callable[[Tensor, Tensor], Tensor]
    optimizer: str
    lr: float
    steps: int
    """In one round of timing."""
    batches: int = 4
    momentum: float = 0
    other_products: list[tuple[int, int, int, int, int]] = field(default_factory=list)
    """Those of no layer, each with both gradients: times, matrices, rows, depth and columns."""

    def start(self) -> tuple[nn.Module, list[Batch]]:
        """The same model and batches in every process."""
        torch.manual_seed(0)
        return self.model(), [self.batch() for _ in range(self.batches)]

    def torch_optimizer(self, model: nn.Module) -> Any:
        settings: dict[str, Any] = {"SGD": {"momentum": self.momentum}, "Adagrad": {}}.get(
            self.optimizer, {"fused": True}
        )
        return getattr(torch.optim, self.optimizer)(model.parameters(), self.lr, **settings)


WORKLOADS = {
    "mlp": Workload(
        lambda: perceptron(784, 512, 256, 10),
        lambda: (torch.randn(256, 784), torch.randint(10, (256,))),
        cross_entropy, "Adam", 1e-3, steps=120,
    ),
    "resnet20": Workload(
        resnet20,
        lambda: (torch.randn(64, 3, 32, 32), torch.randint(10, (64,))),
        cross_entropy, "SGD", 0.05, steps=7, momentum=0.9,
    ),
    "transformer": Workload(
        Transformer,
        lambda: (torch.randint(256, (16, 128)), torch.randint(256, (16, 128))),
        cross_entropy, "AdamW", 3e-4, steps=5, other_products=[(4, 64, 128, 64, 128), (4, 64, 128, 128, 64)],
    ),
    "ranker": Workload(Ranker, clicks, click_loss, "Adagrad", 0.01, steps=60),
    "swivel": Workload(
        Swivel, shard, swivel_loss, "Adagrad", 1.0, steps=5, batches=2, other_products=[(1, 1, 4096, 300, 4096)]
    ),
}  # fmt: skip
