"""Training a user's own network: how columns reach it, what it gives back, and the options that go with it."""

import json

import numpy as np
import pandas as pd
import pytest

import bivy
from bivy import nn, ops

QUIET = {"verbose": False, "threads": 1}
PLAIN_SGD = {"optimizer": "sgd", "lr": 0.1, "shuffle": False, **QUIET}


def linear(row_shape, outputs, *, batch="batch", dtype="float32", name="x"):
    """A linear model without a loss, and its first weights."""
    graph = bivy.Graph()
    width = int(np.prod(row_shape))
    first = np.random.default_rng(0).normal(size=(width, outputs)).astype("float32") / 10
    x = ops.reshape(ops.cast(graph.input(name, (batch, *row_shape), dtype), "float32"), (batch, width))
    bias = graph.variable("head.bias", np.zeros(outputs, "float32"))
    graph.set_output("output", x @ graph.variable("head.weight", first) + bias)
    return bivy.Model(graph), first


def rows(count=40, shape=(2, 3), classes=3):
    random = np.random.default_rng(1)
    return {"x": random.normal(size=(count, *shape)).astype("float32"), "y": random.integers(classes, size=count)}


def softmax(scores):
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def test_one_step_predictions_and_scores_are_those_of_numpy(tmp_path):
    model, first = linear((2, 3), 3)
    data = rows()
    flat = data["x"].reshape(40, 6)
    run = bivy.train(data, label="y", model=model, batch=40, steps=1, out=tmp_path, **PLAIN_SGD)

    error = (softmax(flat @ first) - np.eye(3)[data["y"]]) / 40
    weights = run.weights()
    np.testing.assert_allclose(weights["head.weight"], first - 0.1 * flat.T @ error, atol=1e-6)
    scores = flat @ weights["head.weight"] + weights["head.bias"]
    predicted = run.predict({"x": data["x"]})
    np.testing.assert_allclose(np.stack(predicted["output"]), scores, atol=1e-6)
    np.testing.assert_allclose(predicted[[f"probability_{i}" for i in range(3)]], softmax(scores), atol=1e-6)
    assert predicted["prediction"].tolist() == scores.argmax(1).tolist()
    metrics = run.evaluate(data)
    assert metrics["loss"] == pytest.approx(-np.log(softmax(scores)[range(40), data["y"]]).mean(), rel=1e-5)
    assert metrics["accuracy"] == pytest.approx((scores.argmax(1) == data["y"]).mean())
    np.testing.assert_array_equal(run.predict({"x": flat})["prediction"], predicted["prediction"])


def test_a_saved_model_predicts_and_a_damaged_one_is_refused(tmp_path):
    model, first = linear((3,), 2, name="features")
    file = tmp_path / "net.bivy"
    model.save(file)
    x = rows(shape=(3,))["x"]
    np.testing.assert_allclose(np.stack(bivy.load(file).predict({"any": x})["prediction"]), x @ first, atol=1e-6)

    whole = file.read_bytes()
    for damaged in [whole[:-9], whole[:40], b"", b"PK\3\4 a zip file", whole[:-9] + b"x" + whole[-8:]]:
        file.write_bytes(damaged)
        with pytest.raises(bivy.InputError, match=r"net\.bivy"):
            bivy.load(file).predict({"features": x})


@pytest.mark.parametrize(
    ("dtype", "x", "message"),
    [
        ("float32", np.zeros((4, 3, 2)), r"lists of \[3, 2\], but the model takes \[2, 3\]"),
        ("float32", np.zeros(4), "a single value"),
        ("float32", [[0.0] * 6, [0.0] * 6, [0.0] * 5, [0.0] * 6], "a list of 5"),
        ("float32", np.full((4, 6), np.nan), "missing value"),
        ("float32", np.full((4, 6), 1e300), "takes float32"),
        ("int64", np.full((4, 6), 0.5), r'"0\.5", but the model takes int64'),
        ("int32", np.full((4, 6), 2**40), "takes int32"),
    ],
)
def test_rows_that_do_not_fit_are_refused(tmp_path, dtype, x, message):
    linear((2, 3), 1, dtype=dtype)[0].save(tmp_path / "net.bivy")
    with pytest.raises(bivy.InputError, match=message):
        bivy.load(tmp_path / "net.bivy").predict(pd.DataFrame({"x": list(x)}))


