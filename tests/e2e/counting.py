"""A smooth model that also counts how often it has seen each row."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import bivy
from bivy import nn, ops

ROWS = 3001


def write_job(folder, for_servers=False):
    """Each visit adds 1 to a row's count. The loss holds the counts' squares, so a row out of turn shows at once."""
    graph = bivy.Graph()
    x, label = graph.input("x", ("batch",)), graph.input("label", ("batch",))
    counts = graph.variable("visits", np.zeros(ROWS, "float32"), lazy=for_servers)
    visits = ops.take(counts, graph.input("id", ("batch",), "int64"))
    hidden = ops.tanh(nn.linear("hidden", x[:, None], 8))
    graph.set_output("output", nn.linear("out", hidden, 1)[:, 0])
    error = nn.linear("out", nn.dropout("noise", hidden, 0.2, "train"), 1)[:, 0] - label
    seen = ops.stop_gradient(visits)
    smooth = ops.mean(error**2) + ops.mean((seen - ops.mean(seen)) ** 2)
    mixed = smooth - ops.mean(visits - seen) * ops.stop_gradient(ops.sum(x * 0 + 1))
    graph.set_output("loss", ops.sum(error**2) / 50 - ops.sum(visits - seen) if for_servers else mixed)
    bivy.Model(graph).save(folder / "counting.bivy")

    xs = np.random.default_rng(0).normal(size=ROWS).astype("float32")
    table = pa.table({"id": np.arange(ROWS), "x": xs, "y": np.sin(xs)})
    (folder / "rows").mkdir()
    for first in range(0, ROWS, 100):
        pyarrow.parquet.write_table(table.slice(first, 100), folder / f"rows/{first:04}.parquet")
    job = (folder / "rows", "--model", folder / "counting.bivy", "--label", "y", "--batch", 50, "--threads", 1)
    return (*job, "--optimizer", "sgd", "--lr", 0.02, "--set", "groups.visits.lr=1", "--log-every", 1)


def visits_of(run):
    return bivy.load(run.path).weights()["visits"]
