import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("program")

from httpfs import HttpFs  # noqa: E402
from program import SMALL, Bivy  # noqa: E402
from tables import FEATURES, make_table, write_csv  # noqa: E402

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def program():
    path = shutil.which(os.environ.get("BIVY", CHECKOUT / "build/bin/bivy"))
    assert path, "there is no program to test: run make, or set BIVY"
    return Path(path).resolve()


@pytest.fixture
def bivy(program, tmp_path):
    bivy = Bivy(program, tmp_path)
    yield bivy
    bivy.close()


@pytest.fixture
def httpfs(bivy):
    with HttpFs(bivy.folder / "hdfs") as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def shared_bivy(program, tmp_path_factory):
    """For fixtures that outlive a test."""
    return Bivy(program, tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="session")
def sales(shared_bivy):
    """A CSV file of 1,000 rows, with the label `sold`."""
    return write_csv(make_table(1000)[[*FEATURES, "sold"]], shared_bivy.folder / "sales.csv")


@pytest.fixture(scope="session")
def small_job(sales):
    return (sales, "--label", "sold", "--batch", 50, *SMALL)


@pytest.fixture(scope="session")
def trained(shared_bivy):
    """Gives a run for a label of `make_table`. Tests must not change it."""
    runs = {}

    def trained(label, weighted=False):
        name = f"{label}-{weighted}"
        if name not in runs:
            columns = [*FEATURES, label, *(["weight"] if weighted else [])]
            table = write_csv(make_table(2000)[columns], shared_bivy.folder / f"{name}.csv")
            weights = ("--weight", "weight") if weighted else ()
            runs[name] = shared_bivy.train(table, "--label", label, "--epochs", 10, *weights, *SMALL, out=name)
        return runs[name]

    return trained
