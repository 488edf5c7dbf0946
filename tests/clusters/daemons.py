"""The engines' own processes."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

from program import is_running

CHECKOUT = Path(__file__).resolve().parents[2]
HEAD = "10.77.0.1"
DECOY = "172.17.0.1"
OURS_ALONE = ("bin", "lib", "pjrt", "cuda")
# Workers may then join from elsewhere, so a job keeps its rows in the run folder, and not on this machine's disk.
AS_ON_A_CLUSTER = ("--listen", "127.0.0.1:0")
# For a quick start on few cores.
LEAN_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def ip(*words):
    for line in words:
        subprocess.run(["ip", *line.split()], check=True)


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"it did not happen within {seconds} s"
        time.sleep(0.1)
    return value


def answers(port):
    with contextlib.suppress(OSError), socket.create_connection((HEAD, port), 1):
        return True
    return False


def bivy_processes(word=b""):
    """Those that run from a bundle, and have `word` among their arguments."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            program, _, arguments = (process / "cmdline").read_bytes().partition(b"\0")
            if program.endswith(b"/libexec/bivy") and word in arguments and is_running(process.name):
                found.append(int(process.name))
    return found


class Daemons:
    """As on another machine, they see neither our build nor the tests' own folders, but only `folder`."""

    def __init__(self, folder, private):
        self.folder = folder
        self.hidden = [private, *(path for name in OURS_ALONE for path in CHECKOUT.glob(f"build/{name}"))]
        self.started = []
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("BIVY_")}
        self.variables["BIVY_TMPDIR"] = str(self.scratch)

    def start(self, *command, **variables):
        hide = [shlex.join(["mount", "-t", "tmpfs", "none", str(path)]) for path in self.hidden]
        wrapper = ["unshare", "--mount", "sh", "-c", " && ".join([*hide, 'exec "$@"']), "sh"]
        with (self.folder / f"{Path(command[0]).name}-{len(self.started)}.log").open("w") as log:
            process = subprocess.Popen(
                [*wrapper, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=self.variables | variables,
                start_new_session=True,
            )
        self.started.append(process)
        return process

    def wait_for(self, condition):
        def met():
            for process in self.started:
                assert not process.poll(), f"{process.args[6]} has failed. Its log is in {self.folder}."
            return condition()

        return eventually(met)

    def close(self):
        for process in self.started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.started.clear()
