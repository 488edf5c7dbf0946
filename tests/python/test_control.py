"""Loops, branches and least squares. tests/exec checks their gradients against finite differences."""

import re

import numpy as np
import pytest

import bivy
from bivy import ops

RANDOM = np.random.default_rng(0)


def run(fetches, **feeds):
    with bivy.Session((fetches[0] if isinstance(fetches, list) else fetches).graph, threads=2) as session:
        return session.run(fetches, feeds)


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (4, 4)])
def test_lstsq_gives_numpys_answer_at_any_rank(shape):
    a, b = RANDOM.normal(size=(5, *shape)).astype("float32"), RANDOM.normal(size=(5, shape[0], 2))
    a[0], a[1, :, 0], a[2, 0] = 0, a[1, :, 1], a[2, 1]
    graph = bivy.Graph()
    items = graph.input("a", ("n", *shape)), graph.input("b", ("n", shape[0], 2))
    expected = [np.linalg.lstsq(*pair, rcond=1e-6)[0] for pair in zip(a, b, strict=True)]
    for found in run([ops.lstsq(*items), ops.map_fn(lambda pair: ops.lstsq(*pair), items)], a=a, b=b):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("length", [0, 1, 9])
def test_a_scan_with_two_states_and_a_branch_inside(length):
    graph = bivy.Graph()

    def step(state, item):
        total, count = state
        return ops.cond(item > 0, lambda: (total + item, count + 1), lambda: (total, count))

    xs = RANDOM.normal(size=length)
    totals, counts = run(list(ops.scan(step, graph.input("x", ("n",)), (0.0, 0))), x=xs)
    np.testing.assert_allclose(totals, np.cumsum(np.maximum(xs, 0)), rtol=1e-5)
    np.testing.assert_array_equal(counts, np.cumsum(xs > 0))


def test_only_the_chosen_branch_runs():
    graph = bivy.Graph()
    table, index = graph.constant([1.0, 2.0]), graph.input("index", (), "int64")
    value = ops.cond(index < 2, lambda: ops.take(table, index), lambda: -1.0)
    assert [run(value, index=i) for i in (1, 7)] == [2, -1]
    with pytest.raises(bivy.InputError, match="-5"):
        run(value, index=-5)


def test_a_recurrence_learns_a_variable_that_its_body_uses():
    graph = bivy.Graph()
    decay, xs = graph.variable("decay", np.float32(0)), graph.constant(RANDOM.normal(size=(20, 8)))
    found, wanted = (ops.scan(lambda state, x, rate=rate: rate * state + x, xs, np.zeros(8)) for rate in (decay, 0.5))
    step = bivy.optim.SGD(0.1).minimize(ops.mean((found - wanted) ** 2))
    with bivy.Session(graph) as session:
        for _ in range(100):
            session.run(step)
        assert session.run(decay) == pytest.approx(0.5, abs=1e-4)


def test_the_profiler_says_how_parallel_a_map_ran(tmp_path, capsys):
    graph = bivy.Graph()
    solved = ops.map_fn(
        lambda a: ops.lstsq(a, a), graph.constant(RANDOM.normal(size=(8, 20, 20))) + graph.input("x", ())
    )
    with bivy.Session(graph, threads=2) as session:
        session.run(solved, {"x": 1}, profile=tmp_path / "trace.json")
    assert re.search(r"(?s)map_fn over 8 items.*Parallelism: .* of 2 threads", capsys.readouterr().out)


def test_mistakes():
    graph = bivy.Graph()
    xs, w = graph.input("x", ("n", 2)), graph.variable("w", np.zeros(2, "float32"))
    with pytest.raises(bivy.InputError, match="must keep its type and shape"):
        ops.scan(lambda state, x: state + x, xs, 0.0)
    with pytest.raises(bivy.InputError, match="branches must agree"):
        ops.cond(ops.sum(w) > 0, lambda: w, lambda: xs)
    with pytest.raises(bivy.InputError, match="assign"):
        ops.map_fn(lambda x: ops.assign(w, x), xs)
    with pytest.raises(bivy.InputError, match="same random numbers"):
        ops.map_fn(lambda x: bivy.nn.dropout("noise", x, 0.5, "train"), xs)
    leaked = []
    ops.map_fn(lambda x: leaked.append(x + 1) or x, xs)
    with pytest.raises(bivy.InputError, match="outside"):
        run(leaked[0], x=np.zeros((1, 2)))
