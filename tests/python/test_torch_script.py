"""What a PyTorch training script has beside the model and the optimizer."""

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

import bivy

QUIET = {"verbose": False, "threads": 1, "log_every": 1}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def losses_of(run):
    return [line["loss"] for line in run.metrics if "loss" in line]


@pytest.fixture(scope="module")
def slope():
    """Its loss is its one weight, which plain descent lowers by the rate."""
    module = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(module.weight)
    return bivy.from_torch(module, {"x": torch.ones(4, 1)}, torch.zeros(4), lambda output, _: output.mean())


@pytest.mark.parametrize(
    ("schedule", "theirs"),
    [
        ({"name": "linear", "warmup": 0.1}, lambda sgd: transformers.get_linear_schedule_with_warmup(sgd, 3, 23)),
        ({"name": "one_cycle"}, lambda sgd: OneCycleLR(sgd, 1, total_steps=23)),
        (
            {"name": "one_cycle", "warmup": 0.5, "div_factor": 4, "final_div_factor": 2},
            lambda sgd: OneCycleLR(sgd, 1, total_steps=23, pct_start=0.5, div_factor=4, final_div_factor=2),
        ),
    ],
)
def test_schedules_give_the_rates_of_their_namesakes(slope, schedule, theirs, tmp_path):
    sgd = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler, rates = theirs(sgd), []
    for _ in range(23):
        rates.append(sgd.param_groups[0]["lr"])
        sgd.step()
        scheduler.step()
    data = {"x": np.ones((8, 1)), "y": np.arange(8.0)}
    options = {"optimizer": "sgd", "lr": 1, "schedule": schedule, "steps": 23, **QUIET}
    run = bivy.train(data, label="y", model=slope, out=tmp_path, **options)
    np.testing.assert_allclose(-np.diff([*losses_of(run), run.weights()["weight"].item()]), rates, atol=1e-5)
