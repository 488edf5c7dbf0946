"""`bivy serve` beside ONNX Runtime: single rows of Adult under wrk, and whole batches of the networks."""

import argparse
import contextlib
import csv
import http.client
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime
import torch

import bivy
from harness import (
    BENCH,
    BUILD,
    kilobytes,
    median_milliseconds,
    milliseconds,
    print_row,
    ratios,
    take_turns,
    with_spread,
)
from recovery import wait_until
from workloads import WORKLOADS

ADULT = BENCH.parent.parent / "shared/data/adult/adult.data"
COLUMNS = "age workclass fnlwgt education years marital occupation relationship race sex gain loss hours country income"
CORES = len(os.sched_getaffinity(0))
REPORT = """
done = function(summary, latency)
  local failed = summary.errors.status + summary.errors.read + summary.errors.write + summary.errors.timeout
  print(summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3, failed)
end
"""


@contextlib.contextmanager
def listening(*command: object, **variables: str) -> Iterator[tuple[int, int]]:
    """Gives its port and its process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answers() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    words = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | variables, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield port, server.pid
        finally:
            server.terminate()


def wrk(script: Path, port: int, connections: int, seconds: int = 4) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", f"-s{script}"]
    output = subprocess.check_output([*command, f"http://127.0.0.1:{port}/v1/models/adult:predict"], text=True)
    requests, duration, slowest, failed = map(float, output.splitlines()[-1].split())
    if failed:
        sys.exit(f"{failed:g} requests failed.")
    return requests / duration, slowest


def compare_servers(folder: Path, rounds: int) -> None:
    run = bivy.train(ADULT, label="income", column_names=COLUMNS.split(), out=folder / "adult", verbose=False)
    run.export(folder / "adult.onnx")
    cells = next(csv.reader([ADULT.read_text().partition("\n")[0]], skipinitialspace=True))
    row = {name: int(cell) if cell.isdigit() else cell for name, cell in zip(COLUMNS.split(), cells, strict=True)}
    script = folder / "post.lua"
    script.write_text(f'wrk.method = "POST"\nwrk.body = [[{json.dumps({"instances": [row]})} ]]{REPORT}')
    peer = [sys.executable, "-m", "uvicorn", "serving_peer:app", f"--app-dir={BENCH}", f"--workers={CORES}"]
    with (
        listening(BUILD / "bin/bivy", "serve", run.path) as (ours, pid),
        listening(*peer, "--no-access-log", MODEL=str(folder / "adult.onnx")) as (theirs, _),
    ):
        wrk(script, theirs, 4, 6)
        print_row(
            "Connections", "Bivy, a second", "FastAPI", "Bivy / FastAPI", "Bivy's p99, ms", "FastAPI's", heading=True
        )
        for connections in (1, 32):
            turns = [(*wrk(script, ours, connections), *wrk(script, theirs, connections)) for _ in range(rounds)]
            rate, slowest, their_rate, their_slowest = zip(*turns, strict=True)
            rates = [f"{statistics.median(each):,.0f}" for each in (rate, their_rate)]
            print_row(
                connections, *rates, with_spread(ratios(rate, their_rate)), *map(milliseconds, (slowest, their_slowest))
            )
        before, served = kilobytes(pid, "VmRSS"), 0.0
        while served < 1e6:
            served += 10 * wrk(script, ours, 32, 10)[0]
        print(f"\nOver {served:,.0f} more requests, memory went from {before:,} to {kilobytes(pid, 'VmRSS'):,} kB.\n")


def post(connection: http.client.HTTPConnection, head: bytes, body: bytes) -> bytes:
    connection.request("POST", "/v2/models/net/infer", body, {"Inference-Header-Content-Length": str(len(head))})
    response = connection.getresponse()
    if response.status != http.HTTPStatus.OK:
        sys.exit(response.read().decode())
    return response.read()[int(response.headers["Inference-Header-Content-Length"]) :]


def compare_batches(name: str, folder: Path, rounds: int) -> float:
    """Bivy's time includes the request, over loopback. ONNX Runtime is called in this process."""
    module, batches = WORKLOADS[name].start()
    x = batches[0][0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.backends.mha.set_fastpath_enabled(False)
        torch.onnx.export(module.eval(), (x,), folder / "net.onnx", input_names=["x"], dynamo=False)
        bivy.from_torch(module, {"x": x}, check=False).save(folder / "net.bivy")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    peer = partial(onnxruntime.InferenceSession(folder / "net.onnx", options).run, None, {"x": x.numpy()})
    tensor = {"name": "x", "shape": x.shape, "datatype": "FP32" if x.is_floating_point() else "INT64"}
    request = {"inputs": [tensor | {"parameters": {"binary_data_size": x.nbytes}}]}
    head = json.dumps(request | {"parameters": {"binary_data_output": True}}).encode()
    with listening(BUILD / "bin/bivy", "serve", folder / "net.bivy") as (port, _):
        ours = partial(post, http.client.HTTPConnection("127.0.0.1", port), head, head + x.numpy().tobytes())
        found = torch.frombuffer(bytearray(ours()), dtype=torch.float32)
        torch.testing.assert_close(found, torch.from_numpy(peer()[0]).flatten(), rtol=1e-3, atol=1e-3)
        times = take_turns(
            {"ours": partial(median_milliseconds, 9, ours), "peer": partial(median_milliseconds, 9, peer)}, rounds
        )
    gains = ratios(times["peer"], times["ours"])
    print_row(name, *map(milliseconds, times.values()), with_spread(gains))
    return statistics.median(gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batches-only", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if ADULT.exists() and shutil.which("wrk") and not args.batches_only:
            compare_servers(Path(scratch), args.rounds)
        elif not args.batches_only:
            print("Single rows are left out: they need wrk, and the public data in ../shared.")
        print_row("A batch, ms", "Bivy, over HTTP", "ONNX Runtime", "ONNX Runtime / Bivy", heading=True)
        gains = [compare_batches(name, Path(scratch), args.rounds) for name in ("mlp", "resnet20", "transformer")]
    print(f"\nThe geometric mean is {statistics.geometric_mean(gains):.2f}.")


if __name__ == "__main__":
    main()
