"""report.html, and the events for TensorBoard."""

import html
import os
import re
import shutil
import signal
import subprocess

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from program import SMALL
from tables import FEATURES, make_table, write_csv
from test_recovery import stop, wait_for_group

HOSTILE = "<script>document.title='ran'</script>"


def page_of(run):
    return (run.path / "report.html").read_text()


@pytest.mark.parametrize(
    ("label", "figures"),
    [
        ("sold", ["Confusion", "Precision", "ROC", "Calibration"]),
        ("grade", ["Confusion", "Calibration"]),
        ("price", ["Residuals"]),
    ],
)
def test_the_figures_suit_the_task(bivy, label, figures):
    table = write_csv(make_table(1000)[["id", *FEATURES, label]], bivy.folder / "rows.csv")
    run = bivy.train(table, "--label", label, *SMALL, "--epochs", 2, "--valid", 0.2, "--workers", 2)
    page = page_of(run)
    assert re.findall(r"<figcaption><b>(\w+)", page) == [*figures, "Loss", "Validation", "Workers"]
    assert re.search(r'id="bottleneck">\d+% of each step is', page)
    assert "<td>colour</td><td>category</td><td>embedded, 4 values</td>" in page
    assert "refresh" not in page
    if "Confusion" in figures:
        counts = [int(count) for count in re.findall(r'\)">(\d+)</td>', page)]
        diagonal = counts[:: round(len(counts) ** 0.5) + 1]
        assert (sum(counts), sum(diagonal) / 200) == (200, pytest.approx(run.summary()["valid"]["accuracy"]))


def test_it_is_kept_up_while_the_job_runs_and_tells_of_a_lost_worker(bivy, small_job):
    run = bivy.run_named("run")
    command = bivy.start("train", *small_job, "--workers", 2, "--steps", 10**9, "--out", run)
    os.kill(wait_for_group(command, run, 2)[1], signal.SIGKILL)
    command.wait_until(lambda: "Lost worker 1" in page_of(run))
    assert 'http-equiv="refresh"' in page_of(run)
    stop(command, run)
    assert ">stopped<" in page_of(run)


def test_the_last_loss_on_the_console_is_the_last_in_the_run_folder(bivy, small_job):
    said = bivy("train", *small_job, "--steps", 40, "--out", "run").stderr
    shown = re.findall(r"training +100%.*?loss ([\d.]+)", said)[-1]
    assert float(shown) == pytest.approx(bivy.run_named("run").lines("loss")[-1]["loss"], rel=1e-3)


def test_a_failure_is_shown(bivy, small_job):
    bivy("train", *small_job, "--optimizer", "sgd", "--lr", 1e9, "--out", "run", status=1)
    assert re.search('verdict failed">[^<]*training diverged', page_of(bivy.run_named("run")))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_names_stay_text(bivy):
    frame = make_table(300)[[*FEATURES, "sold"]].rename(columns={"size": HOSTILE, "count": "=1+1"})
    frame["sold"] = frame["sold"].map({"yes": HOSTILE, "no": '"><img src=x>'})
    run = bivy.train(
        write_csv(frame, bivy.folder / "<b>.csv"), "--label", "sold", *SMALL, "--epochs", 1, "--valid", 0.2
    )
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={bivy.folder / 'profile'}"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom", (run.path / "report.html").as_uri()]
    dom = subprocess.run(browser, capture_output=True, text=True, timeout=300, check=True).stdout
    assert "<title>run: done</title>" in dom
    assert not re.search(r"<(script|img|link|a|iframe)\b", dom)
    assert dom.count("<svg") == 6
    for cell in (f"<td>{html.escape(HOSTILE, quote=False)}</td>", "<td>=1+1</td>", '<th>"&gt;&lt;img src=x&gt;</th>'):
        assert cell in dom


def test_tensorboard_reads_each_logged_step_once_after_a_resume(bivy, small_job):
    for steps in (30, 60):
        run = bivy.train(*small_job, "--valid", 0.2, "--steps", steps, "--resume")
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert set(events.Tags()["scalars"]) >= {"train/loss", "valid/loss", "valid/auc", "valid/accuracy"}
    expected = [(line["step"], pytest.approx(line["loss"])) for line in run.lines("loss")]
    assert [(event.step, event.value) for event in events.Scalars("train/loss")] == expected
    assert events.Scalars("valid/auc")[-1].value == pytest.approx(run.summary()["valid"]["auc"])
