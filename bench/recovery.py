"""Seconds from the loss of one of three workers to the end of the next new step: beside torchrun."""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import bivy_runs
from harness import BENCH, BUILD, PEERS_BEST, print_row, ratios, with_spread
from workloads import WORKLOADS

PATIENCE_SECONDS = 180


def steps_in(folder: Path) -> list[dict[str, float]]:
    path = folder / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"A job took no step for {PATIENCE_SECONDS} s.")
        time.sleep(0.1)


def seconds_lost(command: Sequence[object], folder: Path, victim_of: Callable[[], int], number: int) -> float:
    quiet = subprocess.DEVNULL
    environment = os.environ | PEERS_BEST | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet, env=environment) as job:
        try:
            wait_until(lambda: len(steps_in(folder)) > 30)
            victim = victim_of()
            os.kill(victim, number)
            lost = time.time()

            def new_steps() -> list[float]:
                # The step in hand may still end, and is not one of them.
                steps = steps_in(folder)
                reached = max(step["step"] for step in steps if step["time"] < lost) + 1
                return [step["time"] for step in steps if step["step"] > reached]

            wait_until(new_steps)
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            return new_steps()[0] - lost
        finally:
            job.terminate()


def with_bivy(options: Sequence[object], number: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        command = [BUILD / "bin/bivy", "train", *options, "--steps", 10**9, "--workers", 3, "--threads", 1]
        command += ["--log-every", 1, "--out", out]
        return seconds_lost(command, out, lambda: json.loads((out / "members.json").read_text())[1]["pid"], number)


def with_torchrun(number: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command: list[object] = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=3",
            "--max-restarts=3",
        ]
        command += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--local-addr=127.0.0.1"]
        command += [BENCH / "torchrun_peer.py", out]
        return seconds_lost(command, out, lambda: int((out / "pid-1").read_text()), number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options = bivy_runs.prepare(WORKLOADS["mlp"], Path(scratch) / "mlp")
        print_row("Seconds to the next step", "Bivy", "torchrun", "torchrun / Bivy", heading=True)
        for number in (signal.SIGKILL, signal.SIGSTOP):
            rounds = [(with_bivy(options, number), with_torchrun(number)) for _ in range(args.rounds)]
            ours, theirs = zip(*rounds, strict=True)
            print_row(f"After {number.name}", *map(with_spread, (ours, theirs, ratios(theirs, ours))))


if __name__ == "__main__":
    main()
