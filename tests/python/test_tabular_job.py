"""The data scientist's calls: tuning, explaining, comparing and logging."""

import json
import socket
import subprocess
import sys
import urllib.request

import numpy as np
import pandas as pd
import pytest
import torch

import bivy
from program import wait_until
from tables import FEATURES, make_table

QUICK = {"epochs": 5, "threads": 1, "verbose": False, "set": {"model.hidden": 16}}
TABLE = make_table(1000)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    frame = TABLE[[*FEATURES, "sold"]]
    return bivy.train(
        frame, label="sold", valid=0.1, class_weights={"yes": 2}, out=tmp_path_factory.mktemp("run"), **QUICK
    )


def test_a_run_explains_itself_and_notices_drift(run):
    why = run.explain(TABLE[500:], keep="id", verbose=False)
    assert list(why.index) == list(TABLE.index[500:])
    assert (
        next(iter(run.importance(TABLE, verbose=False)))
        == why.filter(like="contri").abs().mean().idxmax()[13:]
        == "size"
    )
    assert [one["column"] for one in run.drift(TABLE.assign(count=TABLE["count"] * 60))["drifted"]] == ["count"]
    assert sorted(run.evaluate(TABLE, by="grade")["by"]) == ["15", "25", "5"]


def test_labels_and_quantiles_are_lists(tmp_path):
    options = QUICK | {"set": {"model.hidden": 16, "model.quantiles": [0.9]}, "ignore": ["id", "weight", "grade"]}
    scored = bivy.train(TABLE, label=["price", "sold"], out=tmp_path, **options).predict(TABLE)
    assert list(scored)[:3] == ["prediction_price", "quantile_price_0.9", "prediction_sold"]
    assert (TABLE.price < scored.prediction_price).mean() == pytest.approx(0.9, abs=0.05)


def test_tuning_finds_a_rate_for_a_network_of_your_own(tmp_path):
    torch.manual_seed(0)
    x = torch.randn(400, 3)
    data = {"x": x, "y": x @ torch.tensor([[3.0], [-2], [1]])}
    model = bivy.from_torch(
        torch.nn.Linear(3, 1), {"x": x[:2]}, data["y"][:2], torch.nn.functional.mse_loss, check=False
    )
    options = {"label": "y", "model": model, "epochs": 10, "valid": 0.2, "threads": 1, "verbose": False}
    plain, tuned = (
        bivy.train(data, out=tmp_path / "a", **options),
        bivy.tune(data, trials=12, out=tmp_path / "b", **options),
    )
    found = bivy.compare(plain, tuned, data=data, verbose=False)
    assert found["best"] == str(tuned.path)
    assert found["runs"][1]["rmse"] < 0.2 * found["runs"][0]["rmse"]
    assert sorted(tuned.weights()) == ["bias", "weight"]


@pytest.mark.slow
def test_an_mlflow_server_shows_the_run_and_its_model_predicts_the_same(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("no_proxy", "*")
    mlflow = pytest.importorskip("mlflow")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answers():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
        except OSError:
            return False

    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            wait_until(answers)
            mlflow.set_tracking_uri(f"http://127.0.0.1:{port}")
            logged = mlflow.get_run(bivy.mlflow.log_run(run))
            assert logged.data.params["model.hidden"] == "[16]"
            assert logged.data.metrics["valid_auc"] == run.summary["valid"]["auc"]
            assert "Precision and recall" in mlflow.artifacts.load_text(f"runs:/{logged.info.run_id}/report.html")
            uri = f"runs:/{logged.info.run_id}/model"
            pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(TABLE), run.predict(TABLE))
            np.testing.assert_equal(bivy.mlflow.load_model(uri).weights(), run.weights())
        finally:
            server.terminate()


@pytest.mark.parametrize(("rows", "evens_bins"), [(1_000, True), (200_000, False)])
def test_only_a_small_table_has_its_bins_weighed_down(tmp_path, rows, evens_bins):
    x = np.random.default_rng(0).normal(size=rows)
    bivy.train(pd.DataFrame({"x": x, "y": x > 0}), label="y", steps=1, threads=1, verbose=False, out=tmp_path)
    design = json.loads(json.loads((tmp_path / "model" / "model.json").read_text())["design"])
    assert design["scaling"]["evens_bins"] is evens_bins
