"""What a PyTorch training script has beside the model and the optimizer."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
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


def table(rows=48):
    x = torch.randn(rows, 3)
    return {"x": x, "amount": x.sum(1), "sign": (x[:, 0] > 0).long()}


def assert_steps_alike(module, model, data, loss_of, out, **options):
    """Two steps of plain descent on all the rows. `loss_of` gives PyTorch's loss."""
    twin = copy.deepcopy(module).train()
    sgd = torch.optim.SGD(twin.parameters(), lr=0.1)
    for _ in range(2):
        sgd.zero_grad()
        loss_of(twin).backward()
        sgd.step()
    run = bivy.train(data, model=model, optimizer="sgd", lr=0.1, steps=2, batch=48, out=out, **QUIET, **options)
    weights = run.weights()
    for name, expected in twin.named_parameters():
        np.testing.assert_allclose(weights[name], expected.detach(), atol=1e-5)
    assert run.evaluate(data, verbose=False)["loss"] == pytest.approx(loss_of(twin.eval()).item(), rel=1e-4)
    return run


def two_losses(output, amount, sign):
    return F.mse_loss(output[:, 0], amount) + F.cross_entropy(output[:, 1:], sign)


def test_several_targets_go_by_their_names_or_in_the_order_of_the_labels(tmp_path):
    module, data = nn.Linear(3, 3), table()
    targets = {"amount": data["amount"], "sign": data["sign"]}
    named = bivy.from_torch(module, {"x": data["x"]}, targets, lambda output, target: two_losses(output, **target))
    ordered = bivy.from_torch(module, {"x": data["x"]}, (*targets.values(),), lambda out, pair: two_losses(out, *pair))
    for number, (model, label) in enumerate([(named, None), (named, ["sign", "amount"]), (ordered, list(targets))]):
        out = tmp_path / str(number)
        run = assert_steps_alike(
            module, model, data, lambda net: two_losses(net(data["x"]), **targets), out, label=label
        )
    assert len(run.predict({"x": data["x"]}, verbose=False)) == 48
    bivy.train(data, model=run, label=list(targets), out=tmp_path / "more", **QUIET, steps=1)
    with pytest.raises(bivy.InputError, match=r"has 2 targets.*--label"):
        bivy.train(data, model=ordered, label="sign", out=tmp_path / "wrong", **QUIET)


def test_several_labels_make_one_wide_target(tmp_path):
    module, data = nn.Linear(3, 2), table()
    both = torch.stack([data["sign"].float(), data["amount"]], 1)
    model = bivy.from_torch(module, {"x": data["x"]}, both, F.mse_loss)
    assert_steps_alike(
        module, model, data, lambda net: F.mse_loss(net(data["x"]), both), tmp_path, label=["sign", "amount"]
    )


class Autoencoder(nn.Linear):
    def forward(self, x):
        return super().forward(x) - x


def test_a_loss_may_need_no_target(tmp_path):
    module, x = Autoencoder(3, 3), torch.randn(48, 3)
    model = bivy.from_torch(module, {"x": x}, loss=lambda errors: errors.square().mean())
    assert_steps_alike(module, model, {"x": x}, lambda net: net(x).square().mean(), tmp_path / "a")
    assert (
        bivy.train({"x": x}, model=model, steps=4, valid=0.25, out=tmp_path / "b", **QUIET).summary["valid"]["rows"]
        == 12
    )


class WithOwnLoss(nn.Linear):
    def forward(self, x, labels=None):
        scores = super().forward(x)
        return scores if labels is None else F.cross_entropy(scores, labels, label_smoothing=0.1)


@pytest.mark.parametrize("among_inputs", [False, True])
def test_a_module_may_take_labels_only_in_training(among_inputs, tmp_path):
    module, data = WithOwnLoss(3, 2), table()
    x, labels = data["x"], data["sign"]
    model = (
        bivy.from_torch(module, {"x": x, "labels": labels})
        if among_inputs
        else bivy.from_torch(module, {"x": x}, labels)
    )
    run = assert_steps_alike(module, model, data, lambda net: net(x, labels), tmp_path, label="sign")
    run.load_into(module)
    np.testing.assert_array_equal(run.predict({"x": x}, verbose=False)["prediction"], module(x).argmax(1))