def shop():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"price": random.normal(50, 10, 300), "town": random.choice(["Ayr", "Bath", "Cork"], 300)})
    frame["sold"] = np.where((frame["price"] < 50) | (frame["town"] == "Cork"), "yes", "no")
    frame.loc[::30, "price"] = np.nan
    return frame


def test_fitted_columns_feed_floats_and_ids(tmp_path):
    frame = shop()
    price, town, _ = bivy.inspect(frame)["columns"]
    assert (price["width"], town["width"], town["vocabulary"]) == (2, 5, 5)
    graph = bivy.Graph()
    table = graph.variable("table", np.zeros((town["vocabulary"], 1), "float32"))
    looked_up = ops.take(table, graph.input("ids", ("batch",), "int64"))
    graph.set_output("output", nn.linear("dense", graph.input("x", ("batch", 7)), 1) + looked_up)
    inputs = {"x": ["price", "town"], "ids": ["town"]}
    options = {"label": "sold", "lr": 0.1, "epochs": 10, **QUIET}
    run = bivy.train(frame, model=bivy.Model(graph), inputs=inputs, out=tmp_path / "a", workers=2, **options)
    assert (run.predict(frame[["town", "price"]])["prediction"] == frame["sold"]).mean() > 0.93
    assert np.count_nonzero(run.weights()["table"]) == 3

    further = bivy.train(frame, model=str(run.path), out=tmp_path / "b", lr=0, steps=1, **QUIET)
    assert further.evaluate(frame) == run.evaluate(frame)
    with pytest.raises(bivy.InputError, match=r'gives 2 numbers for each row \("price" 2\)'):
        bivy.train(frame, model=bivy.Model(graph), inputs=inputs | {"x": ["price"]}, out=tmp_path / "c", **options)


def test_groups_have_their_own_rate_and_decay_or_are_frozen(tmp_path):
    model, first = linear((2, 3), 3)
    options = {"label": "y", "model": model, "batch": 40, "steps": 1, **PLAIN_SGD}
    plain = bivy.train(rows(), out=tmp_path / "plain", **options).weights()
    groups = {"head": {"lr": 0.2, "weight_decay": 0.5, "frozen": True}, "*.weight": {"frozen": False}}
    grouped = bivy.train(rows(), out=tmp_path / "grouped", groups=groups, **options).weights()
    expected = first + 2 * (plain["head.weight"] - first) - 0.2 * 0.5 * first
    np.testing.assert_allclose(grouped["head.weight"], expected, atol=1e-6)
    assert plain["head.bias"].all()
    assert not grouped["head.bias"].any()
    with pytest.raises(bivy.InputError, match=r'no parameter matches "haed\.bias"\. Did you mean "head\.bias"'):
        bivy.train(rows(), out=tmp_path / "wrong", groups={"haed.bias": {"lr": 1}}, **options)


@pytest.mark.parametrize(("workers", "parts"), [(1, 3), (2, 4), (3, 50)])
def test_accumulating_gives_the_whole_batchs_step_with_a_masked_loss_and_a_lazy_table(tmp_path, workers, parts):
    graph = bivy.Graph()
    table = graph.variable("table", np.linspace(-1, 1, 30, dtype="float32"), lazy=True)
    output = ops.take(table, graph.input("x", ("batch",), "int64"))
    label = graph.input("label", ("batch",))
    counts = ops.cast(label > 0, "float32")
    loss = ops.sum((output - label) ** 2 * counts) / ops.sum(counts)
    for name, value in {"output": output, "loss": loss, "validation_loss": loss}.items():
        graph.set_output(name, value)
    random = np.random.default_rng(3)
    data = {"x": random.integers(30, size=47), "y": random.normal(0.5, 1, size=47)}
    options = {"label": "y", "model": bivy.Model(graph), "batch": 19, "epochs": 2, "lr": 0.05, **QUIET}
    whole = bivy.train(data, out=tmp_path / "whole", **options)
    in_parts = bivy.train(data, out=tmp_path / "parts", workers=workers, accumulate=parts, **options)
    np.testing.assert_allclose(in_parts.weights()["table"], whole.weights()["table"], atol=1e-5)


