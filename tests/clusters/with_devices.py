"""A device's files on the nodes. A module inherits these, beside those of every_engine."""

import contextlib
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from daemons import CHECKOUT, bivy_processes, eventually
from every_engine import ENDLESS, assert_nothing_is_left

# run.sh installs both, where no node sees them.
CPU_PLUGIN = CHECKOUT / "build/pjrt/lammps_jax_pjrt_cpu/pjrt_c_api_cpu_plugin.so"
CUDA = CHECKOUT / "build/cuda"


def plugins_on(daemons):
    return list(daemons.scratch.glob("bivy-*/bivy/device/pjrt_plugin.so"))


class WithDevices:
    @pytest.fixture
    def xla_job(self, bivy, job):
        bivy.environment["BIVY_PJRT_PLUGIN"] = str(CPU_PLUGIN)
        return (*job, "--device", "xla")

    def test_a_device_bundle_for_a_gpu_gets_as_far_as_the_driver(self, bivy, job, engine, daemons):
        saying = ['libcuda.so.1 is not on "head"', "Install the driver"]
        bivy.refuses("train", *job, "--device", "gpu", "--out", "run", saying=saying, VIRTUAL_ENV=str(CUDA))
        assert_nothing_is_left(engine, daemons)

    def test_a_device_bundle_trains_and_predicts(self, bivy, xla_job, engine, daemons, sales, local_losses):
        run = bivy.train(*xla_job, "--steps", 40)
        np.testing.assert_allclose(run.losses(), local_losses, rtol=1e-3)
        assert f" of {daemons.scratch}/bivy-" in (run.path / "logs/worker-1.log").read_text()
        assert_nothing_is_left(engine, daemons)
        found = bivy.evaluate(run, sales, "--device", "xla", "--workers", 2, *engine.options)
        assert found["loss"] == pytest.approx(bivy.evaluate(run, sales)["loss"], rel=1e-4)
        assert_nothing_is_left(engine, daemons)

    def test_a_device_bundle_is_unpacked_once_even_for_a_replacement(self, bivy, xla_job, engine, daemons):
        run = bivy.run_named("run")
        command = bivy.start("train", *xla_job, *ENDLESS, "--out", run)
        command.wait_for_checkpoint(run)
        first, second = (plugin.stat() for plugin in plugins_on(daemons))
        assert first.st_ino == second.st_ino
        os.kill(bivy_processes()[0], signal.SIGKILL)
        command.wait_until(lambda: re.search("with 1 worker.*with 2 workers", command.output(), re.DOTALL))
        eventually(lambda: len(plugins_on(daemons)) == 2)
        assert {plugin.stat().st_ino for plugin in plugins_on(daemons)} == {first.st_ino}
        command.process.kill()
        assert_nothing_is_left(engine, daemons)

    def test_a_device_bundle_that_was_left_behind_goes_with_the_next_job(self, bivy, job, xla_job, engine, daemons):
        run = bivy.run_named("killed")
        command = bivy.start("train", *xla_job, *ENDLESS, "--out", run)
        command.wait_for_checkpoint(run)
        # As when an engine kills a whole control group. These tests have a namespace of processes to themselves.
        scripts = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cmdline").read_bytes().startswith(b"sh\0-c\0set -- "):
                    scripts.append(int(process.name))
        for pid in scripts:
            os.kill(pid, signal.SIGKILL)
        os.kill(bivy_processes()[0], signal.SIGKILL)
        command.process.kill()
        eventually(lambda: not bivy_processes())
        eventually(engine.is_idle)
        assert plugins_on(daemons)
        bivy.train(*job, "--steps", 1)
        assert_nothing_is_left(engine, daemons)
