import os
import subprocess

import numpy as np
import pandas as pd
import pytest

from daemons import CHECKOUT, eventually
from every_engine import Detached, Engine, OnASmallCluster, Recovers, assert_nothing_is_left, status_of
from with_devices import WithDevices

SETTINGS = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MailProg=/bin/true
GresTypes=gpu
NodeName=n[1-2] NodeHostname=head Port=[17001-17002] CPUs=1 RealMemory=8000 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
"""


@pytest.fixture(scope="module")
def engine(daemons):
    folder = daemons.folder
    (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")  # any device will do for Slurm to grant
    (folder / "munge.key").write_bytes(os.urandom(64))
    variables = {"SLURM_CONF": str(folder / "slurm.conf"), "BIVY_TMPDIR": str(daemons.scratch)}
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    daemons.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
    daemons.wait_for((folder / "munge.socket").exists)
    daemons.start("slurmctld", "-D", **variables)
    for node in ("n1", "n2"):
        daemons.start("slurmd", "-D", "-N", node, **variables)

    def ask(*command):
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False).stdout

    daemons.wait_for(lambda: ask("sinfo", "-h", "-p", "main", "-o", "%D %t") == "2 idle\n")
    return Engine(("--on", "slurm", "--memory", "1G"), variables, lambda: ask("squeue", "-h") == "")


class TestSlurm(OnASmallCluster, Recovers, Detached, WithDevices):
    def test_inside_an_allocation_it_uses_that(self, bivy, job, local_losses):
        def train(*options):
            command = ["salloc", "--ntasks=2", bivy.program, "train", *job, "--steps", 40, "--out", "run", *options]
            return bivy.start_command(list(map(str, command)))

        assert "has room for 2 of the 3 workers" in train("--workers", 3).finish(2)
        train().finish(0)
        np.testing.assert_allclose(bivy.run_named("run").losses(), local_losses, rtol=1e-3)

    def test_a_queued_job_can_be_withdrawn(self, bivy, detach, engine, daemons):
        run = detach("--set", "cluster.queue=closed")
        assert status_of(bivy, run)["status"] == "submitted"
        eventually(lambda: "PENDING" in bivy("status", run).stdout)
        assert bivy("stop", run).stdout == "stopped after 0 steps\n"
        assert_nothing_is_left(engine, daemons)

    def test_a_job_that_is_cancelled_in_the_queue_is_lost(self, bivy, detach, engine, daemons):
        run = detach("--set", "cluster.queue=closed")
        bivy.start_command(["scancel", status_of(bivy, run)["id"]]).finish(0)
        status = status_of(bivy, run)
        assert (status["status"], status["engine"].split()[0]) == ("lost", "CANCELLED")
        (run.path / "bivy-submitted/id").write_text("9999")  # as when Slurm has forgotten it
        assert status_of(bivy, run)["status"] == "lost"

    def test_a_job_is_detached_from_within_another(self, bivy, detach, engine, daemons):
        bivy.environment["SLURM_MEM_PER_NODE"] = "2000"
        run = detach("--steps", 5)
        eventually((run.path / "summary.json").exists, seconds=60)
        assert run.summary()["status"] == "done"
        assert_nothing_is_left(engine, daemons)

    def test_the_allocation_is_given_back_if_no_worker_can_start(self, bivy, detach, engine, daemons):
        broken = daemons.folder / "broken/srun"
        broken.parent.mkdir()
        broken.write_text("#!/bin/sh\nexit 1\n")
        broken.chmod(0o755)
        bivy.environment["PATH"] = f"{broken.parent}:{os.environ['PATH']}"
        run = detach("--steps", 5)
        eventually(engine.is_idle, seconds=60)
        assert status_of(bivy, run)["status"] == "stopped"

    def test_a_detached_job_reads_a_delta_table_with_no_python_on_the_nodes(
        self, bivy, engine, daemons, sales, settings
    ):
        table, run, python = daemons.folder / "delta", daemons.folder / "delta-run", CHECKOUT / "build/bin/python"
        write = f"import deltalake, pyarrow.csv; deltalake.write_deltalake('{table}', pyarrow.csv.read_csv('{sales}'))"
        subprocess.run([python, "-c", write], check=True)
        bivy.environment |= engine.variables | {"BIVY_PYTHON": str(python)}  # which the daemons cannot see
        bivy("train", table, *settings, "--epochs", 1, *engine.options, "--detach", "--out", run)
        eventually((run / "summary.json").exists)
        assert status_of(bivy, run)["rows"] == 2000
        assert_nothing_is_left(engine, daemons)

    def test_at_the_time_limit_a_job_saves_a_checkpoint_and_queues_again(self, bivy, detach, engine, daemons):
        limit = "cluster.args=--time=10"
        run = detach("--steps", 10**9, "--checkpoint-every", "1h", "--log-every", 1000, "--set", limit)
        eventually(lambda: status_of(bivy, run).get("done", 0) > 0)
        number = bivy.start_command(["squeue", "--noheader", "--format=%i"]).finish(0).strip()
        bivy.start_command(["scontrol", "update", f"JobId={number}", "TimeLimit=2"]).finish(0)
        eventually(lambda: run.checkpoints() and "PENDING" in status_of(bivy, run).get("engine", ""))
        status, (saved,) = status_of(bivy, run), run.checkpoints()
        assert (status["status"], status["steps"]) == ("submitted", saved)
        bivy.start_command(["scontrol", "update", f"JobId={status['id']}", "StartTime=now", "TimeLimit=60"]).finish(0)
        eventually(lambda: f"Resuming after step {saved:,}" in (run.path / "logs/coordinator.log").read_text())
        eventually(lambda: status_of(bivy, run).get("done", 0) > saved)
        bivy("stop", run)
        assert_nothing_is_left(engine, daemons)

    def test_a_job_that_cannot_begin_within_the_time_limit_does_not_queue_again(self, bivy, detach, engine, daemons):
        silent = daemons.folder / "silent/srun"
        silent.parent.mkdir()
        silent.write_text("#!/bin/sh\nexec sleep 600\n")
        silent.chmod(0o755)
        bivy.environment["PATH"] = f"{silent.parent}:{os.environ['PATH']}"
        run = detach("--set", "cluster.args=--time=10 --signal=B:USR1@595")
        eventually(engine.is_idle)
        assert "the time limit came before training began" in (run.path / "logs/launcher.log").read_text()

    def test_parts_reach_their_folder_whether_or_not_the_workers_do(self, bivy, job, engine, daemons, sales, settings):
        run = bivy.train(sales, *settings, "--steps", 5)
        for folder in (bivy.folder / "scores", daemons.folder / "scores"):
            bivy("predict", run, sales, sales, "--workers", 2, *engine.options, "--out", f"{folder}/")
            assert len(pd.read_parquet(folder)) == 4000

    def test_check_gives_slurms_own_reason(self, bivy, job, engine):
        said = bivy.start("check", *engine.options, "--set", "cluster.queue=nope").finish(1)
        assert "nvalid partition" in said
        assert "Ask for a partition" in said

    def test_a_detached_job_that_fails_says_why_and_ends(self, bivy, detach, engine, daemons):
        run = detach("--set", "columns.colour.kind=number")
        eventually((run.path / "summary.json").exists)
        assert_nothing_is_left(engine, daemons)
        assert '"colour"' in status_of(bivy, run)["error"]
