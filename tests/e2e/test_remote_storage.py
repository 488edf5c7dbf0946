"""A job on one machine borrows its disk, and so asks little of remote storage."""

import signal

import pandas as pd
import pytest

from program import wait_until


@pytest.fixture
def temporary(bivy):
    (folder := bivy.folder / "temporary").mkdir()
    bivy.environment["BIVY_TMPDIR"] = str(folder)
    return folder


@pytest.mark.parametrize("name", ["sales.csv", "sales.parquet"])
def test_the_data_is_fetched_once_and_no_encoded_row_is_sent(bivy, httpfs, sales, temporary, name):
    (httpfs.root / "sales.csv").write_bytes(sales.read_bytes())
    pd.read_csv(sales).to_parquet(httpfs.root / "sales.parquet")
    sent = []
    httpfs.after_change = lambda _: sent.extend(httpfs.root.rglob("*.arrows"))
    job = ("--label", "sold", "--steps", 5, "--valid", 0.1, "--workers", 2)
    bivy("train", f"{httpfs.url}/{name}", *job, "--out", f"{httpfs.url}/near")
    assert httpfs.bytes_read[name] == (httpfs.root / name).stat().st_size
    assert not sent
    assert list(temporary.iterdir()) == []

    bivy("train", f"{httpfs.url}/{name}", *job, "--listen", "127.0.0.1:0", "--out", f"{httpfs.url}/far")
    assert sent
    near, far = ((httpfs.root / run / "model/weights.safetensors").read_bytes() for run in ("near", "far"))
    assert near == far


def test_the_next_job_removes_what_a_killed_one_left_and_nothing_of_a_live_one(bivy, httpfs, sales, temporary):
    def train(out, steps):
        return bivy.start("train", sales, "--label", "sold", "--steps", steps, "--out", f"{httpfs.url}/{out}")

    endless = train("endless", 10**9)
    wait_until(lambda: list(temporary.glob("*/*.arrows")))
    (folder,) = temporary.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    train("beside", 1).finish(0)
    assert list(temporary.iterdir()) == [folder]
    endless.process.send_signal(signal.SIGKILL)
    endless.process.wait()
    train("after", 1).finish(0)
    assert list(temporary.iterdir()) == []
