"""Workers are killed, frozen, told to end and added at random moments, and training keeps to its path."""

import random
import re
import signal
import time

import numpy as np
import pytest

from counting import ROWS, visits_of, write_job
from program import DEADLINE_SECONDS

EPOCHS = 60
QUICK = 4


@pytest.fixture(scope="module")
def job(shared_bivy):
    return (*write_job(shared_bivy.folder), "--epochs", EPOCHS)


@pytest.fixture(scope="module")
def undisturbed(shared_bivy, job):
    return shared_bivy.train(*job, out="undisturbed").losses()


class Workers:
    """Started by hand, so that the test decides when each comes."""

    def __init__(self, bivy, address):
        self.bivy, self.address = bivy, address
        self.all = []

    def add(self):
        self.all.append(self.bivy.start("worker", "--join", self.address, "--wait", "1s", BIVY_TOKEN="secret").process)

    def living(self):
        return [process for process in self.all if process.poll() is None]


def disturb(workers, dice, may_freeze_for_long):
    action = dice.choice(["kill", "kill", "kill the first", "end", "freeze", "add", "add", "add"])
    living = workers.living()
    if action == "add" or not living:
        workers.add()
        return
    victim = living[0] if action == "kill the first" else dice.choice(living)
    if action != "freeze":
        victim.send_signal(signal.SIGTERM if action == "end" else signal.SIGKILL)
        return
    victim.send_signal(signal.SIGSTOP)
    time.sleep(12.5 if may_freeze_for_long() else dice.uniform(0, 0.3))
    victim.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= QUICK)) for n in range(100)])
def test_each_row_is_used_once_an_epoch_whatever_happens(bivy, job, undisturbed, seed):
    dice = random.Random(seed)
    options = ("--on", "manual", "--listen", "127.0.0.1:0", "--workers", 4, "--min-workers", 1, "--wait", "1h")
    options += ("--checkpoint-every", dice.choice([10, 50, 1000]), "--transport", dice.choice(["auto", "tcp"]))
    run = bivy.run_named("run")
    coordinator = bivy.start("train", *job, *options, "--out", run, BIVY_TOKEN="secret")
    workers = Workers(bivy, coordinator.wait_until(lambda: re.search(r"--join (\S+)", coordinator.output()))[1])
    for _ in range(4):
        workers.add()
    coordinator.wait_until((run.path / "members.json").exists)

    long_freezes = [True] * (seed % 10 == 9)
    for _ in range(14):
        if coordinator.process.poll() is None:
            disturb(workers, dice, lambda: long_freezes and long_freezes.pop())
            time.sleep(dice.expovariate(12))
    deadline = time.monotonic() + DEADLINE_SECONDS
    while coordinator.process.poll() is None and time.monotonic() < deadline:
        if not workers.living():
            workers.add()
        time.sleep(0.05)

    assert "Lost worker" in coordinator.finish(0)
    np.testing.assert_allclose(visits_of(run), np.full(ROWS, EPOCHS), atol=1e-2)
    assert [line["step"] for line in run.lines("loss")] == list(range(1, len(undisturbed) + 1))
    np.testing.assert_allclose(run.losses(), undisturbed, rtol=1e-3)
    assert run.summary()["rows"] == ROWS * EPOCHS
    for process in workers.all:
        process.wait(DEADLINE_SECONDS)
