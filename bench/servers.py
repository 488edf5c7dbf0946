"""Parameter servers: the strategies with one slow worker, and the memory that a large table takes."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import bivy
import bivy_runs
from harness import BUILD, kilobytes, print_row, ratios, take_turns, with_spread
from recovery import steps_in, wait_until
from workloads import WORKLOADS

STRATEGIES = {
    "`ps-sync`": ["--strategy", "ps-sync"],
    "`ps-sync` with one backup": ["--strategy", "ps-sync", "--set", "strategy.backups=1"],
    "`ps-async`": ["--strategy", "ps-async"],
}
WIDTH = 64


@contextlib.contextmanager
def training(out: Path, *options: object) -> Iterator[subprocess.Popen[bytes]]:
    command = [BUILD / "bin/bivy", "train", *options, "--threads", 1, "--log-every", 1, "--out", out, "--overwrite"]
    (out / "metrics.jsonl").unlink(missing_ok=True)
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            wait_until(lambda: steps_in(out))
            yield job
        finally:
            job.terminate()


def members(out: Path, role: str) -> list[int]:
    return [one["pid"] for one in json.loads((out / "members.json").read_text()) if one["role"] == role]


def rows_per_second(out: Path, options: Sequence[object], seconds: float = 8) -> float:
    """One worker is let run for 2 ms in every 20."""
    with training(out, *options, "--workers", 3, "--steps", 10**9):
        slow, start = members(out, "worker")[2], time.time()
        while time.time() < start + seconds:
            os.kill(slow, signal.SIGSTOP)
            time.sleep(0.018)
            os.kill(slow, signal.SIGCONT)
            time.sleep(0.002)
        first, *_, last = (step for step in steps_in(out) if step["time"] > start)
    return (last["rows"] - first["rows"]) / (last["time"] - first["time"])


def compare_strategies(folder: Path, rounds: int) -> None:
    job = bivy_runs.prepare(WORKLOADS["resnet20"], folder / "resnet20")
    runs = {name: lambda how=how: rows_per_second(folder / "run", job + how) for name, how in STRATEGIES.items()}
    rates = take_turns(runs, rounds)
    print_row("One of 3 workers slowed", "Rows a second", "Over `ps-sync`", heading=True)
    for name, rate in rates.items():
        print_row(name, f"{np.median(rate):,.0f}", with_spread(ratios(rate, rates["`ps-sync`"])))


def write_lookups(folder: Path, rows: int) -> list[object]:
    graph = bivy.Graph()
    found = bivy.nn.embedding("table", graph.input("id", ("batch",), "int64"), rows, WIDTH)
    output = bivy.nn.linear("head", found, 1)[:, 0]
    graph.set_output("output", output)
    graph.set_output("loss", bivy.ops.mean(bivy.nn.squared_error(output, graph.input("label", ("batch",)))))
    bivy.Model(graph).save(folder / "lookups.bivy")
    ids = np.random.default_rng(0).integers(rows, size=400_000)
    pyarrow.parquet.write_table(pa.table({"id": ids, "y": ids % 2}), folder / "ids.parquet")
    return [folder / "ids.parquet", "--model", folder / "lookups.bivy", "--label", "y", "--batch", 4096]


def measure_table(folder: Path, gigabytes: float) -> None:
    """From the start to the saved model, with a checkpoint and the death of a server between."""
    out, peaks, roles = folder / "run", dict[int, int](), dict[int, str]()
    job = write_lookups(folder, int(gigabytes * 1e9) // (4 * WIDTH))
    job += ["--optimizer", "adagrad", "--workers", 2, "--servers", 4, "--steps", 400, "--checkpoint-every", 200]
    with training(out, *job) as running:
        roles[running.pid], victim = "coordinator", members(out, "server")[1]
        while running.poll() is None:
            with contextlib.suppress(OSError):
                roles |= {pid: role for role in ("worker", "server") for pid in members(out, role)}
            peaks |= {pid: max(peaks.get(pid, 0), kilobytes(pid, "VmHWM")) for pid in roles}
            if victim and (out / "checkpoints/step-200/manifest.json").exists():
                os.kill(victim, signal.SIGKILL)
                victim = 0
            time.sleep(0.02)
    summary = json.loads((out / "summary.json").read_text())
    if summary["status"] != "done" or list(roles.values()).count("server") != 5:
        sys.exit(f"The job did not finish with one server replaced: {summary}")
    most = [max(peaks[pid] for pid in roles if roles[pid] == role) for role in ("coordinator", "worker", "server")]
    sizes = [f"{size * 1024 / 1e6:,.0f}" for size in most]
    print_row(f"{gigabytes:g} GB", *sizes, f"{2 * gigabytes * 1000 / 4:,.0f}", f"{summary['server_bytes'] / 400e6:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, nargs="*", default=[0.4, 4], help="needs 2.5 times this in memory")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.rounds > 0:
            compare_strategies(Path(scratch), args.rounds)
        print_row("Table", "Coordinator, MB", "Worker", "Server", "A server's share", "MB a step", heading=True)
        for gigabytes in args.gigabytes:
            measure_table(Path(scratch), gigabytes)


if __name__ == "__main__":
    main()
