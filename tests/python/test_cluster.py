"""Sessions on several tasks."""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import bivy
from bivy import nn, ops

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
XS = np.random.default_rng(0).normal(size=(32, 3))
FEEDS = {"x": XS, "y": XS @ [[1], [2], [3]]}


@pytest.fixture(scope="module")
def cluster():
    """Its variables outlast a test, so each test has names of its own."""
    with bivy.Cluster({"ps": 2, "worker": 3}, on="local", threads=1) as tasks:
        yield tasks


def line(name, width=3):
    graph = bivy.Graph()
    with graph.device("/job:ps/task:0"):
        w = graph.variable(name, np.zeros((width, 1), "float32"))
    with graph.device("/job:worker/task:0/cpu:0"):
        x, y = graph.input("x", ("batch", width)), graph.input("y", ("batch", 1))
        loss = ops.mean((x @ w - y) ** 2)
    return graph, [loss, bivy.optim.SGD(0.1).minimize(loss)]


def assert_same_as_here(cluster, graph, fetches, feeds):
    with bivy.Session(graph, cluster) as there, bivy.Session(graph) as here:
        for _ in range(5):
            for found, expected in zip(there.run(fetches, feeds), here.run(fetches, feeds), strict=True):
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_a_placed_graph_gives_what_one_process_does(cluster):
    assert_same_as_here(cluster, *line("line"), FEEDS)


@pytest.mark.parametrize("name", ["towers", "split_model"])
def test_an_example_gives_what_one_process_does(name):
    train = runpy.run_path(EXAMPLES / f"{name}.py")["train"]
    with bivy.Cluster({"ps": 2, "worker": 3}, threads=1) as fresh:
        losses = train(fresh)
    np.testing.assert_allclose(losses, train(None), rtol=1e-4)
    assert losses[-1] < losses[0] / 5


