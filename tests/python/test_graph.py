"""Building graphs: values, lengths, and the calls into the library."""

import inspect
import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import bivy
from bivy import Dim, InputError, _core, _locate, nn, ops

SRC = Path(__file__).resolve().parents[2] / "src"
BATCH, LENGTH = Dim("batch"), Dim("length")


def run(fetches, **feeds):
    with bivy.Session(fetches[0].graph, threads=1) as session:
        return session.run(fetches, feeds)


def test_lengths_are_polynomials_that_collapse_to_numbers():
    assert type(BATCH + 3 - BATCH) is int
    assert {2 * BATCH * LENGTH + 1: "found"}[1 + LENGTH * (BATCH + BATCH)] == "found"
    assert repr(26 * BATCH - 1) == "26*batch - 1"
    assert Dim("batch") != "batch"
    lengths = [BATCH, 3 * LENGTH, BATCH + 1, BATCH * LENGTH - 2 * BATCH, 5 - LENGTH, np.int64(4)]
    for a, b in itertools.product(lengths, repeat=2):
        assert a * b // b == a
    for a, b in [(BATCH, 2), (BATCH + 1, BATCH), (6, BATCH), (BATCH, LENGTH)]:
        with pytest.raises(InputError, match="cannot be divided exactly"):
            a // b


def test_lengths_pass_through_the_library_and_back():
    x = bivy.Graph().input("x", ("batch", LENGTH, 4), np.int32)
    assert (x.shape, x.dtype, x.ndim) == ((BATCH, LENGTH, 4), "int32", 3)
    assert ops.reshape(x, (2 * BATCH, -1)).shape == (2 * BATCH, 2 * LENGTH)
    assert ops.pad(x, 1, 1, BATCH).shape[1] == LENGTH + BATCH + 1


def test_operators_agree_with_numpy():
    a, b = np.float32([[1.5, -2], [3, 0.5]]), np.float32([2, -2])
    formulas = [
        *("a + b", "1 - a", "a * 2.5", "a / b", "3 / a", "-a", "abs(a)", "a ** 2", "a ** 3", "2 ** a", "a @ a"),
        *("a // b", "a % 2", "7 % a", "a < b", "a <= b", "1 > a", "a >= b", "a == b", "a != -2"),
        *("~(a < b) & (a > 1) | (a == 1.5)", "array - a", "a * array", "array @ a", "array < a", "a + np.float64(1)"),
        *("a * [1, 2]", "a - np.inf"),
    ]
    graph = bivy.Graph()
    shared = {"array": np.array([[1.0, 2], [3, 4]]), "np": np}
    values = [eval(formula, {"a": graph.constant(a), "b": graph.constant(b), **shared}) for formula in formulas]
    for formula, result in zip(formulas, run(values), strict=True):
        np.testing.assert_allclose(result, eval(formula, {"a": a, "b": b, **shared}), rtol=1e-6, err_msg=formula)


def test_a_length_is_an_operand_and_large_integers_stay_exact():
    graph = bivy.Graph()
    ids = graph.input("ids", ["batch"], "int64")
    exact, scaled = run([ids + (2**62 + 1), ids * BATCH], ids=[1, 2, 3])
    assert exact.tolist() == [2**62 + 2, 2**62 + 3, 2**62 + 4]
    assert scaled.tolist() == [3, 6, 9]


def test_indexing_agrees_with_numpy():
    array = np.arange(60, dtype="float32").reshape(3, 4, 5)
    s = np.s_
    anywhere = [
        1,
        -1,
        s[1:],
        s[:-1],
        s[:2],
        s[-2:],
        s[:, 2],
        s[..., ::2],
        s[0, None, ..., -1],
        s[::-1],
        s[()],
        s[0:3:2],
    ]
    anywhere += [s[:, 3:0:-2], s[:, 2:2], s[:, -9:9], s[:, ::-1, 1:4], s[np.int64(2), 1, 0], s[None]]
    graph = bivy.Graph()
    values = [x[index] for x in (graph.constant(array), graph.input("x", ("batch", 4, 5))) for index in anywhere]
    for index, result in zip(anywhere * 2, run(values, x=array), strict=True):
        np.testing.assert_array_equal(result, array[index], err_msg=str(index), strict=True)


def test_indexing_refuses_what_it_cannot_do():
    x = bivy.Graph().input("x", ("batch", 4))
    for index in [np.s_[:, 4], np.s_[0, 0, 0], np.s_[..., ...]]:
        with pytest.raises(IndexError):
            x[index]
    for index in [[0, 1], True, 0.5, x, np.s_[::2], np.s_[3:0:-1], np.array([0])]:
        with pytest.raises(InputError):
            x[index]
    with pytest.raises(InputError, match="inside the whole"):
        run([x[:3]], x=np.zeros((2, 4)))
    with pytest.raises(TypeError):
        list(x)
    with pytest.raises(TypeError):
        bool(x > 0)


