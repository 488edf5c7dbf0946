"""Keyed tables: they train as plain ones do, however they are spread, and are saved in increments."""

import json
import os
import shutil
import signal

import numpy as np
import pandas as pd
import pytest

from program import SMALL, wait_until
from serving import Server

KEYED = ("--set", "columns.user.encoding=keyed", "--set", "columns.item.encoding=keyed")
PLAIN = ("--set", "columns.user.min_count=1", "--set", "columns.item.min_count=1")
CHURNING = ("--set", "columns.user.admit_after=2", "--set", "columns.user.evict_after=12")
CHURNING += ("--set", "columns.item.max_megabytes=1", "--set", "model.dim=64")
# With its usual eps, Adam magnifies the rounding in a new row's tiny gradient, by up to 10,000 times.
CHURNING += ("--set", "optimizer.eps=1e-5")


def clicks(rows, users=400, seed=0, first_user=0):
    random = np.random.default_rng(seed)
    user, item = first_user + random.integers(users, size=rows), random.integers(3000, size=rows)
    odds = 3 * np.sin(user) + np.cos(item) + random.logistic(size=rows)
    site = random.choice(["a", "b", "c"], rows)
    return pd.DataFrame({"user": [f"u{n}" for n in user], "site": site, "item": item, "clicked": odds > 0})


@pytest.fixture(scope="module")
def log(shared_bivy):
    table = clicks(6000)
    table.loc[::50, "user"] = None
    table.to_csv(path := shared_bivy.folder / "clicks.csv", index=False)
    return path


@pytest.fixture(scope="module")
def job(log):
    return (log, "--label", "clicked", "--batch", 100, "--log-every", 1, "--lr", 0.02, "--threads", 1, *SMALL)


@pytest.fixture(scope="module")
def keyed(shared_bivy, job):
    return shared_bivy.train(*job, *KEYED, "--steps", 120, out="keyed")


@pytest.fixture(scope="module")
def churning(shared_bivy, job):
    return shared_bivy.train(*job, *CHURNING, "--steps", 90, out="churning")


def chances(bivy, run, data, *options):
    return pd.read_csv(bivy.predict(run, data, *options)).iloc[:, -1].to_numpy()


def table_files(folder):
    return {path.name: path.stat().st_size for path in (folder / "tables").iterdir()}


