"""train, load, inspect, and what models and runs can do."""

import contextlib
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bivy
from bivy import InputError, ops
from bivy._screen import Screen
from processes import engines_of, living_in, wait_for

SMALL = {"model": {"hidden": [8], "ensemble": 1}, "threads": 1, "batch": 50, "verbose": False}


def make_frame(rows=200):
    random = np.random.default_rng(0)
    size = random.normal(size=rows)
    colour = pd.Categorical(random.choice(["red", "blue"], rows))
    sold = np.where(size + (colour == "red") > 0.5, "yes", "no")
    return pd.DataFrame({"size": size, 7: colour, "sold": sold}, index=[f"r{row // 2}" for row in range(rows)])


def linear_model():
    graph = bivy.Graph()
    output = graph.input("x", ("batch", 2, 3)) @ graph.variable("w", np.zeros((3, 1)))
    graph.set_output("output", output)
    graph.set_output("loss", ops.mean((output - graph.input("label", ("batch", 2, 1))) ** 2))
    return bivy.Model(graph)


XS = np.random.default_rng(1).normal(size=(16, 2, 3))
YS = XS @ [[1], [2], [3]]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The temporary directory. No test may leave a process, or anything there but a run."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    before = engines_of()
    yield folder
    assert engines_of() <= before
    assert [left for left in folder.iterdir() if not (left / "job.toml").exists()] == []


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return bivy.train(make_frame(), label="sold", out=tmp_path_factory.mktemp("run"), epochs=30, lr=0.02, **SMALL)


def test_a_frame_trains_and_predictions_line_up_with_it(run):
    frame = make_frame()
    predictions = run.predict(frame, keep=[7], verbose=False)
    assert list(predictions) == ["7", "prediction", "probability_no", "probability_yes"]
    pd.testing.assert_series_equal(predictions["7"], frame[7], check_names=False)
    accuracy = (predictions["prediction"] == frame["sold"]).mean()
    assert accuracy > 0.9
    assert run.evaluate(frame)["accuracy"] == pytest.approx(accuracy)
    assert list(run.predict(frame[:0])) == list(predictions)[1:]


def test_every_kind_of_data_gives_the_same_predictions(run, tmp_path):
    frame = make_frame(10).rename(columns=str).reset_index(drop=True)
    frame[:4].to_csv(tmp_path / "a.csv", index=False)
    frame[4:].to_parquet(tmp_path / "b.parquet", index=False)
    expected = run.predict(frame)
    files = [tmp_path / "a.csv", str(tmp_path / "b.parquet")]
    for data in (files, pa.Table.from_pandas(frame), {name: frame[name].to_numpy() for name in frame}):
        pd.testing.assert_frame_equal(run.predict(data), expected, atol=1e-6)


def test_a_run_can_be_read_saved_and_loaded(run, tmp_path):
    assert (run.summary["status"], run.summary["steps"], run.metrics[-1]["step"]) == ("done", 120, 120)
    run.save(tmp_path / "one.bivy")
    weights = run.weights()
    for other in (bivy.load(run.path), bivy.load(tmp_path / "one.bivy"), pickle.loads(pickle.dumps(run))):
        np.testing.assert_equal(other.weights(), weights)
    (tmp_path / "cut.bivy").write_bytes((tmp_path / "one.bivy").read_bytes()[:-9])
    for name in ("cut.bivy", "nothing", "scratch"):
        with pytest.raises(InputError, match=name):
            bivy.load(tmp_path / name)
    with pytest.raises(InputError, match="Module or a Keras model"):
        run.load_into({})


def test_a_graph_trains_as_a_model_and_goes_on_from_its_run(scratch):
    options = {"label": "y", "optimizer": "sgd", "lr": 0.1, "batch": 16, "steps": 1, "threads": 1, "verbose": False}
    model = pickle.loads(pickle.dumps(linear_model()))
    assert not np.stack(model.predict({"x": XS})["prediction"]).any()
    expected = np.zeros((3, 1))
    for _ in range(2):
        model = bivy.train({"x": XS, "y": YS}, model=model, **options)
        expected -= 0.1 * 2 * XS.reshape(-1, 3).T @ (XS @ expected - YS).reshape(-1, 1) / YS.size
        np.testing.assert_allclose(model.weights()["w"], expected, rtol=1e-5)
    assert model.path.parent == scratch
    np.testing.assert_allclose(np.stack(model.predict({"x": XS})["prediction"]), XS @ expected, atol=1e-5)


