"""An exported network gives in ONNX Runtime what it gives in Bivy. tests/e2e/test_export.py has the preprocessing."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import bivy
from bivy import nn, ops
from op_cases import AWKWARD, CASES, B, Case, assert_same, expected, gradients_of, normal, pairs, tied, whole


def exported(model, folder):
    path = folder / "model.onnx"
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options)


def model_of(*results):
    graph = results[0].graph
    for index, result in enumerate(results):
        graph.set_output(f"output_{index}" if index else "output", result)
    return bivy.Model(graph)


# Many cases share a model, since a small one costs as much to export, but not all: a large one is slow to load.
@pytest.mark.parametrize("first", range(10))
def test_composed_ops(tmp_path, first):
    """Gradients come too, since they use pads and scatters in every way."""
    graph = bivy.Graph()
    results, feeds = {}, {}
    for index, (name, case) in enumerate(list(CASES.items())[first::10]):
        values, result, own_feeds = case.build(graph, f"{index}.")
        with_gradients = case.differentiable and result.dtype == "float32" and not name.startswith("conv")
        results[name] = [result, *(gradients_of(result, values) if with_gradients else [])]
        feeds |= own_feeds
    model = model_of(*(value for values in results.values() for value in values))
    arrays = iter(exported(model, tmp_path).run(None, feeds))
    for name, values in results.items():
        for wanted in expected(CASES[name])[: len(values)]:
            assert_same(next(arrays), wanted, name)


def assert_same_in_both(cases, folder):
    graph = bivy.Graph()
    built = [Case(ours, None, arrays, False).build(graph, f"{i}.") for i, (ours, *arrays) in enumerate(cases)]
    results = [result for _, result, _ in built]
    feeds = {name: array for *_, own in built for name, array in own.items()}
    with bivy.Session(graph) as session:
        wanted = session.run(results, feeds)
    actual = exported(model_of(*results), folder).run(None, feeds)
    for index, array in enumerate(wanted):
        assert_same(actual[index], array, f"case {index}")


def test_primitives_where_onnx_has_other_rules(tmp_path):
    longs = pairs(0, 1, -1, 5, 2**31, 2**32 + 1, -(2**31) - 1, 2**62 + 1, 2**63 - 1, -(2**63), dtype="int64")
    truths = pairs(0, 1, dtype="bool")
    binary = [ops.maximum, ops.minimum, ops.equal, lambda a, b: a < b, lambda a, b: a <= b]
    cases = [
        *[(lambda x, to=to: ops.cast(x, to), AWKWARD) for to in ["bool", "int32", "int64"]],
        *[(op, *sides) for op in binary for sides in [longs, truths, pairs(0, 1, np.inf, np.nan)]],
        *[(op, AWKWARD) for op in [ops.relu, ops.log1p, ops.argsort, ops.atan, ops.sigmoid, ops.tanh, ops.erf]],
        *[(lambda x: ops.max(x, 1), x) for x in [AWKWARD, longs[0][:, :6], longs[0][:, :8], truths[0]]],
        *[(lambda x: ops.max(x[:, :0], 1), x) for x in [AWKWARD, longs[0], truths[0]]],
        (lambda x: ops.sum(x[:, :8], 1), longs[0]),
        (lambda x: ops.cast(x, "int32"), longs[0]),
        (lambda x: ops.log1p(x * 1e-9) * 1e9, normal(B, 3)),
        (ops.quotient, *longs),
        (ops.pow, *pairs(0, -2, 0.5, 3)),
        (lambda a, b: ops.where(a, b, ops.logical_not(b)), *truths),
        (lambda x: ops.argsort(ops.pad(x, 1, 1, 2)), truths[0]),
        (lambda x, i: ops.take(x, i, 2, 1), normal(B, 2, 4, 3), whole(0, 4, B, 2, 5)),
        (lambda x, i, u: ops.scatter_set(x, i, u, 1), normal(B, 3), whole(0, 3, 2, 4), normal(B, 2, 4)),
    ]
    assert_same_in_both(cases, tmp_path)


def rearranged(x, seed):
    """A few steps that move axes about, each of which the exporter may put off."""
    random = np.random.default_rng(seed)
    for _ in range(8):
        axis = int(random.integers(x.ndim))
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        step = random.integers(8)
        if step <= 1:
            x = ops.transpose(x, random.permutation(x.ndim).tolist())
        elif step == 2 and after:
            x = ops.reshape(x, [*before, length * after[0], *after[1:]])
        elif step == 3 and isinstance(length, int) and length % 2 == 0:
            x = ops.reshape(x, [*before, 2, 1, length // 2, *after])
        elif step == 4:
            x = x - ops.broadcast(ops.max(x, axis, True), x.shape)
        elif step == 5:
            x = ops.concat([ops.flip(x, axis), ops.slice(x, axis, 0, 1)], axis)
        elif step == 6 and x.ndim < 6:
            x = ops.broadcast(ops.expand_dims(x, axis), [*before, 2, length, *after])
    return x


def test_random_rearrangements(tmp_path):
    cases = [(lambda x, seed=seed: rearranged(x, seed), tied(B, 4, 1, 6)) for seed in range(60)]
    assert_same_in_both(cases, tmp_path)


def test_a_pytorch_classifier_of_images_needs_no_transpose(tmp_path):
    torch.manual_seed(0)
    layers = torch.nn
    module = layers.Sequential(
        *[layers.Conv2d(2, 4, 3, padding=1), layers.BatchNorm2d(4), layers.ReLU(), layers.MaxPool2d(3, 2, 1)],
        *[layers.Conv2d(4, 4, 3, groups=2), layers.GroupNorm(2, 4), layers.Upsample(scale_factor=2), layers.Dropout()],
        *[layers.ConvTranspose2d(4, 6, 2, 2), layers.AdaptiveAvgPool2d(2), layers.Flatten(), layers.Linear(24, 3)],
    )
    x, y = normal(16, 2, 8, 8), whole(0, 3, 16)
    model = bivy.from_torch(
        module, inputs={"x": torch.tensor(x)}, target=torch.tensor(y), loss=torch.nn.functional.cross_entropy
    )
    run = bivy.train({"x": x, "y": y}, label="y", model=model, steps=3, batch=8, out=tmp_path / "run", verbose=False)
    session = exported(run, tmp_path)
    assert [(given.name, given.shape) for given in session.get_inputs()] == [("x", ["batch", 2, 8, 8])]
    assert [output.name for output in session.get_outputs()] == ["output", "prediction", "probabilities"]
    output, prediction, probabilities = session.run(None, {"x": x[:5]})
    run.load_into(module)
    assert_same(output, module.eval()(torch.tensor(x[:5])).detach().numpy())
    wanted = run.predict({"x": x[:5]})
    np.testing.assert_array_equal(prediction, wanted["prediction"])
    assert_same(probabilities, wanted.filter(like="probability_").to_numpy())
    graph = onnx.load(tmp_path / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    assert [node.name for node in graph.node if node.op_type == "Transpose" and node.input[0] not in weights] == []
    assert {node.domain for node in graph.node} == {""}


def test_fitted_inputs_beside_a_raw_one(tmp_path):
    table = pd.DataFrame({"age": [20, None, 35.5, 50] * 9, "job": list("abc") * 12, "town": list("uv") * 18})
    table = table.assign(extra=normal(36), y=normal(36))
    graph = bivy.Graph()
    town = nn.embedding("town", graph.input("home", ["batch"], "int64"), 4, 2)
    joined = ops.concat([graph.input("x", ["batch", 7]), town, graph.input("extra", ["batch", 1])], 1)
    model = model_of(nn.linear("linear", joined, 1))
    inputs = {"x": ["age", "job"], "home": ["town"]}
    run = bivy.train(table, label="y", model=model, inputs=inputs, steps=3, out=tmp_path / "run", verbose=False)

    rows = pd.DataFrame({"age": [np.nan, 41], "job": ["new", "b"], "town": ["v", ""], "extra": [0.5, -1]})
    feeds = {"age": rows["age"].to_numpy("float32"), "extra": rows[["extra"]].to_numpy("float32")}
    feeds |= {name: rows[name].to_numpy(object) for name in ["job", "town"]}
    output, prediction = exported(run, tmp_path).run(["output", "prediction"], feeds)
    assert_same(prediction, run.predict(rows)["prediction"].to_numpy("float32"))
    assert_same(output, prediction[:, None])


def test_a_fixed_batch_stays_fixed_and_an_input_may_be_the_output(tmp_path):
    session = exported(model_of(bivy.Graph().input("x", [4, 2])), tmp_path)
    assert session.get_inputs()[0].shape == [4, 2]
    x = normal(4, 2)
    assert_same(session.run(["output"], {"x": x})[0], x)


@pytest.mark.parametrize("wrong", [-1, -4, 4])
def test_an_id_outside_a_table_fails_the_run(tmp_path, wrong):
    session = exported(model_of(nn.embedding("words", bivy.Graph().input("ids", ["batch"], "int64"), 4, 2)), tmp_path)
    with pytest.raises(InvalidArgument, match="words"):
        session.run(None, {"ids": np.array([0, wrong])})


@pytest.mark.parametrize(
    ("layer", "saying"),
    [
        (lambda x: nn.batch_norm("norm", x, "train"), 'changes "norm.running_mean"'),
        (lambda x: nn.dropout("noise", x, 0.5, "train"), 'uses random in "noise"'),
    ],
)
def test_what_onnx_cannot_express_is_refused(tmp_path, layer, saying):
    with pytest.raises(bivy.InputError, match=saying):
        model_of(layer(bivy.Graph().input("x", ["batch", 2]))).export(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []
