import os

import distributed
import joblib
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import bivy as package
from daemons import HEAD, answers
from every_engine import Engine, OnASmallCluster

ADDRESS = f"tcp://{HEAD}:8786"


@pytest.fixture(scope="module")
def engine(daemons):
    daemons.start("dask", "scheduler", "--host", HEAD, "--no-dashboard")
    daemons.wait_for(lambda: answers(8786))
    daemons.start("dask", "worker", ADDRESS, "--nworkers", 2, "--nthreads", 1, "--no-dashboard", PYTHONPATH="")
    with distributed.Client(ADDRESS, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield Engine(("--on", f"dask:{ADDRESS}"), is_idle=lambda: not any(client.processing().values()))


class TestDask(OnASmallCluster):
    def test_a_python_without_dask_is_named(self, bivy, job):
        saying = ["cannot import distributed", "BIVY_PYTHON"]
        bivy.refuses("train", *job, "--out", "run", saying=saying, BIVY_PYTHON=f"{os.environ['SPARK3']}/bin/python")


def test_grid_search_runs_under_joblib(sales):
    frame = pd.read_csv(sales)
    search = GridSearchCV(package.sklearn.Classifier(epochs=3), {"lr": [1e-7, 1e-2]}, cv=2, n_jobs=2)
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None), joblib.parallel_config("dask"):
        search.fit(frame.drop(columns="sold"), frame["sold"])
    assert search.best_params_ == {"lr": 1e-2}
    assert search.best_score_ > 0.8
