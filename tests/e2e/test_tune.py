"""A tuning leaves one ordinary model, whatever happens to its workers."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

from tables import make_table, write_csv
from test_export import export, run_on

SMALL_SEARCH = ("--label", "sold", "--trials", 10, "--folds", 2, "--patience", 2, "--set", "model.hidden=16")


def tried(run):
    return [{**trial, "seconds": None} for trial in run.summary()["trials"]]


@pytest.fixture(scope="module")
def tuned(shared_bivy, sales):
    shared_bivy("tune", sales, *SMALL_SEARCH, "--workers", 1, "--threads", 1, "--out", "tuned")
    return shared_bivy.run_named("tuned")


def test_it_leaves_an_ordinary_model(bivy, tuned, sales):
    trials = tuned.summary()["trials"]
    assert len(trials) == 10
    assert "model.hidden" not in trials[0]["options"]
    assert sum(trial["share"] for trial in trials) == pytest.approx(1)
    assert 1 < sum(trial["all_folds"] is not None for trial in trials) < 6
    assert tuned.summary()["valid"]["rows"] == 1000
    assert 'id="trials"' in (tuned.path / "report.html").read_text()

    table = make_table(1000, seed=5)
    fresh = write_csv(table, bivy.folder / "fresh.csv")
    assert bivy.evaluate(tuned, fresh)["auc"] > 0.9
    scored = pd.read_csv(bivy.predict(tuned, fresh))
    np.testing.assert_allclose(
        run_on(export(bivy, tuned), table)["probabilities"][:, 1], scored.probability_yes, atol=1e-5
    )
    bivy("explain", tuned, fresh, "--out", "why.csv")
    log_odds = np.log(scored.probability_yes / scored.probability_no)
    np.testing.assert_allclose(pd.read_csv(bivy.folder / "why.csv").sum(axis=1), log_odds, atol=1e-3)
    assert bivy.evaluate(bivy.train(sales, "--init-from", tuned, "--epochs", 1), fresh)["auc"] > 0.9


def test_a_lost_worker_and_a_resume_change_nothing(bivy, tuned, sales):
    run = bivy.run_named("run")
    command = ("tune", sales, *SMALL_SEARCH, "--workers", 2, "--threads", 1, "--out", run)
    job = bivy.start(*command)
    job.wait_until((run.path / "checkpoints/trials/1-1.cbor").exists)
    os.kill(run.worker_pids()[0], signal.SIGKILL)
    job.wait_until((run.path / "checkpoints/trials/2-1.cbor").exists)
    job.process.send_signal(signal.SIGINT)
    assert "--resume" in job.finish(1)
    first = (run.path / "checkpoints/trials/1-1.cbor").stat().st_mtime_ns

    bivy.refuses("train", sales, "--label", "sold", "--out", run, "--resume", saying=["bivy tune"])
    bivy("train", run.path / "job.toml", "--resume")
    assert (run.path / "checkpoints/trials/1-1.cbor").stat().st_mtime_ns == first
    assert tried(run) == tried(tuned)
    assert run.weights() == tuned.weights()


def test_a_budget_too_small_for_one_trial_still_gives_a_model(bivy, sales):
    said = bivy("tune", sales, "--label", "sold", "--budget", "0.01s", "--out", "run").stdout
    assert said.splitlines()[-1].endswith("what the budget allowed.")
    assert bivy.evaluate("run", sales)["rows"] == 1000


def test_more_trials_of_a_trained_model_start_from_its_weights_too(bivy, sales):
    trained = bivy.train(sales, "--label", "sold", "--set", "model.hidden=16", out="trained")
    command = ("tune", sales, "--model", trained, "--steps", 1, "--valid", 0.2, "--metric", "auc", "--out", "run")
    bivy(*command, "--trials", 2)
    bivy(*command, "--trials", 5, "--resume")
    scores = [trial["first_fold"] for trial in bivy.run_named("run").summary()["trials"]]
    assert len(scores) == 5
    assert min(scores) > 0.85


def test_held_out_latest_rows_are_trained_on_in_the_end(bivy):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"day": np.arange(3000), "x": random.normal(size=3000), "shop": random.choice(["a", "b"], 3000)}
    )
    rows.loc[2800:, "shop"] = "new"
    rows["y"] = rows.x + 5 * (rows.shop == "new")
    rows.to_csv(bivy.folder / "days.csv", index=False)
    rows[2800:].to_csv(bivy.folder / "latest.csv", index=False)
    said = bivy("tune", "days.csv", "--label", "y", "--valid-time", "day", "--trials", 3, "--out", "run").stdout
    assert "trained again with the latest rows" in said
    assert bivy.run_named("run").summary()["valid"]["rmse"] > 3
    assert bivy.evaluate("run", "latest.csv")["rmse"] < 2
