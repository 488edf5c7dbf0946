"""A click log larger than the memory that a job may use: it is scanned, trained on for an epoch, and scored."""

import argparse
import itertools
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OrdinalEncoder

from harness import BUILD, kilobytes, print_row

MILLION = 1_000_000


def run(*arguments: object) -> tuple[float, float, str]:
    """Gives the seconds, the most MB that any one of its processes held, and what it printed."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([BUILD / "bin/bivy", *map(str, arguments)], stdout=output, stderr=output) as child:
            while child.poll() is None:
                workers = Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text().split()
                peak = max(peak, *(kilobytes(int(pid), "VmHWM") for pid in [str(child.pid), *workers]))
                time.sleep(0.1)
        output.seek(0)
        if child.returncode != 0:
            sys.exit(output.read())
        return time.perf_counter() - start, peak / 1000, output.read()


def copy_rows(log: Path, to: Path, count: int) -> Path:
    with log.open("rb") as source, to.open("wb") as out:
        out.write(next(source))
        out.writelines(itertools.islice(source, count))
    return to


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def boosted_auc(train: Path, test: Path) -> float:
    frames = [pyarrow.csv.read_csv(path).to_pandas() for path in (train, test)]
    labels = [frame.pop("clicked") for frame in frames]
    texts = [name for name in frames[0] if name.startswith("c")]
    encoder = OrdinalEncoder(max_categories=255, handle_unknown="use_encoded_value", unknown_value=-1)
    encoder.fit(frames[0][texts].astype(str))
    for frame in frames:
        frame[texts] = encoder.transform(frame[texts].astype(str))
    model = HistGradientBoostingClassifier(categorical_features=texts, random_state=0).fit(frames[0], labels[0])
    return float(roc_auc_score(labels[1], model.predict_proba(frames[1])[:, 1]))


def compare_preparation(log: Path, job: list[object], folder: Path) -> None:
    pa.set_cpu_count(1)
    start = cpu_seconds()
    for _ in pyarrow.csv.open_csv(
        log, convert_options=pyarrow.csv.ConvertOptions(column_types={f"c{i}": pa.string() for i in range(26)})
    ):
        pass
    parsed = cpu_seconds()
    run("train", log, *job, "--steps", 1, "--cache", folder / "cache")
    ours, peer = cpu_seconds() - parsed, parsed - start
    print(f"\nFitting and encoding took {ours:.1f} CPU seconds, {ours / peer:.2f} times pyarrow's {peer:.1f} to parse.")
    said = run("train", log, *job, "--steps", 300, "--cache", folder / "cache", "--profile")[2]
    print("From the cache:", *re.findall(r".*% input.*|.*input \d.*", said))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of Criteo's shape, with the label `clicked`")
    parser.add_argument("test", type=Path, help="other rows of the same kind")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.log.parent) as scratch, args.log.open("rb") as file:
        folder = Path(scratch)
        rows = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 24), b"")) - 1
        tenth = copy_rows(args.log, folder / "tenth.csv", rows // 10)
        workers: list[object] = ["--workers", 2, "--memory", "1G"]
        job = [
            "--label",
            "clicked",
            "--out",
            folder / "run",
            "--overwrite",
            *workers,
            *(f"--set={one}" for one in args.set),
        ]
        print_row("GB", "Scan and an epoch, s", "Scoring, s", "Largest process, MB", "AUC", heading=True)
        totals = []
        for log in (tenth, args.log):
            training, peak, _ = run("train", log, *job, "--epochs", 1)
            scoring, other_peak, _ = run("predict", folder / "run", log, *workers, "--out", folder / "scored.parquet")
            auc = json.loads(run("evaluate", folder / "run", args.test, "--json")[2].splitlines()[-1])["auc"]
            print_row(
                f"{log.stat().st_size / 1e9:.1f}",
                f"{training:.0f}",
                f"{scoring:.0f}",
                f"{max(peak, other_peak):.0f}",
                f"{auc:.4f}",
            )
            totals.append(training + scoring)
        print(f"\nTen times the rows took {totals[1] / totals[0]:.1f} times as long.", flush=True)
        compare_preparation(tenth, job, folder)
        auc = boosted_auc(copy_rows(tenth, folder / "million.csv", MILLION), args.test)
        print(f"Gradient boosting on a million rows has an AUC of {auc:.4f}.")


if __name__ == "__main__":
    main()
