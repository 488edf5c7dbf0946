import re
import subprocess
from pathlib import Path

import pytest

from daemons import HEAD, answers
from every_engine import Engine, OnAnyEngine
from with_devices import WithDevices


@pytest.fixture(scope="module")
def engine(daemons):
    key = daemons.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    options = [f"AuthorizedKeysFile {key}.pub", "StrictModes no", f"SetEnv BIVY_TMPDIR={daemons.scratch}"]
    options.append("MaxStartups 3")
    daemons.start("/usr/sbin/sshd", "-De", "-f", "/dev/null", "-p", 2222, "-h", key, *(f"-o{each}" for each in options))
    daemons.wait_for(lambda: answers(2222))
    arguments = f"-F none -p 2222 -i {key} -o 'StrictHostKeyChecking no' -o UserKnownHostsFile=/dev/null"
    return Engine(("--on", f"ssh:head,{HEAD}", "--set", f"cluster.args={arguments}"))


class TestSsh(OnAnyEngine, WithDevices):
    def test_a_host_that_is_down_is_named_or_done_without(self, bivy, job):
        job = (*job, "--on", "ssh:head,nowhere.invalid", "--steps", 5)
        message = bivy("train", *job, "--out", "run", status=1).stderr
        assert 'of 2 workers joined: ssh to "nowhere.invalid" exited' in message
        assert bivy.train(*job, "--min-workers", 1).lines("loss")[0]["workers"] == 1

    def test_the_log_that_a_failed_prediction_names_is_kept(self, bivy, job, sales):
        run = bivy.train(*job, "--steps", 5)
        message = bivy("predict", run, sales, "--on", "ssh:nowhere.invalid", "--out", "out.csv", status=1).stderr
        assert "nowhere.invalid" in Path(re.search(r"Its log is (\S+)\.", message)[1]).read_text()

    def test_nodes_pass_the_bundle_on_when_the_link_is_slow(self, bivy, job, bundle):
        def run(command):
            return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout

        run("tc qdisc add dev lo root tbf rate 400mbit burst 256kb latency 200ms")
        run("nft add table ip tally { chain out { type filter hook output priority 0 ; tcp sport 7070 counter ; } ; }")
        try:
            trained = bivy.train(*job, "--workers", 16, "--threads", 1, "--steps", 2, "--listen", f"{HEAD}:7070")
            sent = int(re.search(r"bytes (\d+)", run("nft list table ip tally"))[1])
        finally:
            run("tc qdisc delete dev lo root")
            run("nft delete table ip tally")
        assert trained.lines("loss")[0]["workers"] == 16
        print(f"The coordinator sent {sent / bundle.stat().st_size:.1f} bundles.")
        assert 1 < sent / bundle.stat().st_size < 15

    def test_logins_that_sshd_drops_are_tried_again(self, bivy, job):
        run = bivy.train(*job, "--workers", 8, "--threads", 1, "--steps", 2)
        assert run.lines("loss")[0]["workers"] == 8
        assert any("Connection" in log.read_text() for log in (run.path / "logs").glob("launcher-*"))