def with_loss(loss_of, layer=lambda x: x):
    graph = bivy.Graph()
    output = layer(nn.linear("head", graph.input("x", ("batch", 2)), 2))
    graph.set_output("output", output)
    graph.set_output("loss", loss_of(output, graph.input("label", ("batch", 2))))
    return bivy.Model(graph)


def two_masks_and_a_penalty(output, label):
    high, low = ops.cast(label > 0.5, "float32"), ops.cast(label < 0, "float32")
    errors = (output - label) ** 2
    penalty = ops.sum(output.graph.variable("spare", np.ones(2, "float32")) ** 2)
    return ops.sum(errors * high) / ops.sum(high) + 0.5 * ops.sum(errors * (low / ops.sum(low))) + penalty


def dice_and_a_root(output, label):
    chances, truth = ops.sigmoid(output), ops.cast(label > 0, "float32")
    dice = 2 * ops.sum(chances * truth, [0]) / (ops.sum(chances, [0]) + ops.sum(truth, [0]))
    return ops.sqrt(ops.mean((output - label) ** 2)) - ops.mean(dice)


def a_sum_and_a_mean_of_stacked_rows(output, label):
    return ops.sum(output**2) * 0.1 + ops.mean(ops.concat([output - label, output], 0) ** 2)


PAIRS = dict(zip("xy", np.random.default_rng(5).normal(size=(2, 46, 2)), strict=True))


@pytest.mark.parametrize(
    ("loss_of", "workers"), [(two_masks_and_a_penalty, 2), (dice_and_a_root, 1), (a_sum_and_a_mean_of_stacked_rows, 1)]
)
def test_accumulating_is_exact_for_any_function_of_sums_over_rows(tmp_path, loss_of, workers):
    options = {"label": "y", "model": with_loss(loss_of), "batch": 23, "epochs": 2, "log_every": 1, **PLAIN_SGD}
    whole = bivy.train(PAIRS, out=tmp_path / "whole", **options)
    in_parts = bivy.train(PAIRS, out=tmp_path / "parts", accumulate=4, workers=workers, **options)
    assert [line["loss"] for line in in_parts.metrics] == pytest.approx([line["loss"] for line in whole.metrics], 1e-4)
    for name, weights in whole.weights().items():
        np.testing.assert_allclose(in_parts.weights()[name], weights, atol=1e-5)


@pytest.mark.parametrize("workers", [1, 2])
def test_accumulating_drops_what_the_whole_batch_would(tmp_path, workers):
    model = with_loss(lambda output, label: ops.mean(nn.dropout("drop", output, 0.5, "train") * label))
    options = {"label": "y", "model": model, "batch": 23, "steps": 3, **PLAIN_SGD}
    whole = bivy.train(PAIRS, out=tmp_path / "whole", **options)
    in_parts = bivy.train(PAIRS, out=tmp_path / "parts", accumulate=4, workers=workers, **options)
    for name, weights in whole.weights().items():
        np.testing.assert_allclose(in_parts.weights()[name], weights, atol=1e-5)


def test_accumulating_counts_the_same_random_mask_that_it_then_applies(tmp_path):
    def mean_of_ones(output, _):
        kept = ops.cast(nn.uniform("mask", output.graph, output.shape) < 0.5, "float32")
        return ops.sum((output * 0 + 1) * kept) / ops.sum(kept)

    options = {"label": "y", "batch": 23, "steps": 3, "log_every": 1, "accumulate": 4, **PLAIN_SGD}
    run = bivy.train(PAIRS, model=with_loss(mean_of_ones), out=tmp_path, **options)
    assert [line["loss"] for line in run.metrics] == pytest.approx([1] * 3)


