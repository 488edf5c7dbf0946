"""In-graph replication: one client, and a tower of the same model on each worker."""

import numpy as np

import bivy
from bivy import nn, ops


def train(cluster: bivy.Cluster | None, towers: int = 2) -> list[float]:
    graph = bivy.Graph()
    with graph.device("/job:ps"):  # the placer spreads these over its tasks
        first = graph.variable("first", np.random.default_rng(0).normal(size=(8, 32)).astype("float32") / 3)
        second = graph.variable("second", np.zeros((32, 1), "float32"))

    losses = []
    for tower in range(towers):
        with graph.device(f"/job:worker/task:{tower}"):
            x, y = graph.input(f"x{tower}", ("batch", 8)), graph.input(f"y{tower}", ("batch", 1))
            losses.append(ops.mean(nn.squared_error(ops.tanh(x @ first) @ second, y)))
    loss = sum(losses[1:], losses[0]) / towers
    step = bivy.optim.Adam(0.01).minimize(loss)

    random = np.random.default_rng(1)
    history = []
    with bivy.Session(graph, cluster) as session:
        for _ in range(100):
            xs = random.normal(size=(towers, 64, 8))
            feeds = {f"x{tower}": xs[tower] for tower in range(towers)}
            feeds |= {f"y{tower}": np.sin(xs[tower, :, :1]) for tower in range(towers)}
            history.append(float(session.run([loss, step], feeds)[0]))
    return history


if __name__ == "__main__":
    with bivy.Cluster({"ps": 2, "worker": 2}) as tasks:
        print("The last loss is", train(tasks)[-1])
