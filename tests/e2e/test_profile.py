"""--profile says where the time goes, and changes nothing else."""

import json
import re
import signal

import pytest


def events_in(run):
    return json.loads((run.path / "trace.json").read_text())["traceEvents"]


def test_the_table_and_the_trace(bivy, small_job):
    job = (*small_job, "--steps", 30, "--workers", 2, "--threads", 2)
    printed = bivy("train", *job, "--profile", "--out", "profiled").stdout
    run = bivy.run_named("profiled")
    assert run.weights() == bivy.train(*job).weights()

    assert printed.split()[:7] == ["layer", "op", "ms/step", "share", "GFLOP/s", "GB/s", "threads"]
    assert re.search(r"^optimizer .* \d+\.\d+%", printed, re.MULTILINE)
    split = re.search(
        r"Over 29 steps: compute (.+)%, network (.+)%, input (.+)%, other (.+)%\. Parallelism: (.+) of 2", printed
    )
    *shares, parallelism = map(float, split.groups())
    assert sum(shares) == pytest.approx(100, abs=0.3)
    assert min(shares[:2]) > 0
    assert 0 < parallelism <= 2

    events = events_in(run)
    lanes = {(event["pid"], event["args"]["name"]) for event in events if event["name"] == "thread_name"}
    assert lanes >= {(worker, f"thread {thread}") for worker in (0, 1) for thread in (0, 1)}
    for worker in (0, 1):
        own = [event for event in events if event["ph"] == "X" and event["pid"] == worker]
        assert {event["cat"] for event in own} >= {"compute", "network", "input"}
        assert sum(event["cat"] == "input" for event in own) == 20
        assert any("matmul" in event["name"] and event["dur"] > 0 for event in own)


def test_a_single_step_is_profiled_and_a_later_run_drops_its_trace(bivy, small_job):
    assert "Over 1 step:" in bivy("train", *small_job, "--steps", 1, "--profile", "--out", "run").stdout
    run = bivy.run_named("run")
    assert any(event["name"] == "compile" for event in events_in(run))
    bivy.train(*small_job, "--steps", 1, "--overwrite")
    assert not (run.path / "trace.json").exists()


def test_a_stopped_run_has_every_workers_lanes(bivy, small_job):
    run = bivy.run_named("run")
    options = ("--steps", 10**9, "--workers", 2, "--checkpoint-every", 50, "--profile")
    job = bivy.start("train", *small_job, *options, "--out", run)
    job.wait_for_checkpoint(run)
    job.process.send_signal(signal.SIGINT)
    assert "Parallelism" in job.finish(1)
    assert {event["pid"] for event in events_in(run)} == {0, 1}
