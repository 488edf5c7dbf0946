import signal
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]

# A shell starts a background job with Ctrl-C ignored, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def public_data():
    folder = CHECKOUT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared is absent")
    return folder
