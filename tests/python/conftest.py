import os
from pathlib import Path

import pytest

# Before any test imports torch or keras.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("KERAS_BACKEND", "jax")

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def public_data():
    folder = CHECKOUT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def program():
    """The `bivy` program that the package runs."""
    from bivy import _locate

    return _locate.program()
