import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("every_engine", "program")

from daemons import CHECKOUT, Daemons  # noqa: E402
from program import SMALL, Bivy  # noqa: E402
from tables import FEATURES, make_table, write_csv  # noqa: E402

PROGRAM = CHECKOUT / "build/bin/bivy"


@pytest.fixture(scope="session")
def private(tmp_path_factory):
    """The submitting machine's own files, which no engine sees."""
    return tmp_path_factory.getbasetemp()


@pytest.fixture(scope="module")
def daemons(private, request):
    # Short, for the sake of sockets' paths, and kept for its logs if a test fails.
    folder = Path(tempfile.mkdtemp(prefix="shared-"))
    folder.chmod(0o755)
    daemons = Daemons(folder, private)
    failures = request.session.testsfailed
    yield daemons
    daemons.close()
    if request.session.testsfailed == failures:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def bivy(tmp_path, private, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(private / "cache"))
    bivy = Bivy(PROGRAM, tmp_path)
    bivy.environment["BIVY_RUNTIME"] = str(CHECKOUT / "build")
    yield bivy
    bivy.close()


@pytest.fixture(scope="session")
def sales(private):
    return write_csv(make_table(2000)[[*FEATURES, "sold"]], private / "sales.csv")


@pytest.fixture(scope="session")
def settings():
    return ("--label", "sold", "--batch", 61, "--log-every", 1, "--seed", 7, *SMALL)


@pytest.fixture(scope="session")
def local_losses(private, sales, settings):
    """Of 40 steps."""
    return Bivy(PROGRAM, private).train(sales, *settings, "--steps", 40, out="local").losses()


@pytest.fixture(scope="session")
def bundle(private):
    Bivy(PROGRAM, private)("bundle", "--out", "bivy.tar.gz")
    return private / "bivy.tar.gz"
