"""A pair of name nodes, with Kerberos, and with delegation tokens that last 20 s."""

import time

import pytest

from daemons import AS_ON_A_CLUSTER, eventually
from every_engine import ENDLESS, status_of
from hadoop_cluster import start_hadoop


@pytest.fixture(scope="module")
def hdfs(daemons):
    start_hadoop(daemons, "pair")
    return daemons.folder / "pair"


@pytest.fixture
def job(bivy, hdfs, sales, settings):
    bivy.environment |= {
        "HADOOP_CONF_DIR": str(hdfs / "conf"),
        "KRB5_CONFIG": str(hdfs / "krb5.conf"),
        "KRB5CCNAME": str(bivy.folder / "ticket"),
        "KRB5_CLIENT_KTNAME": str(hdfs / "keytab"),
    }
    return ("train", sales, *settings, "--workers", 2, *AS_ON_A_CLUSTER)


def count_tokens(hdfs):
    return int((hdfs / "tokens").read_text())


def test_each_process_has_one_token_and_gives_it_back(bivy, hdfs, job):
    command = bivy.start(*job, "--steps", 10, "--checkpoint-every", 5, "--out", "hdfs:///short")
    counts = set()
    eventually(lambda: counts.add(count_tokens(hdfs)) or command.process.poll() is not None)
    command.finish(0)
    assert max(counts) == 3
    eventually(lambda: count_tokens(hdfs) == 0, seconds=5)


def test_a_job_lives_through_a_failover_and_the_end_of_its_tokens(bivy, hdfs, job):
    run = "hdfs:///long"
    command = bivy.start(*job, *ENDLESS, "--checkpoint-every", 500, "--out", run)
    command.wait_until(lambda: "Predicting" in command.output())
    before = eventually(lambda: status_of(bivy, run).get("done"))
    (hdfs / "fail").touch()
    time.sleep(40)  # no name node is active for 25 s, and every token ends meanwhile
    assert command.process.poll() is None
    bivy("stop", run)
    said = command.finish(1)
    assert "Stopped after" in said
    assert "Lost" not in said
    assert status_of(bivy, run)["steps"] > before
