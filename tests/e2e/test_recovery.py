"""Losing workers, storage and the coordinator."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import counting
from installed import PRIVATE_MOUNTS
from program import is_running, wait_until

ENDLESS = ("--steps", 10**9, "--checkpoint-every", 20)
MANUAL = ("--on", "manual", "--listen", "127.0.0.1:0")


def last_line(run):
    with (run.path / "metrics.jsonl").open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2000))
        lines = file.read().split(b"\n")
    return json.loads(lines[-2]) if len(lines) > 2 else {"step": 0, "workers": 0}


def wait_for_group(command, run, size, without=()):
    """Until that many workers, none of them among `without`, have taken a step. Gives their process ids."""

    def members():
        pids = run.worker_pids() if (run.path / "metrics.jsonl").exists() else []
        return pids if len(pids) == size and not set(pids) & set(without) else None

    pids = command.wait_until(members)
    reached = last_line(run)["step"]
    command.wait_until(lambda: last_line(run)["step"] > reached and last_line(run)["workers"] == size)
    return pids


def stop(command, run):
    command.process.terminate()
    output = command.finish(1)
    assert run.summary()["status"] == "stopped"
    return output


def start_by_hand(bivy, command, count):
    address = command.wait_until(lambda: re.search(r"--join (\S+)", command.output()))[1]
    return [bivy.start("worker", "--join", address, BIVY_TOKEN="secret") for _ in range(count)]


@pytest.mark.parametrize(
    ("rank", "options"),
    [
        (0, ()),
        (2, ("--accumulate", 3, "--valid", 0.2, "--set", "model.dropout=0")),
        (1, ("--transport", "tcp")),
    ],
    ids=["the first", "between the parts of a step", "over TCP"],
)
def test_a_killed_worker_is_replaced_and_no_step_is_lost(bivy, small_job, rank, options):
    job = (*small_job, *options, "--log-every", 1, "--lr", 1e-4, "--optimizer", "sgd")
    run = bivy.run_named("run")
    command = bivy.start("train", *job, "--workers", 3, "--steps", 10**9, "--out", run)
    victim = wait_for_group(command, run, 3)[rank]
    os.kill(victim, signal.SIGKILL)
    wait_for_group(command, run, 3, without=[victim])
    output = stop(command, run)
    assert f"Lost worker {rank} (process {victim}" in output
    assert "goes back" not in output
    undisturbed = bivy.train(*job, "--steps", run.summary()["steps"], out="undisturbed")
    np.testing.assert_allclose(run.losses(), undisturbed.losses(), rtol=1e-3)


def test_a_frozen_worker_is_left_behind_and_does_no_harm_when_it_wakes(bivy, small_job):
    run = bivy.run_named("run")
    command = bivy.start("train", *small_job, *ENDLESS, "--log-every", 1, "--workers", 2, "--out", run)
    victim = wait_for_group(command, run, 2)[0]
    os.kill(victim, signal.SIGSTOP)
    wait_for_group(command, run, 2, without=[victim])
    os.kill(victim, signal.SIGCONT)
    wait_until(lambda: not is_running(victim))
    assert "no heartbeat" in stop(command, run)
    steps = run.summary()["steps"]
    assert [line["step"] for line in run.lines("loss")] == list(range(1, steps + 1))
    assert "damaged" not in bivy("train", *small_job, "--steps", steps + 1, "--resume", "--out", run).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "told to end"])
def test_the_only_worker_saves_its_state_if_it_can(bivy, small_job, number):
    job = (*small_job, "--threads", 1, "--checkpoint-every", "1h")
    run = bivy.run_named("run")
    command = bivy.start("train", *job, "--steps", 10**9, "--out", run)
    (victim,) = wait_for_group(command, run, 1)
    os.kill(victim, number)
    command.wait_until(lambda: "goes back" in command.output())
    wait_for_group(command, run, 1, without=[victim])
    assert ("goes back to step 0." in stop(command, run)) == (number == signal.SIGKILL)
    assert run.weights() == bivy.train(*job, "--steps", run.summary()["steps"], out="undisturbed").weights()


def test_below_the_minimum_the_job_checkpoints_waits_and_fails(bivy, small_job):
    run = bivy.run_named("run")
    options = ("--steps", 10**9, "--workers", 2, "--min-workers", 2, "--wait", "3s", "--out", run)
    command = bivy.start("train", *small_job, *MANUAL, *options, BIVY_TOKEN="secret")
    workers = start_by_hand(bivy, command, 2)
    wait_for_group(command, run, 2)
    workers[0].process.kill()
    assert "has 1 worker and needs 2, and no more came" in command.finish(1)
    workers[1].finish(0)
    assert run.checkpoints() == [run.summary()["steps"]]


def test_a_job_that_one_worker_fails_keeps_the_steps_that_it_took(bivy, tmp_path):
    run = bivy.run_named("run")
    job = counting.write_job(tmp_path)
    # Only the second worker is given the last row of a batch, and this one names a count that is not there.
    last = tmp_path / "rows/0900.parquet"
    rows = pd.read_parquet(last)
    rows.loc[99, "id"] = counting.ROWS
    rows.to_parquet(last)
    failed = bivy("train", *job, "--no-shuffle", "--workers", 2, "--epochs", 1, "--out", run, status=2)
    assert str(counting.ROWS) in failed.stderr.splitlines()[-1]
    assert run.checkpoints() == [19]
    assert not (run.path / "model").exists()


def test_workers_that_keep_dying_end_the_job(bivy, small_job):
    run = bivy.run_named("run")
    job = (*small_job, "--set", "model.hidden=2000,2000", "--batch", 1000, "--threads", 1)
    command = bivy.start("train", *job, *ENDLESS, "--out", run)
    command.wait_until(lambda: "Training on" in command.output())  # before that, a piece that is read is progress
    while command.process.poll() is None:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid in run.worker_pids():
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
    assert re.search("no progress through 12 setbacks.*killed by signal 9", command.finish(1))


def test_a_lasting_straggler_is_named(bivy, small_job):
    run = bivy.run_named("run")
    job = (*small_job, "--set", "model.hidden=512,512", "--batch", 900, "--threads", 1, "--steps", 10**9)
    command = bivy.start("train", *job, "--log-every", 1, "--workers", 2, "--out", run)
    slow = wait_for_group(command, run, 2)[1]

    def hold_back():
        os.kill(slow, signal.SIGSTOP)
        time.sleep(0.05)
        os.kill(slow, signal.SIGCONT)
        return "straggler" in command.output()

    command.wait_until(hold_back)
    output = stop(command, run)
    assert f"The straggler is worker 1 (process {slow}" in output
    assert "Lost" not in output


def test_a_coordinator_killed_at_any_moment_leaves_a_run_that_resumes(bivy, small_job):
    job = (*small_job, "--steps", 1500, "--workers", 2, "--threads", 1, "--log-every", 1)
    dice = random.Random(0)
    for _ in range(8):
        command = bivy.start("train", *job, "--checkpoint-every", 3, "--resume", "--out", "run")
        time.sleep(dice.uniform(0, 0.7))
        command.process.kill()
        assert command.process.wait() in (0, -signal.SIGKILL), command.output()
    run, undisturbed = bivy.train(*job, "--resume"), bivy.train(*job, out="undisturbed")
    assert (run.weights(), run.history()) == (undisturbed.weights(), undisturbed.history())


def test_a_full_disk_leaves_a_run_that_resumes(bivy, small_job):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this machine allows no mount namespace for a small disk")
    job = (*small_job, "--steps", 10**9, "--checkpoint-every", 5, "--log-every", 1, "--threads", 1)
    script = """mkdir disk && mount -t tmpfs -o size=20m none disk
        "$@" --out disk/run &
        until ls disk/run/checkpoints/*/manifest.json; do sleep 0.05; done
        while kill -0 $!; do cat /dev/zero >>disk/ballast; done 2>/dev/null
        wait $!; status=$?
        cp -r disk/run run; exit $status"""
    command = bivy.start_command([*PRIVATE_MOUNTS, "sh", "-c", script, "sh", *map(str, [bivy.program, "train", *job])])
    assert "No space left on device" in command.finish(1)
    length = ("--steps", max(bivy.run_named("run").checkpoints()) + 10)
    run, undisturbed = bivy.train(*job, *length, "--resume"), bivy.train(*job, *length, out="undisturbed")
    assert (run.weights(), run.history()) == (undisturbed.weights(), undisturbed.history())


def status_field(pid, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


@pytest.mark.slow
def test_a_waiting_worker_uses_no_cpu(bivy, small_job):
    run = bivy.run_named("run")
    command = bivy.start("train", *small_job, *ENDLESS, "--workers", 2, "--out", run)
    waiting, frozen = wait_for_group(command, run, 2)
    os.kill(frozen, signal.SIGSTOP)
    time.sleep(1)
    before = cpu_seconds(waiting)
    time.sleep(5)
    print(f"{cpu_seconds(waiting) - before:.4f} s of CPU in 5 s")
    assert cpu_seconds(waiting) - before < 0.05


@pytest.mark.slow
def test_64_workers_train_one_model(bivy, small_job):
    job = (*small_job, "--steps", 20, "--batch", 200, "--log-every", 1)
    run = bivy.train(*job, "--workers", 64, out="many")
    assert {line["workers"] for line in run.lines("loss")} == {64}
    np.testing.assert_allclose(run.losses(), bivy.train(*job).losses(), rtol=1e-3)


@pytest.mark.slow
def test_memory_is_flat_over_100_regroups(bivy, small_job):
    run = bivy.run_named("run")
    # By hand, since the launcher gives up on a worker that keeps dying young.
    options = ("--steps", 10**9, "--log-every", 100, "--workers", 3, "--out", run)
    command = bivy.start("train", *small_job, *MANUAL, *options, BIVY_TOKEN="secret")
    start_by_hand(bivy, command, 3)
    pids = wait_for_group(command, run, 3)
    sizes = []
    for _ in range(60):  # each loss makes two
        os.kill(pids[2], signal.SIGKILL)
        wait_for_group(command, run, 2)
        start_by_hand(bivy, command, 1)
        pids = wait_for_group(command, run, 3, without=[pids[2]])
        watched = (command.process.pid, pids[0])
        sizes.append([status_field(pid, name) for name in ("VmRSS", "Threads", "FDSize") for pid in watched])
    early, late = np.median(sizes[5:15], axis=0), np.median(sizes[-10:], axis=0)
    print(f"{stop(command, run).count('Going on')} regroups. kB, threads and descriptors: {early}, then {late}")
    assert (late <= early * 1.1 + 2).all()
