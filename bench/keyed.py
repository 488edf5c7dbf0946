"""Keyed tables: what a key and a step cost on servers, and a stream whose ids keep changing."""

import argparse
import json
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import bivy
from harness import BUILD, kilobytes, print_row
from recovery import steps_in
from servers import members, training

WIDTH = 8
BATCH = 4096
SERVERS = 4
KEYED = ["--set", "inputs.id=id", "--set", "columns.id.encoding=keyed"]


def write_log(folder: Path, ids: int) -> list[object]:
    """Each id comes once, so every lookup of the first epoch admits a key, and none of the second."""
    graph = bivy.Graph()
    found = bivy.nn.embedding("table", graph.input("id", ("batch",), "int64"), ids, WIDTH, initializer={"fill": 0})
    output = bivy.nn.linear("head", found, 1)[:, 0]
    graph.set_output("output", output)
    graph.set_output("loss", bivy.ops.mean(bivy.nn.squared_error(output, graph.input("label", ("batch",)))))
    bivy.Model(graph).save(folder / "lookups.bivy")
    order = np.random.default_rng(0).permutation(ids)
    table = pa.table({"id": order, "y": (order % 3).astype("float32")})
    pyarrow.parquet.write_table(table, folder / "log.parquet", row_group_size=500_000)
    pyarrow.parquet.write_table(table[: ids // 25], folder / "some.parquet", row_group_size=500_000)
    job: list[object] = [folder / "log.parquet", "--model", folder / "lookups.bivy", "--label", "y", "--epochs", 2]
    return [*job, "--batch", BATCH, "--optimizer", "adagrad", "--checkpoint-every", "1h"]


@dataclass
class Sample:
    step: float
    time: float
    held: int
    """Bytes, of the processes that hold the table."""


def first_and_last(out: Path, job: Sequence[object], steps: int) -> list[tuple[Sample, Sample]]:
    """Of each of two epochs of so many steps."""
    samples = []
    with training(out, *job) as running:
        workers, servers = members(out, "worker"), members(out, "server")
        while (step := steps_in(out)[-1])["step"] < 2 * steps and running.poll() is None:
            held = 1024 * sum(kilobytes(pid, "RssAnon") for pid in servers or workers)
            samples.append(Sample(step["step"], step["time"], held))
            time.sleep(0.2)
        running.wait()
    epochs = [[one for one in samples if one.step // steps == epoch] for epoch in range(2)]
    return [(some[0], some[-2]) for some in epochs]


def most_private(process: subprocess.Popen[str]) -> int:
    most = 0
    while process.poll() is None:
        most = max(most, kilobytes(process.pid, "RssAnon"))
        time.sleep(0.02)
    return most


def measure_use(folder: Path, run: Path, ids: int) -> list[str]:
    """The private megabytes of `predict` and of `serve`."""
    program = BUILD / "bin/bivy"
    command = [program, "predict", run, folder / "some.parquet", "--out", folder / "scored.parquet"]
    sizes = [most_private(subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, text=True))]
    serve = [program, "serve", run, "--port", "0", "--name", "m"]
    with subprocess.Popen(list(map(str, serve)), stderr=subprocess.PIPE, text=True) as server:
        url = next(found[0] for line in server.stderr or () if (found := re.search(r"http\S+:predict", line)))
        for some in np.random.default_rng(1).integers(ids, size=(100, 1000)).tolist():
            urllib.request.urlopen(url, json.dumps({"instances": [{"id": one} for one in some]}).encode()).read()
        sizes.append(kilobytes(server.pid, "RssAnon"))
        server.terminate()
    return [f"{size * 1024 / 1e6:,.0f}" for size in sizes]


def measure_size(folder: Path, ids: int, servers: int) -> None:
    job = [*write_log(folder, ids), "--servers", servers]
    title = f"{ids:,} ids, {servers} servers"
    headings = ("Step with new ids, ms", "With known ids", "Further bytes a key", "Predict, MB", "Serve, MB")
    print_row(title, *headings, heading=True)
    for name, how in (("Plain", []), ("Keyed", KEYED)):
        epochs = first_and_last(folder / "run", [*job, *how], ids // BATCH)
        times = [f"{1e3 * (last.time - first.time) / (last.step - first.step):.2f}" for first, last in epochs]
        first, last = epochs[0]
        further = (last.held - first.held) / ((last.step - first.step) * BATCH) - 2 * 4 * WIDTH
        print_row(name, *times, f"{further:.1f}" if how else "", *measure_use(folder, folder / "run", ids))


def clicks(stretch: int, rows: int, seed: int) -> pd.DataFrame:
    """20,000 items are on show at a time, and a tenth of them are replaced in each stretch."""
    random = np.random.default_rng([stretch, seed])
    item = 2000 * stretch + random.integers(20_000, size=rows)
    appeal = np.random.default_rng(0).normal(size=item.max() + 1)[item]
    return pd.DataFrame({"item": item, "clicked": 1.5 * appeal + random.logistic(size=rows) > 0})


def measure_stream(folder: Path, stretches: int) -> None:
    rows, megabytes = 131_072, 3
    buckets = megabytes * 2**20 // (3 * 4 * WIDTH)  # each has a row and Adam's two
    columns = {"Keyed": {"max_megabytes": megabytes}, "Hashed": {"encoding": "hash", "buckets": buckets}}
    print_row(f"A table of {megabytes} MB", "AUC", "Worker's MB after a quarter", "At the end", heading=True)
    for name, settings in columns.items():
        out, held = folder / name, list[int]()

        def stream(out: Path = out, held: list[int] = held) -> Iterator[pd.DataFrame]:
            for stretch in range(stretches):
                if stretch >= stretches // 4:
                    held.append(kilobytes(members(out, "worker")[0], "RssAnon"))
                yield clicks(stretch, rows, 0)

        options: dict[str, Any] = {
            "batch": 1024,
            "lr": 0.01,
            "threads": 1,
            "set": {"stream.rows": rows},
            "verbose": False,
        }
        run = bivy.train(stream(), label="clicked", columns={"item": settings}, out=out, **options)
        auc = run.evaluate(clicks(stretches - 1, 100_000, 1))["auc"]
        print_row(name, f"{auc:.3f}", *(f"{size * 1024 / 1e6:.0f}" for size in (held[0], held[-1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--ids", type=int, default=50_000_000, help="needs 100 bytes of memory and 200 of disk for each"
    )
    parser.add_argument("--servers", type=int, default=SERVERS)
    parser.add_argument("--stretches", type=int, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.ids > 0:
            measure_size(Path(scratch), args.ids, args.servers)
        if args.stretches > 0:
            measure_stream(Path(scratch), args.stretches)


if __name__ == "__main__":
    main()