def test_a_dry_run_gives_an_estimate(capsys):
    estimate = bivy.train({"x": XS, "y": YS}, label="y", model=linear_model(), dry_run=True, threads=1)
    assert (estimate.parameters, estimate.sent_bytes) == (3, 0)
    assert capsys.readouterr().out == f"{estimate}\n"


def test_options_take_python_values_and_override_a_job_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_frame().to_csv("table.csv", index=False)
    Path("job.toml").write_text('data = ["table.csv"]\nlabel = "sold"\nout = "from-file"\nsteps = 50\n')
    run = bivy.train(
        Path("job.toml"),
        steps=np.int64(2),
        lr=np.float32(0.1),
        seed=None,
        valid=make_frame(20),
        optimizer={"name": "sgd", "momentum": 0.5},
        columns={7: {"kind": "ignore"}},
        set={"schedule.warmup_steps": 3},
        **{"optimizer.nesterov": np.True_, **SMALL},
    )
    assert run.path == tmp_path / "from-file"
    assert run.summary["valid"]["rows"] == 20
    expected = ["steps = 2", "lr = 0.1", "momentum = 0.5", "nesterov = true", "warmup_steps = 3", '"7".kind = "ignore"']
    assert set(expected) <= set((run.path / "job.toml").read_text().splitlines())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 1}, 'Did you mean "epochs"'),
        ({"optimizer": {"momentun": 0.9}}, 'Did you mean "optimizer.momentum"'),
        ({"lr": float("nan")}, "lr cannot be"),
        ({"steps": 2**70}, "steps cannot be"),
        ({"batch": object()}, "batch cannot be"),
        ({"model": {"hidden": [1, "a"]}}, "List only"),
        ({"model": bivy.Graph()}, r"bivy.Model\(graph\)"),
        ({"label": "sould"}, r'the frame.*Did you mean "sold"'),
        ({"resume": True}, "Pass it as out"),
    ],
)
def test_wrong_options_are_input_errors(options, message):
    with pytest.raises(InputError, match=message):
        bivy.train(make_frame(), **{"label": "sold", **options})


def test_errors_speak_of_the_frame_and_its_row(run):
    frame = make_frame().astype({"size": object})
    frame.iloc[41, 0] = "4O"
    with pytest.raises(InputError, match=r"^the frame, row 41 \(counting from 0; its index is 'r20'\): .*4O"):
        run.predict(frame)
    with pytest.raises(InputError, match=r"^the validation frame, row 41 \(counting from 0\): "):
        bivy.train(make_frame(), label="sold", valid=frame.reset_index(drop=True), **SMALL)
    with pytest.raises(InputError, match="the frame has no rows"):
        bivy.train(frame[:0], label="sold", **SMALL)
    with pytest.raises(InputError, match='no option "epochs" here'):
        run.predict(frame, epochs=1)


def test_inspect_takes_settings_for_columns():
    inspection = bivy.inspect(make_frame(), label="sold", columns={"size": {"kind": "ignore"}})
    assert inspection["rows"] == 200
    assert [(column["name"], column["kind"]) for column in inspection["columns"][:2]] == [
        ("size", "ignore"),
        ("7", "category"),
    ]


def test_progress_is_plain_lines_or_nothing(capfd):
    bivy.train(make_frame(), label="sold", steps=2, **SMALL)
    assert capfd.readouterr() == ("", "")
    bivy.train(make_frame(), label="sold", steps=2, **{**SMALL, "verbose": True})
    out, err = capfd.readouterr()
    assert (out, "training  100%" in err, "\r" in err) == ("", True, False)


