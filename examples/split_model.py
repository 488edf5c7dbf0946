"""Model parallelism: each layer, with its weights, on a task of its own."""

import numpy as np

import bivy
from bivy import nn, ops


def train(cluster: bivy.Cluster | None) -> list[float]:
    graph = bivy.Graph()
    with graph.device("/job:worker/task:0"):
        hidden = ops.tanh(nn.linear("first", graph.input("x", ("batch", 8)), 64))
    with graph.device("/job:worker/task:1"):
        hidden = ops.tanh(nn.linear("second", hidden, 64))
    with graph.device("/job:worker/task:2"):
        loss = ops.mean(nn.squared_error(nn.linear("last", hidden, 1), graph.input("y", ("batch", 1))))
    step = bivy.optim.SGD(0.05, momentum=0.9).minimize(loss)

    batches = np.random.default_rng(0).normal(size=(100, 64, 8))
    with bivy.Session(graph, cluster) as session:
        return [float(session.run([loss, step], {"x": xs, "y": np.sin(xs[:, :1])})[0]) for xs in batches]


if __name__ == "__main__":
    with bivy.Cluster({"worker": 3}) as tasks:
        print("The last loss is", train(tasks)[-1])
