"""Generators and other iterables as data."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bivy
from counting import ROWS, write_job
from tables import FEATURES, make_table

SMALL = {"model": {"hidden": 16, "ensemble": 1}, "verbose": False}


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    write_job(folder)
    options = {"model": folder / "counting.bivy", "label": "y", "batch": 50, "optimizer": "sgd", "lr": 0.02}
    return options | {"set": {"groups.visits.lr": 1, "stream.rows": 700}, "log_every": 1, "verbose": False}


def batches(size=130, sign=1):
    """It fills the same array again and again, as some readers do."""
    ids = np.empty(size, "int64")
    for first in range(0, ROWS, size):
        ids[:] = np.arange(first, first + size)
        own = ids[: ROWS - first]
        yield {"id": own, "x": sign * own / ROWS, "y": np.sin(own / ROWS)}


def losses(run):
    return [line["loss"] for line in run.metrics if "loss" in line]


@pytest.fixture(scope="module")
def whole(counting, tmp_path_factory):
    return bivy.train(batches(), out=tmp_path_factory.mktemp("whole"), **counting)


def test_each_row_is_used_once_however_the_rows_come_and_whoever_takes_them(counting, whole, tmp_path):
    rows = (dict(zip(batch, row, strict=True)) for batch in batches() for row in zip(*batch.values(), strict=True))
    run = bivy.train(rows, out=tmp_path, workers=3, **counting)
    for each in (whole, run):
        assert each.summary["rows"] == ROWS
        np.testing.assert_allclose(each.weights()["visits"], 1, rtol=1e-4)
    assert losses(run) == pytest.approx(losses(whole), rel=1e-3)


@pytest.mark.parametrize("strategy", ["allreduce", "ps-sync", "ps-async", "average"])
def test_every_strategy_takes_a_stream(tmp_path, strategy):
    table = make_table(3000)[[*FEATURES, "sold"]]
    servers = 0 if strategy == "average" else 1
    options = {
        "workers": 2,
        "servers": servers,
        "strategy": strategy,
        "stream": {"rows": 1000},
        "batch": 20,
        "lr": 0.01,
    }
    run = bivy.train((table[i::6] for i in range(6)), label="sold", valid=table, out=tmp_path, **options, **SMALL)
    assert (run.summary["rows"], run.summary["steps"]) == (3000, 150)
    assert [line["step"] for line in run.metrics if "valid" in line] == [50, 100, 150]
    assert run.summary["valid"]["auc"] > 0.85


def test_resuming_replays_and_skips_or_is_refused(counting, whole, tmp_path):
    def failing():
        yield from itertools.islice(batches(), 18)
        raise KeyError("the source broke")

    with pytest.raises(KeyError, match="the source broke"):
        bivy.train(failing(), out=tmp_path, **counting)
    for other in (batches(sign=-1), itertools.islice(batches(), 2)):
        with pytest.raises(bivy.InputError, match="does not give the rows that it gave before"):
            bivy.train(other, out=tmp_path, resume=True, **counting)
    for _ in range(2):
        run = bivy.train(batches(77), out=tmp_path, resume=True, **counting)
        assert losses(run) == losses(whole)


def test_an_endless_generator_is_read_no_further_than_needed(tmp_path):
    made = itertools.count()
    frames = (make_table(100, seed)[[*FEATURES, "sold"]] for seed in made)
    run = bivy.train(frames, label="sold", steps=25, batch=100, stream={"rows": 1000}, out=tmp_path, **SMALL)
    assert (run.summary["steps"], next(made)) == (25, 25)
    again = (make_table(100, seed)[[*FEATURES, "sold"]] for seed in itertools.count())
    assert bivy.train(again, label="sold", resume=True, out=tmp_path, **SMALL).summary["steps"] == 25


def test_several_epochs_prediction_and_pairs_from_a_data_loader(tmp_path):
    import torch

    x = torch.randn(200, 3)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x.sum(1)), batch_size=32)
    run = bivy.train(loader, valid=loader, column_names=["x", "y"], label="y", epochs=3, out=tmp_path, **SMALL)
    assert run.summary["rows"] == 600
    scored = run.predict(({"x": part} for part in x.split(64)), verbose=False)
    pd.testing.assert_frame_equal(scored, run.predict({"x": x}, verbose=False))


class Readings:
    """Gives `make(n)` on its reading number n."""

    def __init__(self, make):
        self.make, self.count = make, 0

    def __iter__(self):
        self.count += 1
        return iter([self.make(self.count - 1)])


def first_ids(count, start=0):
    ids = np.arange(start, start + count)
    return {"id": ids, "x": ids / ROWS, "y": np.sin(ids / ROWS)}


def test_each_epoch_has_the_rows_of_its_own_reading_however_many(counting, tmp_path):
    readings = Readings(lambda n: first_ids([100, 150, 50][n], 200 * n))
    run = bivy.train(readings, epochs=3, workers=2, out=tmp_path, **counting)
    expected = np.zeros(ROWS)
    expected[:100] = expected[200:350] = expected[400:450] = 1
    np.testing.assert_allclose(run.weights()["visits"].ravel(), expected, rtol=1e-4)
    assert (readings.count, run.summary["rows"]) == (3, 300)
    assert [line["epoch"] for line in run.metrics] == [1, 1, 2, 2, 2, 3]


def test_equal_readings_train_as_a_table_does_and_resume(counting, tmp_path):
    options = counting | {"valid": first_ids(40, 500), "schedule": "cosine", "epochs": 3}
    table = bivy.train(first_ids(120), out=tmp_path / "table", **options)

    def failing(n):
        return first_ids(120) if n < 2 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        bivy.train(Readings(failing), out=tmp_path / "run", **options)
    for _ in range(2):
        run = bivy.train(Readings(lambda n: first_ids(120)), out=tmp_path / "run", resume=True, **options)
        assert [line | {"time": 0} for line in run.metrics] == [line | {"time": 0} for line in table.metrics]


def test_an_epoch_of_a_retrain_is_not_a_finished_model(counting, tmp_path):
    before = bivy.train(first_ids(50), epochs=1, out=tmp_path, **counting).weights()
    readings = Readings(lambda n: first_ids(120) if n < 2 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bivy.train(readings, epochs=3, overwrite=True, out=tmp_path, **counting)
    np.testing.assert_equal(bivy.load(tmp_path).weights(), before)
    run = bivy.train(Readings(lambda n: first_ids(120)), epochs=3, resume=True, out=tmp_path, **counting)
    assert np.count_nonzero(run.weights()["visits"]) == 120


def test_other_readings_resume_within_an_epoch_and_a_run_on_a_table_goes_on_with_them(counting, tmp_path):
    bivy.train(iter([first_ids(100)]), epochs=2, steps=3, out=tmp_path, **counting)
    bivy.train(Readings(lambda n: first_ids(100, 100 * n)), epochs=3, steps=5, resume=True, out=tmp_path, **counting)
    run = bivy.train(Readings(lambda n: first_ids(100, 300)), epochs=3, resume=True, out=tmp_path, **counting)
    visits = run.weights()["visits"].ravel()[:400].reshape(4, 100).sum(1)
    np.testing.assert_allclose(visits, [200, 50, 0, 50], rtol=1e-4)


def test_readings_stop_early_and_keep_the_best(counting, tmp_path):
    rows = first_ids(50)
    valid = rows | {"x": rows["x"] + 1e-4}
    readings = Readings(lambda n: rows if n < 2 else rows | {"y": rows["y"] + 50})
    run = bivy.train(readings, valid=valid, patience=2, out=tmp_path, **counting)
    scores = [line["valid"]["loss"] for line in run.metrics if "valid" in line]
    assert np.argmin(scores) == 1
    assert len(scores) == 4
    assert run.summary["valid"]["loss"] == pytest.approx(scores[1])


def test_a_share_is_held_out_only_of_rows_that_stay_the_same(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 2))
    options = {"label": "y", "epochs": 2, "valid": 0.2, "out": tmp_path, **SMALL}
    with pytest.raises(bivy.InputError, match="no share of them can be held out"):
        bivy.train(Readings(lambda n: {"x": np.roll(x, n, 1), "y": x.sum(1)}), **options)
    run = bivy.train(Readings(lambda n: {"x": np.roll(x, n, 0), "y": np.roll(x.sum(1), n)}), **options)
    assert run.summary["rows"] == 160


def test_steps_go_on_into_further_readings_and_a_spent_iterable_keeps_its_rows(counting, tmp_path):
    run = bivy.train(Readings(lambda n: first_ids(100, 100 * n)), steps=5, out=tmp_path / "a", **counting)
    assert np.count_nonzero(run.weights()["visits"]) == 250

    class Once:
        items = iter([first_ids(100)])

        def __iter__(self):
            return self.items

    assert bivy.train(Once(), epochs=3, out=tmp_path / "b", **counting).summary["rows"] == 300


def test_a_column_may_be_empty_for_long(tmp_path):
    rows = ({"x": i, "rare": i / 2 if i < 100 else None, "y": i % 2} for i in range(1500))
    run = bivy.train(rows, label="y", stream={"rows": 600}, batch=50, out=tmp_path, **SMALL)
    assert run.summary["rows"] == 1500


def test_mistakes_name_their_place_in_the_stream(tmp_path):
    rows = [{"x": float(i), "y": "ab"[i % 2]} for i in range(300)]
    rows[250]["y"] = "c"
    options = {"label": "y", "stream": {"rows": 100}, "batch": 10, "overwrite": True, "out": tmp_path / "run", **SMALL}
    with pytest.raises(bivy.InputError, match=r"the data, row 250 \(counting from 0\)"):
        bivy.train(iter(rows), **options)
    assert bivy.train(iter(rows), bad_rows=tmp_path / "bad.txt", **options).summary["rows"] == 299
    assert "row 250" in (tmp_path / "bad.txt.20").read_text()
    with pytest.raises(bivy.InputError, match="in place of a share"):
        bivy.train(iter(rows), valid=0.1, **options)
    with pytest.raises(bivy.InputError, match="column_names"):
        bivy.train(iter([(1, 2)]), **options)


def test_the_first_stretch_does_not_bound_what_a_stream_learns(tmp_path):
    def stretches():
        for number in range(30):
            x = np.random.default_rng(number).normal(size=512)
            yield pd.DataFrame({"x": x, "y": np.abs(x) if number == 0 else x})

    run = bivy.train(stretches(), label="y", batch=32, set={"stream.rows": 512}, out=tmp_path, verbose=False)
    assert run.predict(pd.DataFrame({"x": [-1.5]})).prediction[0] < -1
