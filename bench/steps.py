"""Times a training step of each workload in Bivy, PyTorch, torch.compile and JAX, beside the oneDNN floor."""

import argparse
import collections
import contextlib
import functools
import math
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

import bivy_runs
import chart
from harness import BUILD, Process, ask, milliseconds, print_row, ratios, script, take_turns, with_spread
from workloads import WORKLOADS, Workload

PEERS = ("PyTorch", "torch.compile", "JAX")
Times = dict[str, list[float]]


def floor_lines(workload: Workload) -> list[str]:
    """The step's products and convolutions, as bench_floor reads them."""
    counts: collections.Counter[tuple[object, ...]] = collections.Counter()

    def count_product(times: int, matrices: int, rows: int, depth: int, columns: int, passes_back: bool = True) -> None:
        for shape in [(rows, depth, columns), (columns, rows, depth), (rows, columns, depth)][: 2 + passes_back]:
            counts[("product", matrices, *shape)] += times

    def count(layer: Any, inputs: Any) -> None:
        x = inputs[0]
        if isinstance(layer, torch.nn.Linear):
            count_product(1, 1, math.prod(x.shape[:-1]), layer.in_features, layer.out_features, x.requires_grad)
        if isinstance(layer, torch.nn.Conv2d):
            for made in ["forward", "weight", "input"][: 2 + x.requires_grad]:
                sizes = *x.shape[:3], layer.out_channels, layer.kernel_size[0], layer.stride[0]
                counts[("convolution", *sizes, made)] += 1

    model, batches = workload.start()
    for layer in model.modules():
        layer.register_forward_pre_hook(count)
    model(*batches[0][:-1])
    for product in workload.other_products:
        count_product(*product)
    return [" ".join(map(str, [kind, times, *sizes])) for (kind, *sizes), times in counts.items()]


def check_losses(name: str, ours: list[float], theirs: list[float], tolerance: float) -> None:
    if any(abs(a - b) > tolerance * abs(b) for a, b in zip(ours, theirs, strict=False)):
        sys.exit(f"{name}: Bivy's first losses are {ours[: len(theirs)]}, but PyTorch's are {theirs}.")


def race(name: str, options: list[object], precision: str, args: argparse.Namespace, out: Path) -> Times:
    workload = WORKLOADS[name]
    with contextlib.ExitStack() as stack:
        eager = stack.enter_context(script("torch_peer.py", name, precision, args.threads))
        compiled = stack.enter_context(script("torch_peer.py", name, precision, args.threads, "--compile"))
        jax = stack.enter_context(script("jax_peer.py", name, precision))
        floor = stack.enter_context(Process(BUILD / "bin" / "bench_floor", args.threads, precision, environment={}))
        losses = eager.answer()["losses"]
        compiled.answer()
        ask(1, jax)
        ask("\n".join([*floor_lines(workload), "round"]), floor)

        def ours() -> float:
            run = bivy_runs.train(out, [*options, "--precision", precision, "--threads", args.threads])
            check_losses(name, run.losses, losses, 2e-3 if precision == "fp32" else 5e-2)
            return run.step_milliseconds()

        peers = {
            peer: functools.partial(ask, workload.steps, p)
            for peer, p in zip(PEERS, (eager, compiled, jax), strict=True)
        }
        return take_turns({"Bivy": ours, **peers, "floor": lambda: ask("round", floor)}, args.rounds)


def report(name: str, precision: str, times: Times, in_fp32: Times) -> float:
    """Prints a row, and gives how many times faster Bivy is than the fastest peer, in this precision or fp32."""
    fastest = min((run[peer] for peer in PEERS for run in (times, in_fp32)), key=statistics.median)
    speedups = ratios(fastest, times["Bivy"])
    cells = [milliseconds(times[who]) for who in ("Bivy", *PEERS, "floor")]
    print_row(name, precision, *cells, with_spread(speedups), with_spread(ratios(times["Bivy"], times["floor"])))
    return statistics.median(speedups)


def report_memory(jobs: dict[str, list[object]], idle: list[object], threads: int, out: Path) -> None:
    print_row("Peak MB above idle", "Bivy", "Bivy, bf16", "PyTorch", heading=True)
    os.environ["BIVY_EMULATE_BF16"] = "1"  # memory needs no bf16 instructions

    def peak(*options: object) -> float:
        return bivy_runs.train(out, [*options, "--threads", threads], watch=True).megabytes

    idle_size = peak(*idle)
    for name, options in jobs.items():
        ours = [f"{peak(*options, '--precision', precision) - idle_size:.0f}" for precision in ("fp32", "bf16")]
        # With the allocator's own settings, under which PyTorch needs least.
        with script("torch_peer.py", name, "fp32", threads, environment={}) as peer:
            print_row(name, *ours, f"{peer.answer()['megabytes']:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])  # JAX takes every core that it may
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "run"
        idle = bivy_runs.smallest_job(Path(scratch) / "idle")
        jobs = {name: bivy_runs.prepare(WORKLOADS[name], Path(scratch) / name) for name in args.workloads}
        precisions = ["fp32", "bf16"]
        if "no bf16 instructions" in bivy_runs.train(out, [*idle, "--precision", "bf16"]).messages:
            print("This CPU has no bf16 instructions, so only fp32 is timed.\n")
            precisions.pop()

        print_row("Step, ms", "Precision", "Bivy", *PEERS, "Floor", "Fastest peer / Bivy", "Bivy / floor", heading=True)
        results: dict[tuple[str, str], Times] = {}
        speedups = collections.defaultdict(list)
        for name, options in jobs.items():
            for precision in precisions:
                times = results[name, precision] = race(name, options, precision, args, out)
                speedups[precision].append(report(name, precision, times, results[name, "fp32"]))
        for precision, values in speedups.items():
            mean = statistics.geometric_mean(values)
            print(f"\nIn {precision}, the geometric mean is {mean:.2f} times the fastest peer.\n")
        report_memory(jobs, idle, args.threads, out)
    if args.chart:
        args.chart.write_text(chart.draw({", ".join(key): times for key, times in results.items()}))


if __name__ == "__main__":
    main()
