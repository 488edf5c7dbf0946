"""Imported models whose rows differ in length."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import bivy
from program import Bivy
from serving import Server

PADDING = {"ids": 0, "label": -100}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix, self.out = nn.Embedding(20, 8), nn.Linear(8, 8), nn.Linear(8, 3)

    def forward(self, ids):
        x, mask = self.table(ids), (ids != 0)[..., None]
        return self.out(torch.tanh(x + self.mix((x * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True))))


def tagging_loss(scores, tags):
    return F.cross_entropy(scores.transpose(1, 2), tags)


def padded(lists, value):
    return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in lists], batch_first=True, padding_value=value)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    ids = [random.integers(1, 20, random.integers(1, 60)).tolist() for _ in range(203)]
    return pd.DataFrame({"ids": ids, "tags": [[i % 3 for i in row] for row in ids]})


@pytest.fixture(scope="module")
def imported(rows):
    torch.manual_seed(0)
    net, example = Tagger(), rows[:4]
    inputs, target = {"ids": padded(example.ids, 0)}, padded(example.tags, -100)
    return net, bivy.from_torch(net, inputs, target, tagging_loss, padding=PADDING, max_length=64)


def losses_of(run):
    return [line["loss"] for line in run.metrics if "loss" in line]


def train(rows, model, out, **options):
    return bivy.train(rows, label="tags", model=model, out=out, batch=16, log_every=1, verbose=False, **options)


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"accumulate": 2}])
def test_the_losses_are_those_of_batches_that_pytorch_pads(rows, imported, tmp_path, options):
    run = train(rows, imported[1], tmp_path, steps=4, shuffle=False, optimizer="sgd", lr=0.5, **options)
    net = Tagger()
    net.load_state_dict(imported[0].state_dict())
    optimizer, expected = torch.optim.SGD(net.parameters(), 0.5), []
    for batch in (rows[first : first + 16] for first in range(0, 64, 16)):
        loss = tagging_loss(net(padded(batch.ids, 0)), padded(batch.tags, -100))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    assert losses_of(run) == pytest.approx(expected, rel=1e-5)


def test_grouped_batches_follow_neither_the_workers_nor_a_restart(rows, imported, tmp_path):
    imported[1].save(tmp_path / "net.bivy")
    rows.to_parquet(tmp_path / "rows.parquet")
    job = (str(tmp_path / "rows.parquet"), str(tmp_path / "net.bivy"))
    whole = train(*job, tmp_path / "whole", epochs=2, valid=0.1)
    train(*job, tmp_path / "cut", steps=5, valid=0.1, workers=3)
    resumed = train(*job, tmp_path / "cut", epochs=2, valid=0.1, workers=2, resume=True)
    assert losses_of(resumed) == pytest.approx(losses_of(whole), rel=1e-4)
    assert resumed.summary["valid"]["accuracy"] == pytest.approx(whole.summary["valid"]["accuracy"], abs=0.01)


def test_each_row_gets_its_own_results_from_any_file_and_from_the_server(rows, imported, tmp_path, program):
    net, model = imported
    expected = [net(torch.tensor([row]))[0].detach().numpy() for row in rows.ids]
    rows[["ids"]].to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "net.bivy")
    shell = Bivy(program, tmp_path)
    try:
        served = Server(shell, "net.bivy").predict(rows.ids.tolist())
    finally:
        shell.close()
    from_files = [model.predict(data, verbose=False).prediction for data in (rows, tmp_path / "rows.csv")]
    for results in (served, *from_files):
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.stack(result), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("ids", "tags", "message"),
    [
        ([1] * 65, [1] * 65, 'row 1 .*: column "ids" holds a list of 65, and the model takes at most 64'),
        ([1, 2], [1], 'row 1 .*: column "tags" has a list of 1, and the one that goes with it has 2'),
        (None, [1], 'row 1 .*: column "ids" holds no list'),
    ],
)
def test_a_bad_row_is_named(imported, tmp_path, ids, tags, message):
    with pytest.raises(bivy.InputError, match=message):
        train(pd.DataFrame({"ids": [[1], ids], "tags": [[0], tags]}), imported[1], tmp_path, steps=1)


def test_a_model_that_sees_its_padding_is_refused():
    class Unmasked(nn.Module):
        def forward(self, x):
            return x.mean(1)

    with pytest.raises(bivy.InputError, match="output changes when its rows get more padding"):
        bivy.from_torch(Unmasked(), {"x": torch.ones(4, 9, 2)}, padding={"x": 0})


def test_a_model_of_one_length_is_refused():
    with pytest.raises(bivy.InputError, match='only one length of "input"'):
        bivy.from_torch(nn.Linear(9, 2), {"input": torch.ones(4, 9)}, padding={"input": 0})
