"""The script that starts Bivy on a node, in an image that has neither curl nor wget."""

import functools
import http.server
import shutil
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "src/launch/start.sh"
TOOLS = ["bash", "cat", "chmod", "gzip", "mktemp", "rm", "sleep", "tar", "timeout", "uname"]


@pytest.fixture
def start(tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for name in TOOLS:
        (tools / name).symlink_to(shutil.which(name))

    def start(place):
        script = f"sum= machine= room= device= places='{place}'\n{SCRIPT.read_text()}"
        variables = {"PATH": tools, "BIVY_TMPDIR": tmp_path}
        command = ["/bin/sh", "-c", script, "sh", "worker"]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    return start


@pytest.fixture
def site(tmp_path):
    """It has a bundle whose program repeats its arguments."""
    program = tmp_path / "program"
    program.write_text('#!/bin/sh\nrm -r "$BIVY_UNPACKED"\necho started "$@"\n')
    program.chmod(0o755)
    (tmp_path / "site/team").mkdir(parents=True)
    with tarfile.open(tmp_path / "site/team/bivy.tar.gz", "w:gz") as archive:
        archive.add(program, "bivy/bin/bivy")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_bash_fetches_a_url_with_a_path_and_a_query(start, site):
    assert start(f"http://{site}/team/bivy.tar.gz?signature=a%2Fb&days=7").stdout == "started worker\n"


def test_https_is_refused_with_what_it_needs(start, site):
    result = start(f"https://{site}/team/bivy.tar.gz")
    assert result.returncode == 2
    assert "needs curl or wget" in result.stderr