@pytest.mark.parametrize(
    ("loss_of", "options"),
    [
        (lambda output, label: ops.mean(nn.log_softmax(output @ ops.transpose(label, [1, 0]))), {"accumulate": 2}),
        (lambda output, label: ops.mean((output - ops.mean(output, [0], True)) * label), {"accumulate": 2}),
        (lambda output, label: ops.mean(ops.flip(output, 0) * label), {"accumulate": 2}),
        (lambda output, label: ops.mean(output[1:] * label[:-1]), {"accumulate": 2}),
        (lambda output, label: ops.max(output - label, [0, 1]), {"accumulate": 2}),
        (dice_and_a_root, {"strategy": "ps-sync", "workers": 2}),
    ],
)
def test_a_loss_that_mixes_rows_is_not_run_in_parts(tmp_path, loss_of, options):
    with pytest.raises(bivy.InputError, match=r"(accumulate|ps-sync) runs each batch in parts.*mixes the rows"):
        bivy.train(PAIRS, label="y", model=with_loss(loss_of), out=tmp_path, **options, **PLAIN_SGD)


def test_batch_norm_sees_parts_of_a_batch_only_when_told_to(tmp_path):
    model = with_loss(lambda output, label: ops.mean(output * label), lambda x: nn.batch_norm("norm", x, "train"))
    options = {"label": "y", "accumulate": 2, "steps": 1, "batch": 46, "shuffle": False, **PLAIN_SGD}
    with pytest.raises(bivy.InputError, match=r'batch norm "norm".*model\.batch_norm=worker'):
        bivy.train(PAIRS, model=model, out=tmp_path / "a", **options)
    run = bivy.train(PAIRS, model={"name": model, "batch_norm": "worker"}, out=tmp_path / "b", **options)
    halves = (PAIRS["x"] @ model.weights()["head.weight"]).reshape(2, 23, 2)
    normed = (halves - halves.mean(1, keepdims=True)) / np.sqrt(halves.var(1, keepdims=True) + 1e-5)
    assert run.metrics[0]["loss"] == pytest.approx((normed.reshape(46, 2) * PAIRS["y"]).mean(), rel=1e-3)


def test_a_fixed_batch_trains_on_whole_batches_and_predicts_any_rows(tmp_path):
    options = {"label": "y", "model": linear((2, 3), 3, batch=8)[0], "epochs": 1, **QUIET}
    run = bivy.train(rows(40), out=tmp_path / "a", **options)
    assert json.loads((tmp_path / "a/summary.json").read_text())["steps"] == 5
    pd.testing.assert_frame_equal(run.predict(rows(11)), run.predict(rows(16))[:11])
    with pytest.raises(bivy.InputError, match="takes exactly 8 rows at a time"):
        bivy.train(rows(41), out=tmp_path / "b", **options)


def test_resuming_gives_the_same_weights_and_refuses_another_model(tmp_path):
    options = {"label": "y", "model": linear((2, 3), 3)[0], "batch": 8, **QUIET}
    unbroken = bivy.train(rows(), out=tmp_path / "a", steps=9, **options)
    bivy.train(rows(), out=tmp_path / "b", steps=4, **options)
    resumed = bivy.train(rows(), out=tmp_path / "b", steps=9, resume=True, **options)
    np.testing.assert_array_equal(resumed.weights()["head.weight"], unbroken.weights()["head.weight"])
    options["model"] = linear((2, 3), 4)[0]
    with pytest.raises(bivy.InputError, match="another model"):
        bivy.train(rows(), out=tmp_path / "b", steps=12, resume=True, **options)


def test_a_dry_run_measures_a_step_and_keeps_nothing(tmp_path):
    options = {"label": "y", "model": linear((2, 3), 3)[0], "workers": 2, "batch": 16, **QUIET}
    estimate = bivy.train(rows(), out=tmp_path / "run", dry_run=True, **options)
    assert (estimate.parameters, estimate.batch) == (21, 16)
    assert 21 * 4 <= estimate.sent_bytes <= 2 * 21 * 4
    assert estimate.state_bytes >= 3 * 21 * 4
    assert estimate.step_seconds > 0
    assert list(tmp_path.iterdir()) == []