def spoil(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def test_a_keyed_table_trains_and_predicts_as_a_plain_one(bivy, job, log, keyed):
    plain = bivy.train(*job, *PLAIN, "--steps", 120)
    assert keyed.losses() == pytest.approx(plain.losses(), abs=1e-4)
    assert chances(bivy, keyed, log) == pytest.approx(chances(bivy, plain, log), abs=1e-4)
    assert chances(bivy, keyed, log, "--workers", 2) == pytest.approx(chances(bivy, plain, log), abs=1e-4)
    assert bivy.evaluate(keyed, log)["auc"] > 0.9


def test_a_model_holds_no_value_and_unknown_values_are_alike(bivy, keyed):
    assert not [path for path in (keyed.path / "model").rglob("*.*") if b"u123" in path.read_bytes()]
    rows = pd.DataFrame({"user": ["new", "newer", "u2", "u2"], "site": "a", "item": ["7", "7", "7", "7.0"]})
    rows.to_csv(bivy.folder / "rows.csv", index=False)
    new, newer, known, respelt = chances(bivy, keyed, "rows.csv")
    assert new == newer != known == respelt
    bivy("explain", keyed, "rows.csv", "--out", "why.csv")
    assert pd.read_csv(bivy.folder / "why.csv")["contribution_user"].abs().argmax() >= 2


def test_drift_names_a_column_whose_values_have_no_rows(bivy, keyed):
    for first_user, drifted in [(0, []), (200, ["user"])]:
        clicks(3000, seed=1, first_user=first_user).to_csv(bivy.folder / "later.csv", index=False)
        found = json.loads(bivy("drift", keyed, "later.csv", "--json").stdout)["drifted"]
        assert [one["column"] for one in found] == drifted
    assert found[0]["distance"] == pytest.approx(0.5, abs=0.05)


SPREADS = [
    ("--workers", 3),
    ("--workers", 3, "--servers", 2),
    ("--workers", 2, "--servers", 1, "--strategy", "ps-sync"),
]


@pytest.mark.parametrize("spread", SPREADS)
def test_admission_and_eviction_do_not_depend_on_the_processes(bivy, job, log, churning, spread):
    run = bivy.train(*job, *CHURNING, "--steps", 90, *spread)
    assert run.losses() == pytest.approx(churning.losses(), abs=1e-4)
    assert chances(bivy, run, log) == pytest.approx(chances(bivy, churning, log), abs=1e-4)


def test_admission_and_eviction_forget_keys(bivy, job, churning):
    everything = bivy.train(*job, *KEYED, "--set", "model.dim=64", "--steps", 90)
    sizes = [sum(table_files(run.path / "model").values()) for run in (churning, everything)]
    assert sizes[0] < 0.6 * sizes[1]


def test_a_run_resumes_on_other_servers(bivy, job, log, churning):
    for steps, servers in [(30, 2), (32, 2), (60, 3), (90, 0)]:
        options = ("--steps", steps, "--servers", servers, "--checkpoint-every", 2, "--resume")
        run = bivy.train(*job, *CHURNING, *options)
    assert run.losses() == pytest.approx(churning.losses(), abs=1e-4)
    assert chances(bivy, run, log) == pytest.approx(chances(bivy, churning, log), abs=1e-4)


def test_a_killed_worker_and_then_a_killed_job_change_nothing(bivy, job):
    options = (*job, *CHURNING, "--steps", 600, "--lr", 0.002, "--checkpoint-every", 25)
    calm = bivy.train(*options, out="calm")
    run = bivy.run_named("run")
    command = bivy.start("train", *options, "--workers", 2, "--out", run)
    command.wait_for_checkpoint(run)
    os.kill(run.worker_pids()[0], signal.SIGKILL)
    command.wait_until(lambda: "Going on after" in command.output())
    command.wait_for_checkpoint(run, max(run.checkpoints()) + 50)
    command.signal_group(signal.SIGKILL)
    command.finish(-signal.SIGKILL)
    bivy.train(*options, "--workers", 2, "--resume")
    assert run.losses() == pytest.approx(calm.losses(), abs=1e-3)


@pytest.mark.parametrize("servers", [0, 2])
def test_the_best_rows_are_the_ones_kept(bivy, job, servers):
    clicks(1000, seed=1).to_csv(bivy.folder / "valid.csv", index=False)
    run = bivy.train(*job, *KEYED, "--valid", "valid.csv", "--patience", 2, "--servers", servers)
    losses = [line["valid"]["loss"] for line in run.lines("valid")]
    assert min(losses) < losses[-1] - 0.01
    assert bivy.evaluate(run, "valid.csv")["loss"] == pytest.approx(min(losses), abs=1e-5)


def test_a_warm_start_keeps_its_keys_and_takes_new_ones(bivy, log, keyed):
    clicks(3000, users=100, first_user=1000).to_csv(bivy.folder / "later.csv", index=False)
    assert bivy.evaluate(keyed, "later.csv")["auc"] < 0.7
    run = bivy.train("later.csv", "--init-from", keyed, "--epochs", 2, "--batch", 100, "--lr", 0.02, "--servers", 2)
    assert bivy.evaluate(run, "later.csv")["auc"] > 0.85
    assert bivy.evaluate(run, log)["auc"] > 0.85


@pytest.fixture
def large(bivy):
    """A job on 40,000 keys that has had them all, and whose next steps each change 1% of them."""
    users = np.arange(40_000)
    pd.DataFrame({"user": users, "y": np.sin(users)}).to_csv(bivy.folder / "large.csv", index=False)
    options = (
        "large.csv",
        "--label",
        "y",
        "--batch",
        400,
        "--lr",
        0.01,
        "--set",
        "columns.user.encoding=keyed",
        *SMALL,
    )
    return lambda steps: bivy.train(*options, "--steps", steps, "--resume")


def test_only_changed_rows_are_written_until_they_are_folded(bivy, large):
    run = large(100)
    before = [table_files(run.path / part) for part in ("checkpoints", "model")]
    earlier = chances(bivy, run, "large.csv")
    large(101)
    for old, part in zip(before, ("checkpoints", "model"), strict=True):
        new = table_files(run.path / part)
        assert old.items() < new.items()
        assert sum(new.values()) < 1.015 * sum(old.values())
    bivy("rollback", run)
    assert list(chances(bivy, run, "large.csv")) == list(earlier)
    for steps in (140, 180, 220):
        large(steps)
    assert sum(table_files(run.path / "model").values()) < 1.01 * sum(before[1].values())


def test_a_server_takes_an_increment_and_refuses_a_damaged_one(bivy, large):
    run = large(100)
    shutil.copytree(run.path / "model", served := bivy.folder / "served")
    base = table_files(served)
    server = Server(bivy, served)
    users = [{"user": user} for user in range(300)]
    first = server.predict(users)

    large(110)
    (increment,) = table_files(run.path / "model").keys() - base.keys()
    shutil.copytree(run.path / "model", damaged := bivy.folder / "damaged")
    spoil(damaged / "tables" / increment)
    bivy.refuses("predict", damaged, "large.csv", "--out", "x.csv", saying=[increment, "is damaged", "Copy"])
    shutil.copytree(damaged, served, dirs_exist_ok=True)
    wait_until(lambda: f"{increment}, which has rows" in server.command.output())
    assert server.predict(users) == first

    # It has the rest already.
    for name in base:
        (served / "tables" / name).write_bytes(b"")
    shutil.copy(run.path / "model/tables" / increment, served / "tables")
    wait_until(lambda: "Serving version 2" in server.command.output())
    assert [row["prediction"] for row in server.predict(users)] == pytest.approx(
        chances(bivy, run, "large.csv")[:300], abs=1e-5
    )


def test_a_damaged_increment_sends_a_resumed_run_back_a_checkpoint(bivy, large):
    base = table_files(large(100).path / "checkpoints")
    run = large(105)
    losses = run.losses()
    for name in table_files(run.path / "checkpoints").keys() - base.keys():
        spoil(run.path / "checkpoints/tables" / name)
    result = bivy("train", run.path / "job.toml", "--resume")
    assert "does not match its checksum. Going back to step 100" in result.stderr
    assert run.losses() == losses


def test_what_cannot_take_a_keyed_table_says_so(bivy, job, keyed):
    train = ("train", *job, "--out", "refused")
    bivy.refuses(*train, *KEYED, "--strategy", "average", saying=["--strategy average", "keyed"])
    bivy.refuses("tune", *job[:3], *KEYED, "--out", "refused", saying=["`tune`", "keyed"])
    bivy.refuses(*train, *KEYED, "--set", "columns.user.buckets=9", saying=['"user" is keyed', "buckets"])
    hashed = ("--set", "columns.user.encoding=hash", "--set", "columns.user.evict_after=9")
    bivy.refuses(*train, *hashed, saying=["evict_after", "encoding=keyed"])
    for form in ("onnx", "stablehlo"):
        bivy.refuses("export", keyed, "--format", form, "--out", "exported", saying=["keyed", "bivy serve"])


def test_a_bag_can_be_keyed(bivy):
    random = np.random.default_rng(0)
    tags = [[f"t{n}" for n in random.integers(50, size=random.integers(4))] for _ in range(2000)]
    pd.DataFrame({"tags": tags, "y": ["t7" in some or "t8" in some for some in tags]}).to_parquet(
        bivy.folder / "t.parquet"
    )
    bag = ("--set", "columns.tags.kind=bag", "--set", "columns.tags.encoding=keyed")
    run = bivy.train("t.parquet", "--label", "y", *bag, "--epochs", 5, "--lr", 0.02, *SMALL)
    assert bivy.evaluate(run, "t.parquet")["auc"] > 0.99


def test_crosses_count_values_that_the_model_does_not_show(bivy):
    random = np.random.default_rng(0)
    ids = {name: random.integers(150, size=1500) for name in "abc"}
    table = pd.DataFrame({name: [f"{name}{n}" for n in numbers] for name, numbers in ids.items()})
    table["y"] = np.sin(ids["a"]) + np.sin(ids["b"])
    table.loc[:1, ["a", "y"]] = [["secret-high", 9], ["secret-low", -9]]
    table.to_csv(bivy.folder / "ids.csv", index=False)
    run = bivy.train("ids.csv", "--label", "y", "--epochs", 10, *SMALL)
    assert run.job()["model"]["crosses"] > 0
    description = (run.path / "model/model.json").read_text()
    assert "secret" not in description
    assert "a17" in json.loads(description)["preprocessing"]["features"][0]["vocabulary"]
    rows = table.iloc[[5] * 4].assign(a=["secret-high", "secret-low", "unseen", "SECRET-HIGH"])
    rows.to_csv(bivy.folder / "rows.csv", index=False)
    high, low, unseen, capitals = chances(bivy, run, "rows.csv")
    assert low < unseen < high == capitals
