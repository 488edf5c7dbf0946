"""Runs the commands of each page in docs/guides, as a reader would type them."""

import itertools
import json
import os
import re
import shlex
import socket
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
GUIDES = CHECKOUT / "docs/guides"


def blocks_of(guide):
    """The language and the code of each block, but for those marked `sh untested`."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", (GUIDES / f"{guide}.md").read_text(), re.DOTALL | re.MULTILINE)


def follow(bivy, guide):
    """Gives all that the guide's commands print. Every guide starts from the files that the first one makes."""
    blocks = blocks_of(guide) if guide == "table" else [blocks_of("table")[0], *blocks_of(guide)]
    script = "trap 'jobs -pr | xargs -r kill' EXIT\n"
    for language, group in itertools.groupby(blocks, key=lambda block: block[0]):
        code = "".join(code for _, code in group)
        script += code if language == "sh" else shlex.join([sys.executable, "-c", code]) + "\n"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    variables = {
        "PATH": f"{bivy.program.parent}:{os.environ['PATH']}",
        "BIVY_RUNTIME": str(bivy.program.parents[1]),
        "PORT": port,
        "no_proxy": "*",
    }
    return bivy.start_command(["bash", "-e", "-o", "pipefail", "-c", script + "wait"], **variables).finish(0)


def first_answer(output):
    (answer,) = json.loads(re.search(r'\{"predictions".*', output)[0])["predictions"]
    return answer


def printed_aucs(output):
    """The AUC that each `bivy evaluate` printed."""
    return [float(auc) for auc in re.findall(r"1,000 rows: loss [\d.]+, auc ([\d.]+)", output)]


def test_table(bivy):
    output = follow(bivy, "table")
    assert printed_aucs(output)[0] > 0.9
    assert (bivy.folder / "scored.csv").read_text().startswith("plan,prediction,probability_no,probability_yes\n")
    answer = first_answer(output)
    assert (answer["prediction"], answer["probability_yes"] > 0.9) == ("yes", True)


def test_approving(bivy):
    output = follow(bivy, "approving")
    assert float(re.search(r"190 rows: loss [\d.]+, auc ([\d.]+)", output)[1]) > 0.97
    assert re.findall(r'Column "(\w+)" has become about 0.0(?:10|09)\d* times', output) == ["mean_area"]
    assert output.endswith("The old model stays.\n")


def test_own_model(bivy):
    assert printed_aucs(follow(bivy, "own-model"))[0] > 0.9
    assert (bivy.folder / "net.onnx").stat().st_size > 0


def test_cluster(bivy):
    local, manual = printed_aucs(follow(bivy, "cluster"))
    assert manual == pytest.approx(local, abs=1e-3)
    assert bivy.run_named("manual").summary()["status"] == "done"
    resumed = bivy.run_named("local")
    assert (resumed.summary()["rows"], resumed.lines("loss")[-1]["workers"]) == (3 * 2000, 3)


def test_production(bivy):
    output = follow(bivy, "production")
    assert first_answer(output)["prediction"] == "yes"
    assert re.findall(r'"version":"(\d+)"', output) == ["2", "1"]
    counted = re.findall(r'^bivy_(\w+)_values_total\{.*column="(\w+)".*\} 1$', output, re.MULTILINE)
    assert sorted(counted) == [("missing", "months"), ("unseen", "plan")]


def test_speed(bivy):
    output = follow(bivy, "speed")
    assert [part for part in ("bytes sent per step", "GFLOP/s", "Over 29 steps: compute") if part not in output] == []
    assert json.loads((bivy.folder / "profiled/trace.json").read_text())
    assert bivy.run_named("rounded").job()["precision"] == "bf16"


def test_every_guide_has_a_test():
    assert [page.name for page in GUIDES.iterdir() if f"test_{page.stem.replace('-', '_')}" not in globals()] == []


def test_the_manual_has_no_broken_link():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_recommending(bivy):
    output = follow(bivy, "recommending")
    assert "customer,book,rank,score\n" in output
    assert json.loads(re.findall(r'\{"items".*', output)[1])["items"][0] == "series3-part3"