class Steps(nn.Linear):
    """Scores for two steps of each row, with the steps first."""

    def forward(self, x):
        return super().forward(torch.stack([x, x.flip(1)], 1))


@pytest.mark.parametrize(
    "loss",
    [
        lambda scores, y: F.cross_entropy(scores[:, 0], y, torch.tensor([1.0, 3.0])),
        lambda scores, y: (
            scores.transpose(0, 1).flatten(0, 1).square().mean() + (scores[:, 0, 0] * y).sum() / (y > 0).sum()
        ),
    ],
    ids=["class weights", "steps first, and a count"],
)
def test_a_weight_counts_as_so_many_copies_of_its_row(loss, tmp_path):
    module, data = Steps(3, 2), table() | {"copies": torch.arange(48) % 4}
    x, y = (data[name].repeat_interleave(data["copies"], 0) for name in ("x", "sign"))
    model = bivy.from_torch(module, {"x": x}, y, loss)
    options = {"label": "sign", "weight": "copies", "workers": 2, "accumulate": 2}
    run = assert_steps_alike(module, model, data, lambda net: loss(net(x), y), tmp_path, **options)
    assert len(run.predict({"x": x}, verbose=False)) == len(x)


class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.reads = 0

    def __len__(self):
        return 70

    def __getitem__(self, index):
        self.reads += 1
        return {"x": torch.tensor([index + self.reads // 71 * 1000.0]), "y": torch.zeros(1)}


def test_a_map_style_dataset_is_a_table_that_is_read_for_each_epoch(slope, tmp_path):
    run = bivy.train(Noisy(), label="y", model=slope, epochs=2, batch=70, optimizer="sgd", lr=1, out=tmp_path, **QUIET)
    assert run.summary["rows"] == 140
    assert run.weights()["weight"].item() < -1000
    pairs = torch.utils.data.TensorDataset(torch.arange(70.0)[:, None], torch.arange(70.0))
    run = bivy.train(
        pairs, column_names=["x", "y"], label="y", model=slope, lr=0, patience=1, out=tmp_path / "b", **QUIET
    )
    assert run.summary["valid"]["rows"] == 7
    assert len(run.predict(pairs, column_names=["x", "y"], verbose=False)) == 70


@pytest.mark.parametrize("workers", [1, 2])
def test_a_callback_sees_each_validation_and_may_end_training_there(slope, workers, tmp_path):
    seen = []
    data = {"x": np.arange(1.0, 101)[:, None], "y": np.arange(100.0)}
    options = {"label": "y", "model": slope, "steps": 100_000, "valid_every": 5, "workers": workers, **QUIET}
    run = bivy.train(data, on_validation=lambda line: seen.append(line) or len(seen) == 3, out=tmp_path, **options)
    assert seen == [line for line in run.metrics if "valid" in line]
    assert [line["step"] for line in seen] == [5, 10, 15]
    assert (run.summary["status"], run.summary["steps"]) == ("done", 15)
    with pytest.raises(ZeroDivisionError):
        bivy.train(data, on_validation=lambda line: 1 / 0, out=tmp_path / "raising", **options)
    assert bivy.load(tmp_path / "raising").summary["steps"] == 5


def test_each_checkpoint_is_a_model(slope, tmp_path):
    data = {"x": np.ones((8, 1)), "y": np.arange(8.0)}
    options = {"label": "y", "optimizer": "sgd", "lr": 1, **QUIET}
    bivy.train(data, model=slope, steps=6, checkpoint_every=2, out=tmp_path / "run", **options)
    earlier = bivy.load(tmp_path / "run/checkpoints/step-4")
    np.testing.assert_allclose(np.stack(earlier.predict(data, verbose=False)["prediction"]), -4)
    assert list(earlier.weights()) == ["weight"]
    assert bivy.train(data, model=earlier, steps=1, out=tmp_path / "more", **options).weights()["weight"] == -5
    with pytest.raises(bivy.InputError, match="step-3"):
        bivy.load(tmp_path / "run/checkpoints/step-3")
