"""Starting workers by hand, and ending them."""

import os
import re
import secrets
import signal

from program import is_running, wait_until

MANUAL = ("--on", "manual", "--listen", "127.0.0.1:0", "--workers", 2)
ENDLESS = ("--steps", 10**9, "--checkpoint-every", 20)


def printed_command(coordinator):
    return coordinator.wait_until(lambda: re.search(r"^ +(.* worker --join (\S+))\n", coordinator.output(), re.M))


def test_the_printed_command_starts_workers_that_train_the_same_model(bivy, small_job):
    job = (*small_job, "--steps", 30, "--threads", 1)
    run = bivy.run_named("manual")
    coordinator = bivy.start("train", *job, *MANUAL, "--out", run, TMPDIR=str(bivy.folder))
    command = printed_command(coordinator)[1]
    for worker in [bivy.start_command(["sh", "-c", f"cd / && {command}"]) for _ in range(2)]:
        worker.finish(0)
    coordinator.finish(0)
    assert run.weights() == bivy.train(*job, "--workers", 2).weights()
    assert list(bivy.folder.glob("bivy-token-*")) == []


def test_a_worker_without_the_secret_is_turned_away_and_the_job_goes_on(bivy, small_job):
    secret = secrets.token_hex(32)
    coordinator = bivy.start("train", *small_job, "--steps", 5, *MANUAL, "--out", "run", BIVY_TOKEN=secret)
    join = ("worker", "--join", printed_command(coordinator)[2])
    bivy.refuses(*join, saying=["BIVY_TOKEN"])
    bivy.refuses(*join, saying=["secret"], BIVY_TOKEN="another job's")
    for worker in [bivy.start(*join, BIVY_TOKEN=secret) for _ in range(2)]:
        worker.finish(0)
    coordinator.finish(0)
    assert [path for path in bivy.folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()] == []


def test_workers_started_by_hand_exit_when_the_coordinator_is_killed(bivy, small_job):
    secret = secrets.token_hex(32)
    coordinator = bivy.start("train", *small_job, *ENDLESS, *MANUAL, "--out", "run", BIVY_TOKEN=secret)
    workers = [bivy.start("worker", "--join", printed_command(coordinator)[2], BIVY_TOKEN=secret) for _ in range(2)]
    coordinator.wait_for_checkpoint(bivy.run_named("run"))
    coordinator.process.kill()
    assert any("coordinator" in output for output in [worker.finish(1) for worker in workers])


def test_ctrl_c_ends_the_wait_for_workers(bivy, small_job):
    coordinator = bivy.start("train", *small_job, *MANUAL, "--out", "run", TMPDIR=str(bivy.folder))
    printed_command(coordinator)
    coordinator.process.send_signal(signal.SIGINT)
    assert "stopped before there was anything to keep" in coordinator.finish(1)
    assert [path.name for path in bivy.folder.iterdir()] == [coordinator.log.name]


def test_a_second_ctrl_c_ends_a_job_that_cannot_stop(bivy, small_job):
    run = bivy.run_named("run")
    coordinator = bivy.start("train", *small_job, *ENDLESS, "--out", run)
    coordinator.wait_for_checkpoint(run)
    (worker,) = run.worker_pids()
    os.kill(worker, signal.SIGSTOP)
    wait_until(lambda: coordinator.process.send_signal(signal.SIGINT) or coordinator.process.poll() is not None)
    coordinator.finish(-signal.SIGINT)
    wait_until(lambda: not is_running(worker))
