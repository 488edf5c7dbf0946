"""Steps that need less memory, and train the same model."""

import functools
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import bivy

QUIET = {"label": "y", "verbose": False, "threads": 1, "optimizer": "sgd", "lr": 0.1}


class Deep(nn.Module):
    """Each row takes far more memory within a block than between two."""

    def __init__(self, blocks, width, call=lambda block, x: block(x)):
        super().__init__()
        self.scales, self.width, self.call = nn.Parameter(torch.randn(blocks, width)), width, call

    def block(self, number, x):
        wide = (x * self.scales[number]).softmax(1) * self.width
        return x + nn.functional.dropout(wide.tanh(), 0.1 * (self.width > 1000), self.training).mean(1, keepdim=True)

    def forward(self, x):
        for number in range(len(self.scales)):
            x = self.call(functools.partial(self.block, number), x)
        return x


def imported(*arguments):
    torch.manual_seed(0)
    return bivy.from_torch(Deep(*arguments), {"x": torch.randn(4, 1)}, torch.randn(4, 1), nn.functional.mse_loss)


def rows(count):
    return {"x": np.linspace(-1, 1, count)[:, None], "y": np.ones((count, 1))}


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_block_keeps_nothing_for_the_backward_pass(reentrant):
    models = imported(6, 512), imported(6, 512, functools.partial(checkpoint, use_reentrant=reentrant))
    usual, thrifty = (bivy.train(rows(256), model=model, batch=256, dry_run=True, **QUIET) for model in models)
    assert thrifty.step_bytes < usual.step_bytes / 2


@pytest.mark.parametrize(("blocks", "count", "way"), [(8, 5000, "some values twice"), (1, 16384, "runs in parts")])
def test_a_step_that_would_not_fit_gives_the_same_update_in_less(blocks, count, way, tmp_path, capsys):
    model = imported(blocks, 4096)
    options = {**QUIET, "model": model, "batch": count, "steps": 1}
    usual = bivy.train(rows(count), out=tmp_path / "usual", **options)
    limited = bivy.train(rows(count), out=tmp_path / "limited", memory="800M", **options | {"verbose": True})
    assert way in capsys.readouterr().err
    start = model.weights()["scales"]
    expected = usual.weights()["scales"] - start
    assert np.linalg.norm(limited.weights()["scales"] - start - expected) <= 1e-3 * np.linalg.norm(expected)


def test_a_step_that_cannot_fit_says_how_much_would_do(tmp_path):
    x = torch.randn(4, 1)
    pairwise = bivy.from_torch(nn.Linear(1, 1), {"x": x}, x, lambda out, y: (out @ y.T).logsumexp(1).mean())
    options = {**QUIET, "model": pairwise, "batch": 10_000, "steps": 1, "out": tmp_path}
    with pytest.raises(bivy.Error, match=r"out of memory: .* needs \d+ MB") as refusal:
        bivy.train(rows(10_000), memory="600M", **options)
    enough = re.search(r"--memory (\d+M)", str(refusal.value))[1]
    assert bivy.train(rows(10_000), memory=enough, overwrite=True, **options).summary["steps"] == 1