def test_errors_name_the_op_the_scope_and_the_shapes():
    graph = bivy.Graph()
    x = graph.input("x", ("batch", 6))
    with pytest.raises(InputError, match=r'matmul in "block.hidden".*\[batch, 6\].*\[5, 2\]'):  # noqa: SIM117
        with graph.scope("block"), graph.scope("hidden"):
            x @ np.zeros((5, 2))
    with pytest.raises(InputError, match=r"^matmul: "):
        x @ x


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + bivy.Graph().constant(1.0), "different graphs"),
        (lambda x: x + ops.cast(x, "int32"), "int32"),
        (lambda x: ops.cast(x, "int32") * 0.5, "0.5 cannot be held as int32"),
        (lambda x: ops.cast(x, "float64"), "no type float64"),
        (lambda x: ops.exp(2.0), "exp, argument 1: must be a value of a graph"),
        (lambda x: ops.argmax(x, 0.5), "argument 2: must be a whole number"),
        (lambda x: ops.argmax(x, 2**70), "argument 2: must be a whole number"),
        (lambda x: ops.exp(object()), "cannot take"),
        (lambda x: nn.attention(x, x, x, {"casual": True}), 'Did you mean "causal"'),
        (lambda x: nn.dropout("drop", x, 0.5, "training"), '"train" or "evaluate"'),
        (lambda x: _core.call("max", x), "does not take 1 argument"),
        (lambda x: _core.call("exp", x, x), "does not take 2 arguments"),
        (lambda x: _core.call("nothing", x), "no function"),
        (lambda x: x.graph.constant("text"), "real numbers"),
        (lambda x: x.graph.constant(1e300), "cannot hold"),
        (lambda x: x.graph.input("\ud800", [1]), "input"),
        (lambda x: [x.graph.variable("w", [n]) for n in (1.0, 2.0)], "already declared"),
        (lambda x: bivy.gradients(x, [x]), "scalar"),
        (lambda x: bivy.optim.Adam(-1), "lr must be at least 0"),
        (lambda x: bivy.optim.SGD().minimize(ops.sum(x)), "nothing to train"),
    ],
)
def test_mistakes_are_input_errors(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(bivy.Graph().input("x", ("batch", 2)))


def test_defaults_are_the_same_through_the_library_and_the_wrappers():
    graph = bivy.Graph()
    x = graph.constant([[-4.0, -0.5], [0.5, 4]])
    names = ["leaky_relu", "elu", "hard_tanh", "hard_sigmoid", "softmax", "log_softmax"]
    results = run([*(_core.call(name, x) for name in names), *(getattr(nn, name)(x) for name in names)])
    np.testing.assert_array_equal(results[: len(names)], results[len(names) :])


@pytest.mark.parametrize(
    ("module", "headers"),
    [
        (ops, ["graph/ops", "nn/arrays"]),
        (nn, ["nn/activations", "nn/layers", "nn/losses", "nn/norms", "nn/sequences", "nn/spatial"]),
    ],
)
def test_every_function_of_the_headers_has_a_row_and_a_wrapper(module, headers):
    text = "".join((SRC / f"{header}.h").read_text() for header in headers)
    declared = {}
    for name, parameters in re.findall(r"^[A-Z]\w+ (\w+)\(([^;]*)\);", text, re.MULTILINE):
        declared.setdefault(name, [part.split("=")[0].split()[-1] for part in parameters.split(",")])
    assert len(declared) > 30
    for name, parameters in declared.items():
        assert list(inspect.signature(getattr(module, name)).parameters) == parameters, name
        with pytest.raises(InputError, match="does not take 0 arguments"):
            _core.call(name)


def test_variables_are_copied_and_shared_by_name():
    graph = bivy.Graph()
    first = np.ones(2, "float32")
    w, again = graph.variable("w", first), graph.variable("w", [1.0, 1.0])
    first[:] = 5
    (gradient,) = bivy.gradients(ops.sum(w * again), [w])
    assert run([gradient])[0].tolist() == [2, 2]


def test_the_library_shares_nothing_with_the_process_around_it():
    listed = subprocess.run(["ldd", _locate.library()], capture_output=True, text=True, check=True).stdout
    needed = {re.sub(r"\.so.*", "", Path(line.split()[0]).name) for line in listed.splitlines()}
    assert {name for name in needed if not name.startswith(("ld-", "linux-"))} <= {
        "libc",
        "libm",
        "libpthread",
        "libdl",
    }
