"""The composed ops give PyTorch's values and gradients."""

import numpy as np
import pytest

import bivy
from bivy import ops
from op_cases import CASES, assert_same, expected, gradients_of


@pytest.fixture(scope="module")
def built():
    """All cases share a graph, and so one engine."""
    graph = bivy.Graph()
    cases = {}
    for index, (name, case) in enumerate(CASES.items()):
        values, result, feeds = case.build(graph, f"{index}.")
        differentiable = case.differentiable and result.dtype == "float32"
        cases[name] = [result, *(gradients_of(result, values) if differentiable else [])], feeds
    with bivy.Session(graph) as session:
        yield session, cases


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(built, name):
    session, cases = built
    for actual, wanted in zip(session.run(*cases[name]), expected(CASES[name]), strict=True):
        assert_same(actual, wanted)


def test_float_remainders_are_exact():
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((2, 50_000)) * 10 ** rng.uniform(-8, 8, (2, 50_000))).astype("float32")
    graph = bivy.Graph()
    x, y = graph.input("a", ["batch"]), graph.input("b", ["batch"])
    with bivy.Session(graph) as session:
        fmod, remainder = session.run([ops.fmod(x, y), ops.remainder(x, y)], {"a": a, "b": b})
    np.testing.assert_array_equal(fmod, np.fmod(a, b))
    np.testing.assert_array_equal(remainder, np.remainder(a, b))


@pytest.mark.parametrize(("place", "wrong"), [((0, 3), 3), ((1, -1), -1), ((2, 0), 2)])
def test_an_id_out_of_range_does_not_land_in_the_next_row(place, wrong):
    graph = bivy.Graph()
    taken = ops.take_at(graph.constant(np.ones((2, 3), "float32")), [graph.input(name, [], "int64") for name in "ij"])
    with bivy.Session(graph) as session, pytest.raises(bivy.InputError, match=f"index {wrong} is outside"):
        session.run(taken, {"i": place[0], "j": place[1]})
