"""Running graphs, and the life of the engine behind a session."""

import _thread
import gc
import json
import os
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bivy
from bivy import InputError, _engine, nn, ops
from processes import engines_of, living_in, wait_for


@pytest.fixture
def x():
    return bivy.Graph().input("x", ("batch",))


@pytest.fixture
def session(x):
    with bivy.Session(x.graph, threads=1) as session:
        yield session


def test_the_example_of_the_manual():
    xs = np.random.default_rng(0).normal(size=(32, 3))
    ys = xs @ [[1], [2], [3]]
    g = bivy.Graph()
    with g.device("/job:ps/task:0"):
        w = g.variable("w", np.zeros((3, 1), "float32"))
    with g.device("/job:worker/task:0/cpu:0"):
        x, y = g.input("x", ("batch", 3)), g.input("y", ("batch", 1))
        loss = bivy.ops.mean((x @ w - y) ** 2)
    step = bivy.optim.SGD(0.1).minimize(loss)
    assert '"device":"/job:ps/task:0"' in g._write()[0]
    with bivy.Session(g) as session:
        losses = [session.run([loss, step], {"x": xs, "y": ys})[0] for _ in range(100)]
        assert losses[0] == pytest.approx(np.mean(ys**2))
        np.testing.assert_allclose(session.variables()["w"], [[1], [2], [3]], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"lr": 0.1, "betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("AdamW", {"lr": 0.1}),
        ("Adagrad", {"lr": 0.1, "eps": 0.1}),
        ("RMSprop", {"alpha": 0.9, "momentum": 0.5}),
    ],
)
def test_optimizers_follow_pytorch(name, settings):
    import torch

    graph = bivy.Graph()
    w = graph.variable("w", [1.0, -2.0, 3.0])
    frozen = graph.variable("frozen", 0.5, trainable=False)
    step = getattr(bivy.optim, name)(**settings).minimize(ops.sum(ops.sin(w * frozen) * w))
    theirs = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
    optimizer = getattr(torch.optim, name)([theirs], **settings)
    with bivy.Session(graph, threads=1) as session:
        for _ in range(20):
            session.run(step)
            optimizer.zero_grad()
            (torch.sin(theirs * 0.5) * theirs).sum().backward()
            optimizer.step()
        np.testing.assert_allclose(session.run(w), theirs.detach(), rtol=1e-4, atol=1e-5)


def test_variables_keep_their_values_as_the_graph_grows(x, session):
    total = x.graph.variable("total", 10.0)
    add = ops.assign(total, total + ops.sum(x))
    assert session.run(add, {x: [1, 2]}) == 13
    later = x.graph.variable("later", 100.0)
    assert session.run((total + later, add), {"x": [1]}) == [113, 14]
    assert session.variables() == {"total": 14, "later": 100}
    assert session.run([]) == []


def test_the_seed_decides_first_values():
    graph = bivy.Graph()
    nn.linear("layer", graph.input("x", ("batch", 3)), 2)
    a, b, c = (bivy.Session(graph, threads=1, seed=seed).variables()["layer.weight"] for seed in (1, 1, 2))
    assert (a == b).all()
    assert (a != c).all()


def test_feeds_are_converted_without_loss(x, session):
    ids, flags = x.graph.input("ids", ["n"], "int32"), x.graph.input("flags", ["n"], "bool")
    large = np.arange(2_000_000, dtype=">f8")[::-2]
    np.testing.assert_array_equal(session.run(x, {x: large}), large.astype("float32"), strict=True)
    np.testing.assert_array_equal(session.run(x, {x: [np.nan, -np.inf, 0.1]}), np.float32([np.nan, -np.inf, 0.1]))
    assert session.run(x + 1, {x: []}).shape == (0,)
    assert [a.tolist() for a in session.run([ids, flags], {ids: [2.0, 3], flags: [0, 1]})] == [[2, 3], [False, True]]
    lossy = [(x, [1e40]), (x, [2**24 + 1]), (x, [1j]), (x, ["1"]), (x, [[1], [1, 2]]), (x, [None]), (flags, [2])]
    lossy += [(ids, [0.5]), (ids, [2**31]), (ids, [np.nan]), (ids, [2**70]), (x, np.ma.masked_equal([1, 2], 1))]
    for value, given in lossy:
        with pytest.raises(InputError, match='the input "'):
            session.run(value, {value: given})


def test_a_session_goes_on_after_mistakes(x, session):
    looked_up = ops.take(x, x.graph.input("ids", [1], "int64"))
    mistakes = [
        (x, {}, 'needs the input "x"'),
        (x, {"x": [[1]]}, r"must be float32\[batch\]"),
        (x, {"x": [1], "idz": [0]}, 'Did you mean "ids"'),
        (x, {x + 1: [1]}, "no input"),
        (looked_up, {"x": [1], "ids": [5]}, "5"),
        (bivy.Graph().constant(1), {}, "own graph"),
        ("x", {}, "own graph"),
    ]
    for fetch, feeds, message in mistakes:
        with pytest.raises(ValueError, match=message) as caught:
            session.run(fetch, feeds)
        assert caught.type is InputError
    assert session.run(looked_up, {"x": [7], "ids": [0]}) == [7]


