"""Each epoch uses every row exactly once.

With a rate of 0 and no dropout, a row has the same loss at every step, and `predict` tells us what it is. So the logged
losses show which rows were used.
"""

import numpy as np
import pandas as pd
import pytest

from program import SMALL
from tables import write_csv

FROZEN = ("--label", "y", "--lr", 0, "--set", "model.dropout=0", "--log-every", 1, "--epochs", 2, *SMALL)


def write_files(folder, sizes, padding=0):
    """A size of None is a file of no bytes. Gives the labels, which differ and are all far from their mean."""
    counts = [size or 0 for size in sizes]
    random = np.random.default_rng(0)
    rows = sum(counts)
    labels = random.permutation(np.linspace(1, 3, rows)) * np.resize([1, -1], rows)
    frame = pd.DataFrame({"x": random.normal(size=rows), "y": labels, "padding": "p" * padding})
    folder.mkdir()
    for index, (size, end) in enumerate(zip(sizes, np.cumsum(counts), strict=True)):
        path = folder / f"{index}.csv"
        path.touch() if size is None else write_csv(frame[end - size : end], path)
    return labels


def losses_of_rows(bivy, run, labels):
    errors = (pd.read_csv(bivy.predict(run, "data"))["prediction"].to_numpy() - labels) ** 2
    return errors / errors.mean() * bivy.evaluate(run, "data")["loss"]


def steps_of(run):
    steps = pd.DataFrame(run.lines("loss"))
    steps["batch"] = np.diff(steps["rows"], prepend=0)
    assert list(steps["epoch"].unique()) == [1, 2]
    return steps


@pytest.mark.parametrize(
    ("sizes", "padding", "workers", "batch"),
    [
        pytest.param([20_000, 3], 500, 3, 96, id="a huge file and a tiny one"),
        pytest.param([None, 300, 0, 41], 0, 2, 32, id="empty files"),
        pytest.param([101], 0, 4, 10, id="more workers than files"),
        pytest.param([2, 1], 0, 5, 2, id="more workers than rows"),
    ],
)
def test_an_epochs_losses_add_up_to_those_of_all_rows(bivy, sizes, padding, workers, batch):
    labels = write_files(bivy.folder / "data", sizes, padding)
    run = bivy.train("data", *FROZEN, "--workers", workers, "--batch", batch)
    of_rows = losses_of_rows(bivy, run, labels)
    # Far less than any one row's loss, and than the difference between two typical ones.
    tolerance = 1e-6 * of_rows.sum()
    assert tolerance < min(of_rows.min(), of_rows.std()) / 3

    for _, epoch in steps_of(run).groupby("epoch"):
        assert list(epoch["batch"]) == [min(batch, len(labels) - first) for first in range(0, len(labels), batch)]
        assert (epoch["loss"] * epoch["batch"]).sum() == pytest.approx(of_rows.sum(), abs=tolerance)
    assert run.summary()["rows"] == 2 * len(labels)


def test_batches_of_one_show_each_row_once_and_in_a_new_order(bivy):
    labels = write_files(bivy.folder / "data", [90, None, 1, 9])
    run = bivy.train("data", *FROZEN, "--workers", 3, "--batch", 1)
    of_rows = losses_of_rows(bivy, run, labels)
    first, second = (epoch["loss"].to_numpy() for _, epoch in steps_of(run).groupby("epoch"))
    np.testing.assert_allclose(np.sort(first), np.sort(of_rows), rtol=1e-5)
    np.testing.assert_allclose(np.sort(second), np.sort(of_rows), rtol=1e-5)
    assert np.isclose(first, second).mean() < 0.1
    assert np.isclose(first, of_rows).mean() < 0.1


def test_unshuffled_a_step_is_the_next_rows(bivy):
    labels = write_files(bivy.folder / "data", [25, 0, 8])
    run = bivy.train("data", *FROZEN, "--workers", 2, "--batch", 7, "--no-shuffle")
    of_rows = losses_of_rows(bivy, run, labels)
    expected = [of_rows[first : first + 7].mean() for first in range(0, len(labels), 7)]
    np.testing.assert_allclose(run.losses(), 2 * expected, rtol=1e-5)


def test_a_row_is_either_trained_on_or_held_out(bivy):
    labels = write_files(bivy.folder / "data", [150, 50])
    run = bivy.train("data", *FROZEN, "--workers", 2, "--batch", 16, "--valid", 0.25)
    epoch = steps_of(run).query("epoch == 1")
    valid = run.summary()["valid"]
    assert (epoch["batch"].sum(), valid["rows"]) == (150, 50)
    total = (epoch["loss"] * epoch["batch"]).sum() + valid["loss"] * valid["rows"]
    assert total == pytest.approx(losses_of_rows(bivy, run, labels).sum(), rel=1e-6)


def test_a_steps_loss_is_weighted_over_the_global_batch(bivy):
    weights = np.array([1, 2, 4, 8, 0, 0, 0, 0, 0, 0, 5, 100])
    frame = pd.DataFrame({"x": np.arange(12) / 7, "y": np.arange(12) ** 2 / 9, "w": weights})
    write_csv(frame.drop(columns="w"), bivy.folder / "data")
    job = (write_csv(frame, bivy.folder / "weighted.csv"), *FROZEN, "--weight", "w", "--no-shuffle")
    run = bivy.train(*job, "--workers", 3, "--batch", 4)
    of_rows = losses_of_rows(bivy, run, frame["y"].to_numpy())
    expected = [np.average(of_rows[:4], weights=weights[:4]), 0, np.average(of_rows[8:], weights=weights[8:])]
    np.testing.assert_allclose(run.losses(), 2 * expected, rtol=1e-5)
