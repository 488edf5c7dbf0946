"""Workers train one model, whatever their number, and a seed fixes it."""

import numpy as np
import pytest

from program import SMALL, scalars
from tables import FEATURES, make_table, write_csv


# At the default rate, the regression magnifies rounding past the tolerance after 20 steps, on some processors.
@pytest.mark.parametrize(
    ("label", "weighted", "rate", "compared"),
    [("sold", False, (), 30), ("grade", True, (), 30), ("price", True, (), 20), ("price", True, ("--lr", 0.002), 30)],
)
def test_the_first_losses_agree_on_any_workers_and_transport(bivy, label, weighted, rate, compared):
    # The batch divides neither among the workers nor into the rows, and the last of an epoch is a single row.
    frame = make_table(61 * 12 + 1)[[*FEATURES, label, *(["weight"] if weighted else [])]]
    job = (write_csv(frame, bivy.folder / "t.csv"), "--label", label, "--batch", 61, "--steps", 30, "--log-every", 1)
    job += ("--seed", 7, *rate, *(("--weight", "weight") if weighted else ()))
    alone = bivy.train(*job).losses()
    assert len(set(alone)) == 30

    for workers in (2, 3):
        for transport, used in [("auto", "shared memory"), ("tcp", "tcp")]:
            run = bivy.train(*job, "--workers", workers, "--transport", transport, out=f"{workers}-{transport}")
            np.testing.assert_allclose(run.losses()[:compared], alone[:compared], rtol=1e-3)
            assert {line["workers"] for line in run.lines("loss")} == {workers}
            assert f"transport: {used}" in (run.path / f"logs/worker-{workers - 1}.log").read_text().lower()


def test_validation_agrees_on_any_workers(bivy, small_job):
    job = (*small_job, "--steps", 30, "--valid", 0.2)
    alone, together = (bivy.train(*job, "--workers", n, out=str(n)).summary()["valid"] for n in (1, 3))
    assert alone["rows"] == 200
    assert scalars(together) == pytest.approx(scalars(alone), rel=1e-3)


@pytest.mark.parametrize(("workers", "threads"), [(1, 1), (1, 3), (2, 2), (3, 1)])
def test_two_runs_give_identical_weights(bivy, sales, workers, threads):
    job = (sales, "--label", "sold", "--steps", 40, "--batch", 256, "--workers", workers, "--threads", threads)
    assert bivy.train(*job, out="first").weights() == bivy.train(*job, out="second").weights()


def test_another_seed_gives_other_weights(bivy, small_job):
    first, second = (bivy.train(*small_job, "--steps", 5, "--seed", seed, out=str(seed)) for seed in (1, 2))
    assert first.weights() != second.weights()


def test_the_same_rows_in_other_files_give_the_same_losses(bivy):
    frame = make_table(600)[[*FEATURES, "sold"]]
    (bivy.folder / "parts").mkdir()
    write_csv(frame[:100], bivy.folder / "parts/a.csv.gz")
    frame[100:550].to_parquet(bivy.folder / "parts/b.parquet")
    write_csv(frame[550:][frame.columns[::-1]], bivy.folder / "parts/c.csv", sep=";")
    job = ("--label", "sold", "--steps", 30, "--log-every", 1, *SMALL)
    whole = bivy.train(write_csv(frame, bivy.folder / "whole.csv"), *job)
    parts = bivy.train("parts", *job, "--workers", 2, out="from-parts")
    np.testing.assert_allclose(parts.losses(), whole.losses(), rtol=1e-3)
