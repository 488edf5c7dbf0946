"""pip installs Bivy into a new environment, where it needs nothing of the checkout. pip downloads the dependencies."""

import json
import shutil
import signal
import sys
import tarfile

import pytest

from installed import CHECKOUT, out_of_reach, shell, users_environment
from test_quality import ADULT_COLUMNS

TRAIN_ADULT = """
import json, sys
import pandas as pd
import bivy

names = sys.argv[1].split(",")
train = pd.read_csv("adult.data", names=names, skipinitialspace=True)
test = pd.read_csv("test.csv", names=names, skipinitialspace=True, skiprows=1)
run = bivy.train(train, label="income", workers=2, out="from-python")
print(json.dumps({**run.evaluate(test), "predictions": len(run.predict(test)), "package": bivy.__file__}))
"""


@pytest.fixture(scope="module", params=["wheel", "git"])
def venv(request, tmp_path_factory):
    """With the wheel of the working tree, or with the last commit."""
    folder = tmp_path_factory.mktemp("venv")
    options = {"cwd": folder, "env": users_environment()}
    source = f"git+file://{CHECKOUT}"
    if request.param == "wheel":
        source = CHECKOUT / shell("make", "--no-print-directory", "wheel", cwd=CHECKOUT).splitlines()[-1]
    shell("python3", "-m", "venv", folder, **options)
    shell(folder / "bin/pip", "install", "--no-compile", source, **options)
    return folder


@pytest.fixture
def adult(public_data, tmp_path):
    shutil.copy(public_data / "adult/adult.data", tmp_path)
    (tmp_path / "test.csv").write_text((public_data / "adult/adult.test").read_text().replace("K.", "K"))


@pytest.mark.slow
@pytest.mark.usefixtures("adult")
def test_the_command_trains_adult(venv, tmp_path):
    bivy = out_of_reach(venv / "bin/bivy", tmp_path)
    run = bivy.train("adult.data", "--label", "income", "--column-names", ADULT_COLUMNS, "--workers", 2)
    assert "Transport: shared memory" in (run.path / "logs/worker-1.log").read_text()
    assert bivy.evaluate(run, "test.csv")["auc"] >= 0.92


@pytest.mark.slow
@pytest.mark.usefixtures("adult")
def test_the_package_trains_adult(venv, tmp_path):
    result = json.loads(out_of_reach(venv / "bin/python", tmp_path)("-c", TRAIN_ADULT, ADULT_COLUMNS).stdout)
    assert result["package"].startswith(str(venv))
    assert result["predictions"] == result["rows"] == 16281
    assert result["auc"] >= 0.92


@pytest.mark.slow
def test_the_cmake_package_is_carried(venv, tmp_path):
    package = out_of_reach(venv / "bin/python", tmp_path)("-m", "bivy", "--cmake-dir").stdout.strip()
    cmake = out_of_reach("cmake", tmp_path)
    cmake("-S", shutil.copytree(CHECKOUT / "examples/cpp", tmp_path / "cpp"), "-B", "out", f"-Dbivy_DIR={package}")
    cmake("--build", "out", "--target", "fit_line")
    assert "line.weight 2" in out_of_reach(tmp_path / "out/fit_line", tmp_path)().stdout


def test_the_command_keeps_the_programs_signals_and_exit_status(bivy, small_job):
    python = [CHECKOUT / "build/bin/python", "-m", "bivy"]
    assert "no command" in bivy.start_command([*python, "trian"]).finish(2)

    run = bivy.run_named("run")
    job = bivy.start_command([*python, "train", *map(str, small_job), "--epochs", "100000", "--out", run])
    job.wait_until(lambda: (run.path / "metrics.jsonl").exists() and run.losses())
    job.process.send_signal(signal.SIGTERM)
    job.finish(1)
    assert run.summary()["status"] == "stopped"


def test_the_source_archive_has_all_that_the_build_reads(tmp_path):
    build = "import build_backend, sys; print(build_backend.build_sdist(sys.argv[1]))"
    name = shell(sys.executable, "-B", "-c", build, tmp_path, cwd=CHECKOUT / "tools").strip()
    with tarfile.open(tmp_path / name) as archive:
        names = {member.partition("/")[2] for member in archive.getnames()}
    tracked = shell("git", "ls-files", cwd=CHECKOUT).splitlines() if (CHECKOUT / ".git").exists() else []
    assert {"PKG-INFO", "pyproject.toml", *(path for path in tracked if "/" in path and path[0] != ".")} <= names
