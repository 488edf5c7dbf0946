"""Between-graph replication: a client for each worker. They share variables by name, and do not wait for each other."""

import multiprocessing

import numpy as np

import bivy

TRUTH = np.array([[1.0], [-2.0], [3.0]])


def weights(graph: bivy.Graph) -> bivy.Value:
    with graph.device("/job:ps"):  # the first client to come initialises it
        return graph.variable("w", np.zeros((3, 1), "float32"))


def client(spec: dict[str, list[str]], secret: str, task: int) -> None:
    graph = bivy.Graph()
    w = weights(graph)
    with graph.device(f"/job:worker/task:{task}"):
        loss = bivy.ops.mean(bivy.nn.squared_error(graph.input("x", ("batch", 3)) @ w, graph.input("y", ("batch", 1))))
    step = bivy.optim.SGD(0.05).minimize(loss)
    with bivy.Cluster(spec, secret=secret) as cluster, bivy.Session(graph, cluster) as session:
        for xs in np.random.default_rng(task).normal(size=(100, 32, 3)):
            session.run(step, {"x": xs, "y": xs @ TRUTH})


if __name__ == "__main__":
    with bivy.Cluster({"ps": 1, "worker": 2}) as tasks:
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            pool.starmap(client, [(tasks.spec, tasks.secret, task) for task in range(2)], chunksize=1)
        shared = weights(bivy.Graph())
        with bivy.Session(shared.graph, tasks) as reader:
            print(*reader.run(shared).ravel())