def test_progress_is_one_line_in_a_notebook(monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    bivy.train(make_frame(), label="sold", steps=2, **{**SMALL, "verbose": True})
    assert "\rtraining [====" in stream.getvalue()
    assert "\x1b" not in stream.getvalue()


def test_a_terminal_is_known_by_its_width(monkeypatch):
    ours, theirs = os.openpty()
    with os.fdopen(ours), os.fdopen(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setenv("TERM", "xterm")
        assert (Screen(True, str).columns, Screen(False, str).columns) == (80, 0)


ENDLESS = """
import sys, bivy
try:
    bivy.train(sys.argv[1], label="sold", out=sys.argv[2], steps=10**9, log_every=1, workers=2, **{small})
except KeyboardInterrupt:
    sys.exit(7)
"""


def sockets_of(pid):
    found = set()
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.add(str(file.readlink()))
    return {target for target in found if target.startswith("socket:")}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_job_stops_with_a_checkpoint_however_python_ends(ending, tmp_path):
    make_frame().to_csv(tmp_path / "table.csv", index=False)
    out = tmp_path / "run"
    command = [sys.executable, "-c", ENDLESS.format(small=SMALL), tmp_path / "table.csv", out]
    with subprocess.Popen(command, start_new_session=True) as python:
        try:
            wait_for(lambda: (out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size)
            (engine,) = engines_of(python.pid)
            assert len(living_in(engine)) == 3
            for worker in living_in(engine) - {engine}:
                assert not sockets_of(engine) & sockets_of(worker)
        finally:
            os.killpg(python.pid, ending)  # the whole group, as a terminal does
    if ending == signal.SIGINT:
        assert (python.returncode, living_in(engine)) == (7, set())
    wait_for(lambda: not living_in(engine))
    summary = json.loads((out / "summary.json").read_text())
    assert summary["status"] == "stopped"
    assert (out / f"checkpoints/step-{summary['steps']}/manifest.json").exists()


def test_a_run_from_memory_resumes_only_on_equal_data(tmp_path):
    options = {"label": "y", "out": tmp_path / "run", "resume": True, "batch": 4, "threads": 1, "verbose": False}
    bivy.train({"x": XS, "y": YS}, model=linear_model(), steps=2, **options)
    assert bivy.train({"x": XS.copy(), "y": YS}, model=linear_model(), steps=4, **options).summary["steps"] == 4
    with pytest.raises(InputError, match="the data has changed"):
        bivy.train({"x": XS + 1, "y": YS}, model=linear_model(), steps=6, **options)


@pytest.mark.parametrize(("ending", "message"), [(signal.SIGKILL, "signal 9"), (signal.SIGTERM, "resume=True")])
def test_a_job_that_others_end_is_an_error(ending, message, tmp_path):
    before, out = engines_of(), tmp_path / "run"
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(bivy.train, make_frame(), label="sold", out=out, steps=10**9, **SMALL)
        (engine,) = wait_for(lambda: engines_of() - before)
        try:
            wait_for(lambda: (out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size)
        finally:
            os.kill(engine, ending)
    with pytest.raises(bivy.Error, match=message):
        training.result()
    wait_for(lambda: not living_in(engine))


def test_a_job_file_runs_again_with_a_model_from_python(tmp_path):
    np.savez(tmp_path / "rows.npz", x=XS, label=YS)
    (out := tmp_path / "run").mkdir()
    (out / "_initial-0123456789ab.bivy").touch()
    bivy.train(tmp_path / "rows.npz", label="label", model={"name": linear_model()}, out=out, steps=2, verbose=False)
    assert len(list(out.glob("_initial-*"))) == 1
    with pytest.raises(InputError):
        bivy.train(tmp_path / "rows.npz", label="absent", model=linear_model(), out=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    out = out.rename(tmp_path / "moved")
    bivy.train(out / "job.toml", out=out, resume=True, steps=4, verbose=False)
    assert json.loads((out / "summary.json").read_text())["steps"] == 4


def test_a_detached_job_refuses_rows_from_this_process(tmp_path):
    with pytest.raises(InputError, match="cannot read data from this process"):
        bivy.train("rows.csv", label="sold", valid=iter([make_frame()]), on="slurm", detach=True, out=tmp_path / "run")
