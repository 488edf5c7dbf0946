import os

import pytest

# Before any test imports torch or keras.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("KERAS_BACKEND", "jax")


@pytest.fixture(scope="session")
def program():
    """The `bivy` program that the package runs."""
    from bivy import _locate

    return _locate.program()
