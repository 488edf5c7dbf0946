"""Whoever lacks the secret gets nothing from a job's ports, and the job goes on."""

import contextlib
import random
import re
import socket
import ssl
import threading
from pathlib import Path

import numpy as np

LISTEN = ("--on", "manual", "--listen", "127.0.0.1:0")


def listening(pids):
    """The addresses, as /proc spells them."""
    sockets = set()
    for link in (link for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(OSError):
            sockets.add(str(link.readlink()))
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def address_of(command):
    return command.wait_until(lambda: re.search(r"--join ((\S+):(\d+))", command.output()))


@contextlib.contextmanager
def go_between(port):
    """Passes connections on to `port`, and gives its own port and all the bytes that have gone by."""
    seen = bytearray()

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                seen.extend(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve(server):
        with contextlib.suppress(OSError):
            while True:
                ends = server.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=[server], daemon=True).start()
        yield server.getsockname()[1], seen


def test_a_local_job_listens_on_loopback_alone(bivy, small_job):
    run = bivy.run_named("run")
    command = bivy.start("train", *small_job, "--steps", 10**9, "--checkpoint-every", 20, "--workers", 2, "--out", run)
    command.wait_for_checkpoint(run)
    assert [address[:8] for address in listening([command.process.pid, *run.worker_pids()])] == ["0100007F"]


def test_noise_on_every_port_does_no_harm(bivy, small_job):
    job = (*small_job, "--steps", 300, "--log-every", 1)
    command = bivy.start("train", *job, *LISTEN, "--workers", 2, "--out", "run", BIVY_TOKEN="secret")
    address, host, port = address_of(command).groups()
    pids = [bivy.start("worker", "--join", address, BIVY_TOKEN="secret").process.pid, command.process.pid]
    bivy.refuses("worker", "--join", address, saying=["secret"], BIVY_TOKEN="another job's")
    trusting = ssl.create_default_context()
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    trusting.set_alpn_protocols(["h2"])
    dice = random.Random(0)
    with trusting.wrap_socket(socket.create_connection((host, int(port)))) as encrypted:
        encrypted.sendall(dice.randbytes(1000))
    with socket.create_connection((host, int(port))) as plain:
        plain.sendall(b"GET /../job.toml HTTP/1.0\r\n\r\n")
        assert plain.recv(100).startswith(b"HTTP/1.0 404")

    pids.append(bivy.start("worker", "--join", address, BIVY_TOKEN="secret").process.pid)
    for _ in range(2000):
        with contextlib.suppress(OSError):
            for place in listening(pids):
                with socket.create_connection((host, int(place[-4:], 16)), 1) as stranger:
                    stranger.sendall(dice.randbytes(dice.choice([0, 1, 200, 5000])))
        if command.process.poll() is not None:
            break
    output = command.finish(0)
    assert "Lost" not in output
    assert "handshake" not in output.lower()
    np.testing.assert_allclose(bivy.run_named("run").losses(), bivy.train(*job, out="quiet").losses(), rtol=1e-3)


def test_the_control_channel_shows_nothing_to_a_listener(bivy, small_job):
    command = bivy.start("train", *small_job, "--steps", 5, *LISTEN, "--out", "run", BIVY_TOKEN="secret")
    with go_between(int(address_of(command)[3])) as (port, seen):
        bivy("worker", "--join", f"127.0.0.1:{port}", BIVY_TOKEN="secret")
    command.finish(0)
    assert len(seen) > 10_000
    assert [word for word in (b"colour", b"challenge", b"sales.csv") if word in seen] == []
