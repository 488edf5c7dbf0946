"""Keyed tables in an imported network, and on a stream."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import bivy


class Taste(nn.Module):
    def __init__(self, use=lambda self, ids: 0):
        super().__init__()
        self.ids = nn.Embedding(200, 4, sparse=True)
        self.tags = nn.EmbeddingBag(1025, 4, mode="mean", padding_idx=0, sparse=True)
        self.head = nn.Linear(12, 1)
        self.use = use
        nn.init.zeros_(self.ids.weight)
        nn.init.zeros_(self.tags.weight)

    def forward(self, pair, tags):
        vectors = [self.ids(pair[:, 0]), self.ids(pair[:, 1]), self.tags(tags)]
        return self.head(torch.cat(vectors, 1)).squeeze(1) + self.use(self, pair)


def imported(network):
    inputs = {"pair": torch.ones(4, 2, dtype=torch.long), "tags": torch.ones(4, 3, dtype=torch.long)}
    return bivy.from_torch(network, inputs=inputs, target=torch.zeros(4), loss=F.mse_loss)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    pair = random.integers(1, 200, size=(1000, 2))
    tags = [list(random.integers(1, 30, size=random.integers(1, 4))) for _ in pair]
    y = np.sin(pair[:, 0]) + [np.mean(np.cos(some)) for some in tags]
    return pd.DataFrame({"a": pair[:, 0], "b": pair[:, 1], "items": tags, "y": y})


KEYED = {
    "inputs": {"pair": ["a", "b"], "tags": ["items"]},
    "columns": {"a": {"encoding": "keyed"}, "b": {"encoding": "keyed"}, "items": {"kind": "bag", "encoding": "keyed"}},
}
OPTIONS = {"label": "y", "batch": 50, "epochs": 3, "optimizer": "adagrad", "lr": 0.1, "log_every": 1, "verbose": False}


def losses(run):
    return [line["loss"] for line in run.metrics if "loss" in line]


def test_embeddings_and_bags_train_as_they_do_on_plain_ids(rows, tmp_path):
    model = imported(Taste())
    padded = [[*some, 0, 0][:3] for some in rows["items"]]
    as_ids = pd.DataFrame({"pair": list(rows[["a", "b"]].to_numpy()), "tags": padded, "y": rows["y"]})
    plain = bivy.train(as_ids, model=model, out=tmp_path / "plain", **OPTIONS)
    for name, spread in [("alone", {}), ("served", {"workers": 2, "servers": 2})]:
        run = bivy.train(rows, model=model, out=tmp_path / name, **KEYED, **OPTIONS, **spread)
        assert losses(run) == pytest.approx(losses(plain), abs=1e-4)
    run.save(tmp_path / "saved.bivy")
    wanted = plain.predict(as_ids)["prediction"]
    np.testing.assert_allclose(bivy.load(tmp_path / "saved.bivy").predict(rows)["prediction"], wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("use", "saying"),
    [
        (lambda self, ids: ids[:, 0] * 0.1, "inputs.pair has keyed"),
        (lambda self, ids: self.ids.weight.sum(), "ids.weight"),
    ],
)
def test_a_network_that_does_more_with_its_ids_or_its_table_is_refused(rows, tmp_path, use, saying):
    with pytest.raises(bivy.InputError, match=saying):
        bivy.train(rows, model=imported(Taste(use)), out=tmp_path, **KEYED, **OPTIONS)


def test_a_value_first_seen_late_in_a_stream_gets_its_row_and_an_early_one_loses_it(tmp_path):
    def batch(first):
        user = first + np.arange(4000) % 40
        return pd.DataFrame({"user": user, "y": user % 2 == 0})

    columns = {"user": {"encoding": "keyed", "evict_after": 60}}
    stream = (batch(first) for first in (0, 100, 200, 300))
    options = {"batch": 100, "lr": 0.02, "set": {"stream.rows": 4000}, "model": {"hidden": 16}, "verbose": False}
    run = bivy.train(stream, label="y", columns=columns, out=tmp_path, **options)
    assert run.evaluate(batch(300))["auc"] == 1
    assert run.evaluate(batch(0))["auc"] == 0.5
