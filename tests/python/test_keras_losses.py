"""The compiled loss, beside Keras's own."""

import keras
import numpy as np
import pytest
from keras import layers, losses, ops

import bivy
from keras_support import given, graph_of, quick_keras_weights  # noqa: F401

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.normal(0, 2, (4, 3)).astype("float32")
CHANCES = RANDOM.uniform(0.05, 0.95, (4, 3)).astype("float32")
CLASSES = np.array([2, 0, 1, 2])
ONE_HOT = np.eye(3, dtype="float32")[CLASSES]


class Quartic(keras.Loss):
    def call(self, y_true, y_pred):
        return ops.convert_to_tensor([1.0, 2.0, 3.0]) * (y_true - y_pred) ** 4


def value_of(model, feeds, output="loss"):
    graph = graph_of(model)
    with bivy.Session(graph) as session:
        return session.run(graph.outputs[output], feeds)


def passing_through(loss, **options):
    model = keras.Sequential([given(3), layers.Identity()])
    model.compile(loss=loss, **options)
    return model


@pytest.mark.parametrize(
    ("loss", "label", "output"),
    [
        *((name, CHANCES, SCORES) for name in ["mse", "mae", "mape", "msle", "huber", "log_cosh", "cosine_similarity"]),
        *((name, ONE_HOT, SCORES) for name in ["hinge", "squared_hinge", "categorical_hinge"]),
        *((name, ONE_HOT, CHANCES) for name in ["kld", "poisson", "dice", "tversky"]),
        ("hinge", 2 * ONE_HOT - 1, SCORES),
        ("categorical_crossentropy", ONE_HOT, CHANCES),
        ("sparse_categorical_crossentropy", CLASSES, CHANCES),
        ("sparse_categorical_crossentropy", CLASSES, 1 - ONE_HOT),
        (losses.binary_crossentropy, ONE_HOT, CHANCES),
        (losses.BinaryCrossentropy(from_logits=True, label_smoothing=0.2), ONE_HOT, SCORES),
        (losses.BinaryFocalCrossentropy(apply_class_balancing=True, from_logits=True), ONE_HOT, SCORES),
        (losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1, reduction="sum"), ONE_HOT, SCORES),
        (losses.CategoricalFocalCrossentropy(), ONE_HOT, CHANCES),
        (losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=2), CLASSES, SCORES),
        (losses.SparseCategoricalCrossentropy(ignore_class=-1, reduction="sum"), CLASSES - 1, CHANCES),
        (losses.SparseCategoricalCrossentropy(ignore_class=0), CLASSES * 0, CHANCES),
        (losses.Huber(0.3, reduction="mean_with_sample_weight"), CHANCES, SCORES),
        (lambda y, p: ops.maximum(0.9 * (y - p), 0.1 * (p - y)), CHANCES, SCORES),
        (Quartic(), CHANCES, SCORES),
    ],
    ids=lambda given: given if isinstance(given, str) else type(given).__name__,
)
def test_a_loss_has_keras_value(loss, label, output):
    expected = np.mean(ops.convert_to_numpy(losses.get(loss)(label, output)))
    actual = value_of(passing_through(loss, loss_weights=0.5), {"x": output, "label": label})
    assert actual == pytest.approx(0.5 * expected, rel=1e-5)


def test_padding_and_ignored_classes_stay_out_of_the_loss():
    model = keras.Sequential([given(5), layers.Embedding(8, 3, mask_zero=True), layers.Dense(4, "softmax")])
    model.compile(loss=losses.SparseCategoricalCrossentropy(ignore_class=3))
    ids, tags = np.array([[4, 2, 7, 0, 0], [1, 0, 0, 0, 0]]), np.array([[0, 3, 1, 2, 2], [2, 1, 1, 1, 1]])
    chances = ops.convert_to_numpy(model(ids))
    expected = -np.mean(np.log([chances[0, 0, 0], chances[0, 2, 1], chances[1, 0, 2]]))
    assert value_of(model, {"x": ids, "label": tags}) == pytest.approx(expected, rel=1e-5)
    assert isinstance(bivy.from_keras(model), bivy.Model)


def test_only_a_classifier_gives_probabilities():
    logits = passing_through(losses.SparseCategoricalCrossentropy(from_logits=True))
    expected = np.exp(SCORES) / np.exp(SCORES).sum(1, keepdims=True)
    np.testing.assert_allclose(value_of(logits, {"x": SCORES}, "probabilities"), expected, rtol=1e-5)

    binary = keras.Sequential([given(1), layers.Identity()])
    binary.compile(loss="binary_crossentropy")
    np.testing.assert_allclose(value_of(binary, {"x": [[0.25]]}, "probabilities"), [[0.75, 0.25]])

    for loss in ("mse", "binary_crossentropy"):
        assert "probabilities" not in graph_of(passing_through(loss)).outputs


def test_the_loss_may_be_on_any_one_output():
    x = given(3)
    model = keras.Model(x, [layers.Identity(name="same")(x), layers.ReLU(name="rectified")(x)])
    model.compile(loss=[None, "mse"], loss_weights=[1.0, 3.0])
    expected = 3 * np.mean((np.maximum(SCORES, 0) - CHANCES) ** 2)
    assert value_of(model, {"x": SCORES, "label": CHANCES}) == pytest.approx(expected, rel=1e-5)

    model.compile(loss={"same": "mse", "rectified": "mae"})
    with pytest.raises(bivy.InputError, match="a job has one label, but 2 outputs have a loss"):
        bivy.from_keras(model)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (losses.MeanSquaredError(reduction=None), "its reduction is None"),
        ("crossentropy", "Name it in full"),
        (lambda y, p: np.abs(y - p), "cannot be traced"),
        (lambda y, p: ops.median(y - p), "no translation for the operation Median"),
    ],
)
def test_a_loss_without_a_translation_is_refused(loss, message):
    with pytest.raises(bivy.InputError, match=f"the loss: .*{message}"):
        bivy.from_keras(passing_through(loss))
