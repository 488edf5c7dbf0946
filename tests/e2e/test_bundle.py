"""A bundle runs on a node that has nothing else, and prefers the node's glibc when there is a recent one."""

import shlex
import shutil
import tarfile
from pathlib import Path

import pytest

from installed import out_of_reach, shell
from program import SMALL


def unpack_bundle(bivy, root):
    bivy("bundle", "--out", "bivy.tar.gz")
    with tarfile.open(bivy.folder / "bivy.tar.gz") as archive:
        assert all(member.isfile() or member.isdir() for member in archive)
        archive.extractall(root, filter="data")
    return root / "bivy/bin/bivy"


@pytest.fixture(scope="module")
def node(shared_bivy, sales, tmp_path_factory):
    """A root folder with a bundle and a table."""
    root = tmp_path_factory.mktemp("node")
    unpack_bundle(shared_bivy, root)
    shutil.copy(sales, root)
    return root


@pytest.mark.slow
def test_it_trains_in_a_root_with_no_libc_and_no_shell(node, tmp_path):
    mounts = [f"mkdir -p {name} && mount --rbind /{name} {name}" for name in ["proc", "dev"]]
    script = " && ".join([f"cd {shlex.quote(str(node))}", "mkdir -p tmp", *mounts, 'exec env -i "$@"'])
    command = [shutil.which("chroot") or "/usr/sbin/chroot", ".", "/bivy/bin/bivy", "train", "sales.csv"]
    options = ["--label", "sold", "--workers", 2, "--steps", 20, "--out", "run", *SMALL]
    out_of_reach("sh", tmp_path)("-c", script, "sh", *command, *options)
    assert "Transport: shared memory" in (node / "run/logs/worker-1.log").read_text()


@pytest.mark.slow
def test_it_uses_the_glibc_of_a_recent_host(node, small_job, tmp_path):
    bivy = out_of_reach(node / "bivy/bin/bivy", tmp_path)
    run = bivy.run_named("run")
    job = bivy.start("train", *small_job, "--epochs", 100_000, "--out", run)
    try:
        job.wait_until((run.path / "members.json").exists)
        assert Path(f"/proc/{run.worker_pids()[0]}/exe").readlink() == node / "bivy/libexec/bivy"
    finally:
        bivy.close()


@pytest.mark.slow
def test_a_bundle_makes_the_same_bundle(node, tmp_path):
    program = unpack_bundle(out_of_reach(node / "bivy/bin/bivy", tmp_path), tmp_path)
    shell("diff", "--recursive", node / "bivy", program.parents[1])


def test_a_name_that_hides_the_format_is_refused(bivy):
    bivy.refuses("bundle", "--out", "bivy.zip", saying=["bivy.zip", ".tar.gz"])
