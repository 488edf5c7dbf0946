import pytest

from daemons import HEAD, answers
from every_engine import Engine, OnASmallCluster

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_memory_monitor_refresh_ms": "0"}


@pytest.fixture(scope="module")
def engine(daemons):
    options = ["--num-cpus=2", "--include-dashboard=false", "--object-store-memory=100000000", "--disable-usage-stats"]
    options += [f"--node-ip-address={HEAD}", f"--temp-dir={daemons.folder}/ray"]
    head = daemons.start("ray", "start", "--head", *options, PYTHONPATH="", **QUIET)
    daemons.wait_for(lambda: head.poll() == 0 and answers(6379))
    return Engine(("--on", f"ray:{HEAD}:6379"), QUIET)


class TestRay(OnASmallCluster):
    pass