def test_two_clients_converge_on_one_variable():
    output = subprocess.check_output([sys.executable, EXAMPLES / "between_graphs.py"], text=True, timeout=300)
    np.testing.assert_allclose([float(word) for word in output.split()], [1, -2, 3], atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_any_placement_gives_the_same_training(seed):
    random = np.random.default_rng(seed)
    devices = ["", "/job:ps", "/job:worker", "/task:1", "/job:ps/task:1", "/job:worker/task:2", "/cpu:0"]
    graph = bivy.Graph()
    table = graph.variable(f"table{seed}", random.normal(size=(50, 3)).astype("float32"), lazy=True)
    values = [graph.input("x", ("batch", 3)), ops.take(table, graph.input("ids", ("batch",), "int64"))]
    layers = [
        lambda name, a, b: nn.linear(name, a * b, 3),
        lambda name, a, b: nn.batch_norm(name, a + b, "train"),
        lambda name, a, b: nn.dropout(name, a, 0.3, "train") - ops.mean(b),
        lambda name, a, b: ops.map_fn(ops.sin, a) + b,
    ]
    for layer in range(8):
        with graph.device(str(random.choice(devices))):
            other = values[random.integers(len(values))]
            values.append(ops.tanh(layers[random.integers(4)](f"any{seed}-{layer}", values[-1], other)))
    loss = ops.mean((values[-1] - values[0]) ** 2)
    fetches = [loss, values[3], bivy.optim.SGD(0.05, momentum=0.5).minimize(loss)]
    with bivy.Cluster({"ps": 2, "worker": 3}, threads=1) as fresh:  # dropout follows the cluster's count of steps
        assert_same_as_here(fresh, graph, fetches, {"x": XS, "ids": random.integers(50, size=32)})


def tasks_that_hold(cluster, name):
    """Each is asked by a client that knows of no other."""
    holders = []
    for job, addresses in cluster.spec.items():
        for index, address in enumerate(addresses):
            graph = bivy.Graph()
            graph.variable(name, np.zeros((7, 7, 7), "float32"))
            with bivy.Cluster({job: [address]}, secret=cluster.secret) as one:
                try:
                    bivy.Session(graph, one).close()
                except bivy.InputError:
                    holders.append(f"{job}{index}")
    return holders


def test_variables_spread_over_the_servers_by_size_unless_colocated(cluster):
    graph = bivy.Graph()
    big = graph.variable("big", np.zeros(1000, "float32"))
    for name in ("small", "tiny"):
        graph.variable(name, np.zeros(10, "float32"))
    with graph.colocate(big):
        graph.variable("beside", np.zeros(10, "float32"))
    with bivy.Session(graph, cluster):
        holders = [tasks_that_hold(cluster, name) for name in ("big", "small", "tiny", "beside")]
    assert holders == [["ps0"], ["ps1"], ["ps1"], ["ps0"]]


def test_a_profile_has_a_lane_for_each_task(cluster, tmp_path, capsys):
    graph, fetches = line("profiled")
    with bivy.Session(graph, cluster) as session:
        session.run(fetches, FEEDS, profile=tmp_path / "trace.json")
    assert len({event["pid"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}) >= 2
    assert "/job:ps/task:0" in capsys.readouterr().out


@pytest.mark.parametrize("device", ["/job:worker/task:3", "/job:chief", "/job:ps/task:0/cpu:1", "/jobs:ps"])
def test_a_device_that_is_not_there_is_named(cluster, device):
    def run():
        graph = bivy.Graph()
        with graph.device(device):
            value = graph.constant(1.0) + 1
        bivy.Session(graph, cluster).run(value)

    with pytest.raises(bivy.InputError, match=device):
        run()


def test_clients_that_disagree_on_a_shape_are_told_of_the_variable(cluster):
    with bivy.Session(line("disputed")[0], cluster), pytest.raises(bivy.InputError, match=r'"disputed".*4, 1.*3, 1'):
        bivy.Session(line("disputed", 4)[0], cluster)


def test_a_variable_cannot_be_on_two_tasks(cluster):
    graph = bivy.Graph()
    with graph.device("/job:ps/task:1"):
        graph.variable("twice", np.zeros((3, 1), "float32"))
    with bivy.Session(line("twice")[0], cluster), pytest.raises(bivy.InputError, match="is on /job:ps/task:0 already"):
        bivy.Session(graph, cluster)


def test_no_clients_addition_is_lost(cluster):
    def count(task):
        graph = bivy.Graph()
        total = graph.variable("counter", np.float32(0))
        with graph.device(f"/job:worker/task:{task}"):
            step = ops.assign(total, total + graph.input("x", ()) * 2)
        with bivy.Session(graph, cluster) as session:
            return max(session.run(step, {"x": 1}) for _ in range(100))

    with ThreadPoolExecutor(2) as pool:
        assert max(pool.map(count, [0, 1])) == 400


def test_a_session_goes_on_after_an_error_on_a_task(cluster):
    graph = bivy.Graph()
    rows = ops.take(graph.variable("looked up", np.arange(5, dtype="float32")), graph.input("ids", ("n",), "int64"))
    with graph.device("/job:worker/task:1"):
        total = ops.sum(rows)
    with bivy.Session(graph, cluster) as session:
        with pytest.raises(bivy.InputError, match="/job:ps"):
            session.run(total, {"ids": [9]})
        assert session.run(total, {"ids": [1, 4]}) == 5


@pytest.fixture
def servers(program, tmp_path, monkeypatch):
    """Starts `bivy server` for tasks of a cluster of two."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("BIVY_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        spec = {job: [f"127.0.0.1:{one.getsockname()[1]}"] for job, one in [("ps", first), ("worker", second)]}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    started = []

    def start(*flags, **variables):
        started.append(subprocess.Popen([program, "server", *map(str, flags)], env=os.environ | variables))
        return started[-1]

    start.spec, start.file = spec, tmp_path / "spec.json"
    yield start
    for server in started:
        server.kill()
        server.wait()


def test_servers_from_a_file_and_from_tf_config_end_after_their_last_client(servers, monkeypatch):
    config = json.dumps({"cluster": servers.spec, "task": {"type": "worker", "index": 0}})
    both = [servers("--job", "ps", "--task", 0, "--cluster", servers.file, "--linger", "1s")]
    both.append(servers("--linger", "1s", TF_CONFIG=config))
    monkeypatch.setenv("TF_CONFIG", config)
    with bivy.Cluster() as attached:
        assert_same_as_here(attached, *line("w"), FEEDS)
        with pytest.raises(bivy.InputError, match="BIVY_TOKEN"):
            bivy.Cluster(servers.spec, secret="another")
    assert [server.wait(60) for server in both] == [0, 0]


def test_a_task_that_never_started_is_named(servers):
    servers("--job", "ps", "--task", 0, "--cluster", servers.file)
    assert servers("--job", "ps", "--task", 1, "--cluster", servers.file).wait(60) == 2
    with pytest.raises(bivy.Error, match="/job:worker/task:0"):
        bivy.Cluster(servers.spec, wait=2)


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_dead_task_is_named(servers, how):
    victim, _ = (servers("--job", job, "--task", 0, "--cluster", servers.file) for job in ("ps", "worker"))
    graph, fetches = line("w")
    with bivy.Cluster(servers.spec) as attached, bivy.Session(graph, attached) as session:
        session.run(fetches, FEEDS)
        victim.send_signal(how)
        with pytest.raises(bivy.Error, match="/job:ps/task:0"):
            session.run(fetches, FEEDS)
