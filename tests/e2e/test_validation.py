"""A validation score that can be believed, and a warm start that cannot make a model worse."""

import json

import numpy as np
import pandas as pd
import pytest

import bivy as package
from bivy import nn, ops
from program import SMALL
from tables import write_csv

QUICK = ("--label", "y", "--patience", 3, "--lr", 0.02, "--set", "model.hidden=64", "--set", "model.ensemble=1")


def noise(rows, seed=0):
    """Nothing predicts the label, so any good score is of rows that were learnt by rote."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, 12)).round(3)).add_prefix("x").assign(y=random.random(rows) < 0.5)


def slope(rows, seed=0, flip=False):
    x = np.random.default_rng(seed).normal(size=rows)
    return pd.DataFrame({"x": x, "kind": np.resize(["a", "b", "c"], rows), "y": (x > 0) != flip})


def label_of(run):
    return json.loads((run.path / "model/model.json").read_text())["preprocessing"]["label"]


@pytest.mark.parametrize("repeats", ["copies", "visits", "named visits"])
def test_repeated_rows_do_not_flatter_the_score(bivy, repeats):
    rows = pd.concat([noise(500)] * 4)
    options = ()
    if repeats == "copies":
        rows["row"] = range(len(rows))
    else:
        rows = rows.assign(patient_id=rows.index, visit=np.repeat([1.5, 2.5, 3.5, 4.5], 500))
    if repeats == "named visits":
        options = ("--valid-group", "PATIENT_ID", "--set", "columns.patient_id.kind=ignore")
    valid = bivy.train(write_csv(rows, bivy.folder / "t.csv"), *QUICK, *options).summary()["valid"]
    assert valid["rows"] == 200
    assert valid["auc"] < 0.7


def test_validation_files_may_not_repeat_the_training_data(bivy):
    (bivy.folder / "data").mkdir()
    train = write_csv(noise(300), bivy.folder / "data/train.csv")
    write_csv(noise(100, seed=1), bivy.folder / "data/valid.csv")
    bivy.refuses("train", "data", "--valid", "data/valid.csv", *QUICK, "--out", "a", saying=["valid.csv", "among"])
    noise(300)[:100].to_parquet(bivy.folder / "copy.parquet")
    bivy.refuses("train", train, "--valid", "copy.parquet", *QUICK, "--out", "b", saying=["100 of 100 rows"])

    write_csv(pd.concat([noise(300)[:40], noise(60, seed=1)]), bivy.folder / "mixed.csv")
    job = (train, "--valid", "mixed.csv", "--label", "y", *SMALL)
    assert bivy.train(*job, "--epochs", 1).summary()["valid"]["rows"] == 60
    assert bivy.train(*job, "--epochs", 2, "--resume").summary()["valid"]["rows"] == 60


def test_rows_that_are_alike_by_chance_are_no_copies(bivy):
    answers = noise(3000).gt(0).astype(int).drop(columns=["x10", "x11"])
    train, valid = (write_csv(part, bivy.folder / f"{len(part)}.csv") for part in (answers[:2500], answers[2500:]))
    assert bivy.train(train, "--valid", valid, "--label", "y", "--steps", 1, *SMALL).summary()["valid"]["rows"] == 500


def test_the_label_is_fitted_on_the_training_rows_alone(bivy):
    rows = noise(100).assign(y=np.arange(100) < 10, amount=2.0 ** np.arange(100) ** 0.5)
    options = ("--valid", 0.2, "--steps", 1, *SMALL)
    classes = bivy.train(write_csv(rows, bivy.folder / "t.csv"), "--label", "y", *options, out="classes")
    assert label_of(classes)["counts"] == [72, 8]

    # Each label is a power of two, so their sum tells which rows were counted.
    write_csv(noise(20).assign(y=2 ** np.arange(20)), bivy.folder / "t.csv")
    label = label_of(bivy.train("t.csv", "--label", "y", *options, out="amounts"))
    counted = [2**bit for bit in range(20) if round(label["mean"] * 16) >> bit & 1]
    assert len(counted) == 16
    assert label["scale"] == pytest.approx(np.std(counted))


@pytest.fixture(scope="module")
def monday(shared_bivy):
    return shared_bivy.train(write_csv(slope(1000), shared_bivy.folder / "monday.csv"), *QUICK, out="monday")


@pytest.mark.parametrize("servers", [(), ("--strategy", "ps-sync", "--workers", 2)])
def test_a_warm_start_never_keeps_a_worse_model(bivy, monday, servers):
    valid = write_csv(slope(200, seed=1), bivy.folder / "valid.csv")
    wrong = write_csv(slope(1000, seed=2, flip=True), bivy.folder / "wrong.csv")
    run = bivy.train(wrong, "--init-from", monday, "--valid", valid, "--patience", 2, "--lr", 0.02, *servers)
    start = bivy.evaluate(monday, valid)
    first = run.lines("valid")[0]
    assert (first["step"], first["valid"]["loss"]) == (0, pytest.approx(start["loss"], rel=1e-4))
    assert bivy.evaluate(run, valid) == start


@pytest.mark.parametrize("servers", [(), ("--strategy", "ps-sync", "--workers", 2)])
def test_a_fixed_length_keeps_the_best_weights_if_asked(bivy, servers):
    table, valid = write_csv(noise(200), bivy.folder / "t.csv"), write_csv(noise(100, seed=1), bivy.folder / "v.csv")
    job = (table, "--label", "y", "--lr", 0.02, "--steps", 100, "--keep-best", "--valid-every", 15, *SMALL)
    run = bivy.train(*job, "--valid", valid, *servers)
    losses = {line["step"]: line["valid"]["loss"] for line in run.lines("valid")}
    assert [line["step"] for line in run.lines("valid")] == [15, 30, 45, 60, 75, 90, 100]
    assert bivy.evaluate(run, valid)["loss"] == pytest.approx(min(losses.values()), rel=1e-4)
    assert min(losses.values()) < 0.95 * losses[100]
    bivy.refuses("train", *job, "--valid", 0, "--out", "other", saying=["--keep-best needs rows"])


def test_a_warm_start_refuses_one_class(bivy, monday):
    table = write_csv(slope(100).assign(y=False), bivy.folder / "t.csv")
    bivy.refuses("train", table, "--init-from", monday, "--out", "run", saying=['"false" in every row'])


def test_a_warm_start_refuses_a_column_in_another_unit(bivy, monday):
    rows = slope(100)
    table = write_csv(rows.assign(x=1000 * rows["x"]), bivy.folder / "t.csv")
    bivy.refuses("train", table, "--init-from", monday, "--out", "run", saying=['column "x"', "another unit"])


def test_a_warm_start_does_not_take_another_spelling_for_a_new_value(bivy, monday):
    rows = slope(300, seed=1).assign(kind=np.resize(["A", "B", "new"], 300))
    result = bivy("train", write_csv(rows, bivy.folder / "t.csv"), "--init-from", monday, "--steps", 1, "--out", "run")
    assert 'Column "kind" has 1 new value.' in result.stderr


def test_a_network_of_ones_own_refuses_new_ids_that_it_has_no_rows_for(tmp_path):
    graph = package.Graph()
    ids = graph.input("ids_in", ["batch", 1], "int64")
    graph.set_output("output", ops.sum(nn.embedding("table", ids, 5, 1), 1))
    rows = pd.DataFrame({"shop": ["a", "b", "c"] * 20, "y": [0.0, 1.0, 2.5] * 20})
    options = {"label": "y", "steps": 2, "verbose": False}
    first = package.train(rows, model=package.Model(graph), inputs={"ids_in": ["shop"]}, out=tmp_path / "a", **options)
    later = rows.replace("c", "d")
    with pytest.raises(package.InputError, match='1 new value in 20 rows, such as "d"'):
        package.train(later, init_from=first, out=tmp_path / "b", **options)
    allowed = package.train(
        later, init_from=first, columns={"shop": {"mismatch": "allow"}}, out=tmp_path / "c", **options
    )
    assert allowed.summary["steps"] == 2
