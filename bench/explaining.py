"""What `bivy explain` costs for a row, in predictions, on tables of bench/tables.py."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, print_row
from tables import Problem

ROWS = {"predict": 400_000, "explain": 20_000}


def cpu_seconds(folder: str, *words: str) -> float:
    before = sum(os.times()[2:4])
    subprocess.run([BUILD / "bin/bivy", *words, "--threads", "1"], cwd=folder, check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def microseconds_for_row(folder: str, problem: Problem, command: str) -> float:
    """From Parquet, so that parsing hides little. What it takes to start is taken away."""
    seconds = []
    for count in (1, ROWS[command] + 1):
        problem.test.sample(count, replace=True, random_state=0).to_parquet(f"{folder}/rows.parquet", index=False)
        seconds.append(cpu_seconds(folder, command, "run", "rows.parquet", "--out", "out.parquet"))
    return 1e6 * (seconds[1] - seconds[0]) / ROWS[command]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=["bank_marketing", "amazon_access", "letter", "ames"])
    args = parser.parse_args()
    print_row("Microseconds for a row", "predict", "explain", "Ratio", heading=True)
    for about in json.loads((args.folder / "tables.json").read_text()):
        if about["name"] not in args.tables:
            continue
        problem = Problem.read(args.folder, about)
        with tempfile.TemporaryDirectory() as folder:
            problem.train.to_parquet(f"{folder}/train.parquet", index=False)
            cpu_seconds(folder, "train", "train.parquet", "--label", problem.label, "--epochs", "1", "--out", "run")
            one, other = (microseconds_for_row(folder, problem, command) for command in ROWS)
        print_row(about["name"], f"{one:.1f}", f"{other:.1f}", f"{other / one:.0f}")


if __name__ == "__main__":
    main()
