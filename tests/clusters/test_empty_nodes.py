"""Nodes in network namespaces of their own, with nothing in their roots, and a decoy interface on each."""

import subprocess
import time

import numpy as np

from daemons import CHECKOUT, DECOY, HEAD, ip
from every_engine import ENDLESS


def test_the_bundle_is_small(bundle):
    assert bundle.stat().st_size <= 80e6


def test_two_empty_nodes_train_a_local_file(bivy, nodes, start_worker, sales, settings, local_losses):
    run = bivy.run_named("run")
    options = ("--on", "manual", "--listen", "0.0.0.0:7070", "--workers", 2, "--steps", 40, "--out", run)
    coordinator = bivy.start("train", sales, *settings, *options)
    for worker in [start_worker(node, "--join", f"{DECOY}:7070,{HEAD}:7070") for node in nodes]:
        worker.finish(0)
    assert "exchange tensors over encrypted tcp" in coordinator.finish(0)
    np.testing.assert_allclose(run.losses(), local_losses, rtol=1e-3)
    assert bivy.evaluate(run, sales)["rows"] == 2000


def test_an_empty_node_tokenizes_and_fine_tunes(bivy, start_worker):
    script = (
        "import bivy, sys, text_models; bivy.from_transformers(text_models.own_bert(sys.argv[1])).save(sys.argv[2])"
    )
    command = [CHECKOUT / "build/bin/python", "-c", script, bivy.folder / "bert", bivy.folder / "bert.bivy"]
    subprocess.run(command, cwd=CHECKOUT / "tests/python", check=True)
    (bivy.folder / "rows.csv").write_text("text,topic\n" + "my card is lost,lost\nthe late fee,fee\n" * 32)
    job = ("rows.csv", "--label", "topic", "--model", "bert.bivy", "--steps", 6, "--log-every", 1)
    coordinator = bivy.start("train", *job, "--on", "manual", "--listen", "0.0.0.0:7070", "--out", "run")
    start_worker("n1", "--join", f"{HEAD}:7070").finish(0)
    coordinator.finish(0)
    np.testing.assert_allclose(bivy.run_named("run").losses(), bivy.train(*job, out="local").losses(), rtol=1e-3)


def test_a_worker_beside_the_coordinator_listens_where_the_others_can_reach_it(bivy, start_worker, sales, settings):
    options = ("--on", "manual", "--ports", "7070-7072", "--workers", 3, "--steps", 5, "--out", "run")
    coordinator = bivy.start("train", sales, *settings, *options)
    beside = [bivy.start("worker", "--join", f"{address}:7070") for address in (DECOY, "127.0.0.1")]
    for process in [start_worker("n1", "--join", f"{HEAD}:7070"), *beside, coordinator]:
        process.finish(0)


def test_a_node_that_is_cut_off_is_left_behind(bivy, nodes, start_worker, sales, settings):
    run = bivy.run_named("run")
    options = ("--on", "manual", "--listen", "0.0.0.0:7070", "--workers", 3, *ENDLESS, "--log-every", 10, "--out", run)
    coordinator = bivy.start("train", sales, *settings, *options)
    cut_off, *_ = [start_worker(node, "--join", f"{HEAD}:7070") for node in ("n1", "n2", "n2")]
    coordinator.wait_for_checkpoint(run)
    ip("link set to-n1 nomaster")
    cut = time.time()
    coordinator.wait_until(lambda: "with 2 workers" in coordinator.output())
    ip("link set to-n1 master lan")
    cut_off.finish(1)
    bivy("stop", run)
    lines = run.lines("loss")
    assert [line["step"] for line in lines] == [1, *range(10, run.summary()["steps"] + 1, 10)]
    print(f"The next step came after {min(line['time'] for line in lines if line['workers'] == 2) - cut:.1f} s.")
