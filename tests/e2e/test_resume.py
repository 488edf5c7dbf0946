"""A run that is killed, stopped or finished goes on exactly as if it had never paused."""

import shutil
import signal

import numpy as np
import pytest

from program import is_running, wait_until

ENDLESS = ("--steps", 10**9)


def kill_after_checkpoint(bivy, run, job, step):
    command = bivy.start("train", *job, "--out", run, "--resume")
    command.wait_for_checkpoint(run, step)
    workers = run.worker_pids()
    command.process.kill()
    command.finish(-signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, workers)))
    assert not (run.path / "summary.json").exists()


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "length",
    [("--steps", 6000, "--schedule", "cosine", "--valid", 0.2), ("--patience", 300, "--lr", 0.01)],
    ids=["fixed length", "stopping early"],
)
def test_a_killed_run_resumes_to_identical_weights(bivy, small_job, length, workers):
    job = (*small_job, *length, "--workers", workers, "--threads", 1)
    unbroken = bivy.train(*job, out="unbroken")
    best = min(unbroken.lines("valid"), key=lambda line: line["valid"]["loss"])["step"]
    assert best < unbroken.summary()["steps"] / 2

    run = bivy.run_named("run")
    # The second time, the best weights are only in the checkpoint.
    kill_after_checkpoint(bivy, run, (*job, "--checkpoint-every", 7), 1)
    kill_after_checkpoint(bivy, run, (*job, "--checkpoint-every", 7), max(best, *run.checkpoints()) + 1)
    assert "Resuming after step" in bivy("train", *job, "--out", run, "--resume").stderr
    assert run.weights() == unbroken.weights()
    assert run.history() == unbroken.history()
    assert run.summary() | {"seconds": 0} == unbroken.summary() | {"seconds": 0}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("whole_group", [False, True], ids=["coordinator", "whole group"])
def test_a_signal_saves_a_checkpoint_and_a_model(bivy, small_job, sales, number, whole_group):
    job = (*small_job, "--workers", 2, "--threads", 1)
    run = bivy.run_named("run")
    command = bivy.start("train", *job, *ENDLESS, "--out", run)
    metrics = run.path / "metrics.jsonl"
    command.wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") >= 3)
    workers = run.worker_pids()
    command.signal_group(number) if whole_group else command.process.send_signal(number)

    assert "--resume" in command.finish(1)
    assert not any(map(is_running, workers))
    assert run.summary()["status"] == "stopped"
    assert run.checkpoints() == [run.summary()["steps"]]
    assert bivy.evaluate(run, sales)["rows"] == 1000

    length = ("--steps", run.summary()["steps"] + 25)
    assert bivy.train(*job, *length, "--resume").weights() == bivy.train(*job, *length, out="unbroken").weights()
    assert run.summary()["status"] == "done"


def test_a_finished_run_can_be_made_longer(bivy, small_job):
    unbroken = bivy.train(*small_job, "--epochs", 3, "--log-every", 1, out="unbroken")
    bivy.train(*small_job, "--steps", 27, "--log-every", 1)
    run = bivy.train(*small_job, "--epochs", 3, "--log-every", 1, "--resume")
    assert run.weights() == unbroken.weights()
    assert run.history() == unbroken.history()
    bivy.refuses("train", *small_job, "--epochs", 2, "--out", run, "--resume", saying=["60 steps", "--epochs"])
    assert run.weights() == unbroken.weights()


@pytest.mark.parametrize("length", [(), ("--steps", 30, "--valid", 0.1)], ids=["stopping early", "fixed length"])
def test_resuming_a_finished_run_changes_nothing(bivy, small_job, length):
    run = bivy.train(*small_job, *length)
    before = run.weights(), run.history(), run.summary()["valid"]
    bivy("train", run.path / "job.toml", "--resume")
    assert (run.weights(), run.history(), run.summary()["valid"]) == before


def test_a_run_resumes_on_other_workers(bivy, small_job):
    job = (*small_job, "--log-every", 1)
    unbroken = bivy.train(*job, "--steps", 45, out="unbroken")
    for steps, workers in [(15, 2), (30, 3), (45, 1)]:
        run = bivy.train(*job, "--steps", steps, "--workers", workers, "--resume")
    np.testing.assert_allclose(run.losses(), unbroken.losses(), rtol=1e-3)
    assert [line["workers"] for line in run.lines("loss")] == [2] * 15 + [3] * 15 + [1] * 15


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (("--lr", 0.5), ["lr was", "0.5", "--overwrite"]),
        (("--seed", 1), ["seed was 0 and is now 1"]),
        (("--label", "colour"), ["label", "colour"]),
        (("--set", "columns.count.kind=category"), ["count", "category"]),
        (("--patience", 3), ["--patience", "Leave it out"]),
    ],
)
def test_changed_options_are_refused(bivy, small_job, change, saying):
    run = bivy.train(*small_job, "--steps", 5)
    before = run.job(), run.summary(), run.weights()
    bivy.refuses("train", *small_job, *change, "--out", run, "--resume", saying=saying)
    assert (run.job(), run.summary(), run.weights()) == before


@pytest.mark.parametrize("changed", ["train.csv", "valid.csv"])
def test_data_may_move_but_not_change(bivy, small_job, changed):
    sales, *options = small_job
    run = bivy.train(sales, *options, "--valid", sales, "--steps", 5)
    for name in ("train.csv", "valid.csv"):
        shutil.copy(sales, bivy.folder / name)
    job = ("train.csv", *options, "--valid", "valid.csv", "--resume")
    assert bivy.train(*job, "--steps", 10).summary()["steps"] == 10

    (bivy.folder / changed).write_text(sales.read_text().replace("red", "tan", 1))
    bivy.refuses("train", *job, "--steps", 15, "--out", run, saying=[changed, "has changed", "--overwrite"])


def test_a_damaged_checkpoint_is_passed_over(bivy, small_job):
    job = (*small_job, "--steps", 30, "--checkpoint-every", 10, "--workers", 2)
    run = bivy.train(*job)
    weights = run.weights()
    shard = run.path / "checkpoints/step-30/shard-00000.safetensors"
    shard.write_bytes(shard.read_bytes()[:-4] + b"oops")
    assert "Going back to step 20" in bivy("train", *job, "--out", run, "--resume").stderr
    assert run.weights() == weights
    assert run.checkpoints() == [10, 20, 30]