def test_threads_share_a_session_while_they_add_to_its_graph(x, session):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: session.run(x * n, {x: [n]})[0], range(40)))
    assert results == [n * n for n in range(40)]


def test_the_engine_ends_when_the_session_is_closed_or_dropped(x):
    before = engines_of()
    closed, dropped = bivy.Session(x.graph), bivy.Session(x.graph)
    assert len(engines_of() - before) == 2
    closed.close()
    closed.close()
    del dropped
    gc.collect()
    assert engines_of() <= before
    with pytest.raises(bivy.Error, match="closed"):
        closed.run(x, {x: [1]})


def test_a_crash_is_an_error(x, session):
    os.kill(session._engine._process.pid, signal.SIGKILL)
    with pytest.raises(bivy.Error, match="signal 9") as caught:
        session.run(x, {x: np.zeros(1_000_000)})
    assert caught.type is bivy.Error


def test_a_program_that_cannot_serve_is_reported_with_its_last_words(x, tmp_path, monkeypatch):
    monkeypatch.setattr(_engine, "PROTOCOL", 0)
    with pytest.raises(bivy.Error, match="Install it again"):
        bivy.Session(x.graph)
    monkeypatch.setenv("BIVY_RUNTIME", str(tmp_path))
    with pytest.raises(bivy.Error, match="is missing"):
        bivy.Session(x.graph)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bivy").write_text("#!/bin/sh\necho a library is missing >&2\nexit 127\n")
    (tmp_path / "bin/bivy").chmod(0o755)
    with pytest.raises(bivy.Error, match=r"status 127.*\na library is missing"):
        bivy.Session(x.graph)


def test_the_engine_is_not_for_people(program):
    done = subprocess.run([program, "engine"], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert (done.returncode, "import bivy" in done.stderr) == (2, True)


@pytest.mark.parametrize(("rows", "stuck_in"), [(1, "_wait"), (5_000_000, "ask")], ids=["waiting", "sending"])
def test_an_interrupted_run_leaves_the_session_usable(x, session, rows, stuck_in):
    count = x.graph.variable("count", 0.0)
    tick = ops.assign(count, count + 1)
    session.run(tick)
    engine = session._engine
    os.kill(engine._process.pid, signal.SIGSTOP)

    def interrupt():
        main = threading.main_thread().ident
        wait_for(lambda: rows == 1 or not select.select([], [engine._socket], [], 0)[1])
        wait_for(lambda: sys._current_frames()[main].f_code.co_name == stuck_in)
        _thread.interrupt_main()
        os.kill(engine._process.pid, signal.SIGCONT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(tick, {x: np.zeros(rows, "float32")})
    assert session.run(tick) == 3


FORKS = """
import os, sys, bivy
x = bivy.Graph().constant(1.0)
session = bivy.Session(x.graph)
if os.fork() == 0:
    try:
        session.run(x)
    except bivy.Error as error:
        print(error, bivy.Session(x.graph).run(x + 1))
    sys.exit()
os.wait()
print(session.run(x), session._engine._process.pid, flush=True)
if os.fork() == 0:
    sys.stdin.read()
os._exit(0)
"""


def test_a_forked_child_neither_uses_nor_ends_nor_keeps_its_parents_engine():
    with subprocess.Popen([sys.executable, "-c", FORKS], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as p:
        assert p.stdout.readline().endswith("Open another after a fork. 2.0\n")
        value, engine = p.stdout.readline().split()
        assert value == "1.0"
        wait_for(lambda: not living_in(int(engine)))


def test_a_run_can_be_profiled(tmp_path, capsys):
    graph = bivy.Graph()
    x = graph.input("x", ("batch", 256))
    name = 'a "layer"\nof mine'
    y = nn.linear(name, x, 256)
    feeds = {"x": np.ones((512, 256))}
    with bivy.Session(graph, threads=2) as session:
        expected = session.run(y, feeds)
        np.testing.assert_array_equal(session.run(y, feeds, profile=tmp_path / "trace.json"), expected)
        with pytest.raises(FileNotFoundError):
            session.run(y, feeds, profile=tmp_path / "missing" / "trace.json")
    assert any(
        line.startswith('a "layer"?of mine') and "matmul" in line for line in capsys.readouterr().out.splitlines()
    )
    names = [event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]]
    assert any(each.startswith(f"{name}: matmul") for each in names)
    assert "compile" not in names
