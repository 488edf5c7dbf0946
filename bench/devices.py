"""Holds a device to the CPU's results and to PyTorch's, and times the workloads' steps beside PyTorch's.

In the kit that device_kit.py packs, this needs only Python, and the device's PyTorch to compare with.
"""

import argparse
import csv
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from harness import BENCH, BUILD, FIRST_STEPS, PEERS_BEST, print_row

PACKED_JOBS = BENCH.parent / "jobs"
TOLERANCES = {"fp32": 5e-3, "bf16": 5e-2}
# The workloads' own counts are for a CPU.
LEAST_STEPS_ON_A_GPU = 50


class CheckError(Exception):
    pass


def worst_miss(found: Sequence[float], expected: Sequence[float]) -> float:
    misses = [abs(a - b) / max(abs(b), 1e-3) for a, b in zip(found, expected, strict=True)]
    return math.inf if any(map(math.isnan, misses)) else max(misses)


class Check:
    def __init__(self, args: argparse.Namespace, jobs: Path, scratch: Path) -> None:
        self.args, self.jobs, self.scratch = args, jobs, scratch
        self.deadline = time.monotonic() + 60 * args.minutes
        self.faults: list[str] = []
        self.cpu_losses = cache(lambda name: self.train(name, FIRST_STEPS)[0])

    def run(self, *command: object, text: str = "", variables: Mapping[str, str] | None = None) -> str:
        left = self.deadline - time.monotonic()
        try:
            done = subprocess.run(
                list(map(str, command)),
                input=text,
                capture_output=True,
                text=True,
                timeout=max(left, 0),
                cwd=self.jobs,
                env=os.environ | dict(variables or {}),
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CheckError("the time ran out. Pass more --minutes.") from None
        if done.returncode != 0:
            raise CheckError((done.stdout + done.stderr).strip()[-2000:])
        return done.stdout

    def job(self, name: str) -> tuple[list[str], int]:
        """Its options, and how many steps to time."""
        job = json.loads((self.jobs / name / "job.json").read_text())
        return job["options"], max(job["steps"], LEAST_STEPS_ON_A_GPU if self.args.device == "gpu" else 0)

    def train(self, name: str, steps: int, *options: object) -> tuple[list[float], list[float]]:
        """The first losses, and when each step ended."""
        out = self.scratch / "run"
        job = [*self.job(name)[0], *options, "--steps", steps, "--out", out, "--overwrite", "--log-every", 1]
        self.run(BUILD / "bin/bivy", "train", *job)
        lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
        return [line["loss"] for line in lines[:FIRST_STEPS]], [line["time"] for line in lines]

    def judge(self, subject: str, miss: float, precision: str = "fp32") -> str:
        if miss > TOLERANCES[precision]:
            self.faults.append(f"{subject} differs by {miss:.1e}, and {TOLERANCES[precision]} is allowed.")
        return f"{miss:.0e}"

    def attempt(self, subject: str, part: Callable[[], None]) -> None:
        try:
            part()
        except CheckError as failure:
            self.faults.append(f"{subject}: {failure}")

    def workload(self, name: str, precision: str) -> None:
        steps = self.job(name)[1]
        losses, times = self.train(name, FIRST_STEPS + steps, "--device", self.args.device, "--precision", precision)
        ours = 1e3 * statistics.median(b - a for a, b in itertools.pairwise(times[FIRST_STEPS - 1 :]))
        subject = f"{name} in {precision}"
        row = [self.judge(f"{subject}, from the CPU,", worst_miss(losses, self.cpu_losses(name)), precision)]
        try:
            device = self.args.peer_device or ("cuda" if self.args.device == "gpu" else "cpu")
            peer = [self.args.peer_python, BENCH / "torch_peer.py", name, precision, 2, "--device", device]
            first, theirs = map(json.loads, self.run(*peer, text=f"{steps}\n", variables=PEERS_BEST).splitlines())
            row.append(self.judge(f"{subject}, from PyTorch,", worst_miss(losses, first["losses"]), precision))
            print_row(name, precision, *row, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}")
        except CheckError as failure:
            print_row(name, precision, *row, "", f"{ours:.3g}", "", "")
            self.faults.append(f"PyTorch's {subject}: {str(failure).splitlines()[-1]}")

    def two_workers(self, name: str) -> None:
        losses = self.train(name, FIRST_STEPS, "--device", self.args.device, "--workers", 2)[0]
        miss = self.judge(f"{name} on two workers", worst_miss(losses, self.cpu_losses(name)))
        print(f"On two workers, {name}'s losses differ from the CPU's by {miss}.", flush=True)

    def predictions(self, name: str) -> None:
        def numbers(device: str) -> list[float]:
            out = self.scratch / f"{device}.csv"
            model, rows = f"{name}/model.bivy", f"{name}/rows.parquet"
            self.run(BUILD / "bin/bivy", "predict", model, rows, "--device", device, "--out", out)
            with out.open() as file:
                return [float(cell) for row in list(csv.reader(file))[1:] for cell in row]

        miss = self.judge(f"{name}'s prediction", worst_miss(numbers(self.args.device), numbers("cpu")))
        print(f"{name}'s predictions differ from the CPU's by {miss}.", flush=True)

    def primitives(self) -> None:
        libraries = f"{BUILD / 'tests'}:{BUILD / 'lib/bivy'}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        variables = {"BIVY_TEST_DEVICE": self.args.device, "LD_LIBRARY_PATH": libraries}
        chosen = "--gtest_filter=Xla.*-Xla.Random*:Xla.Collectives*"
        self.run(BUILD / "tests/exec_test", chosen, "--gtest_brief=1", variables=variables)
        print("Every primitive agrees with the CPU's.", flush=True)

    def everything(self) -> None:
        names = self.args.workloads or sorted(path.name for path in self.jobs.iterdir())
        try:
            self.train(names[0], 1, "--device", self.args.device)
        except CheckError as failure:
            sys.exit(str(failure))
        log = (self.scratch / "run/logs/worker-0.log").read_text()
        print("Steps run on", log.partition("Steps run on ")[2].splitlines()[0], end="\n\n")
        misses = ("Loss off the CPU's", "Off PyTorch's")
        print_row("Workload", "Precision", *misses, "Bivy, ms", "PyTorch eager, ms", "Times as fast", heading=True)
        for name, precision in itertools.product(names, TOLERANCES):
            self.attempt(f"{name} in {precision}", partial(self.workload, name, precision))
        print()
        if "ranker" in names:  # it has both dense layers and a table
            self.attempt("two workers", partial(self.two_workers, "ranker"))
            self.attempt("predict", partial(self.predictions, "ranker"))
        self.attempt("the primitives", self.primitives)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["gpu", "xla"])
    parser.add_argument("--peer-python", default=sys.executable, help="one whose PyTorch can use the device")
    parser.add_argument("--peer-device", help="PyTorch's name for it")
    parser.add_argument("--workloads", nargs="+", choices=["mlp", "resnet20", "transformer", "ranker", "swivel"])
    parser.add_argument("--minutes", type=float, default=9.5, help="what is not done by then counts as failed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs = PACKED_JOBS
        if not jobs.exists():
            from device_kit import write_jobs

            write_jobs(jobs := Path(scratch, "jobs"), args.workloads)
        start = time.monotonic()
        check = Check(args, jobs, Path(scratch))
        check.everything()
    print(f"\n{'Failed' if check.faults else 'Passed'} in {time.monotonic() - start:.0f} s.", *check.faults, sep="\n")
    sys.exit(1 if check.faults else 0)


if __name__ == "__main__":
    main()
