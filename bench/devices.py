"""Step times on a device beside PyTorch's, with the first losses held to each other."""

import argparse
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

from bivy_runs import prepare, train
from harness import BENCH, FIRST_STEPS, Process, ask, milliseconds, print_row, ratios, take_turns, with_spread
from workloads import WORKLOADS


def compare(name: str, precision: str, args: argparse.Namespace, folder: Path) -> None:
    workload = WORKLOADS[name]
    options = [*prepare(workload, folder / "job"), "--device", args.device, "--precision", precision]
    peer_device = args.peer_device or ("cuda" if args.device == "gpu" else "cpu")
    with Process(args.peer_python, BENCH / "torch_peer.py", name, precision, 2, "--device", peer_device) as peer:
        expected = peer.answer()["losses"]
        found = train(folder / "run", options).losses[:FIRST_STEPS]
        if not all(
            math.isclose(a, b, rel_tol=5e-3 if precision == "fp32" else 5e-2)
            for a, b in zip(found, expected, strict=True)
        ):
            sys.exit(f"{name} in {precision} has the losses {found}, and PyTorch has {expected}.")
        contenders = {"ours": lambda: train(folder / "run", options).step_milliseconds()}
        times = take_turns(contenders | {"peer": partial(ask, workload.steps, peer)}, args.rounds)
    print_row(name, precision, *map(milliseconds, times.values()), with_spread(ratios(times["peer"], times["ours"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["gpu", "xla"])
    parser.add_argument("--peer-python", default=sys.executable, help="one whose PyTorch can use the device")
    parser.add_argument("--peer-device", help="PyTorch's name for it")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print_row("Workload", "Precision", "Bivy, ms", "PyTorch eager, ms", "Times as fast", heading=True)
    for name in args.workloads:
        for precision in ("fp32", "bf16"):
            with tempfile.TemporaryDirectory() as folder:
                compare(name, precision, args, Path(folder))


if __name__ == "__main__":
    main()
