"""What the Keras tests share."""

import keras
import numpy as np
import pytest
from keras import initializers

from bivy._keras.inputs import columns_of
from bivy._keras.network import functional_of, translate


def given(*shape, dtype="float32", name=None):
    return keras.Input(shape, dtype=dtype, name=name)


@pytest.fixture(autouse=True)
def quick_keras_weights(monkeypatch):
    """Draws first weights with NumPy, since JAX compiles a program for each shape. None is as forgiving as 0 or 1."""
    random = np.random.default_rng(0)

    def between(low, high):
        return lambda _, shape, dtype=None: random.uniform(low, high, shape).astype(dtype or "float32")

    for kind in (initializers.VarianceScaling, initializers.Orthogonal, initializers.RandomUniform, initializers.Zeros):
        monkeypatch.setattr(kind, "__call__", between(-0.7, 0.7))
    monkeypatch.setattr(initializers.Ones, "__call__", between(0.5, 1.5))


def graph_of(model):
    """The graph that `from_keras` would wrap."""
    return translate(model, columns_of(functional_of(model), None)).translation.graph
