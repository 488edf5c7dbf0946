from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def public_data():
    folder = CHECKOUT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared is absent")
    return folder
