import os
import shlex

import pytest

from every_engine import Engine, OnASmallCluster


@pytest.fixture(scope="module")
def engine(daemons):
    # mpirun starts local ranks itself, so it is what must not see the submitter's files.
    hide = [shlex.join(["mount", "-t", "tmpfs", "none", str(path)]) for path in daemons.hidden]
    script = " && ".join(["cd /", *hide, f'exec {os.environ["ENGINES"]}/bin/mpirun "$@"'])
    wrapper = daemons.folder / "mpirun"
    wrapper.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {shlex.quote(script)} sh "$@"\n')
    wrapper.chmod(0o755)
    variables = {"PATH": f"{daemons.folder}:{os.environ['PATH']}", "BIVY_TMPDIR": str(daemons.scratch)}
    return Engine(("--on", "mpi", "--set", "cluster.args=--allow-run-as-root --host head:2"), variables)


class TestMpi(OnASmallCluster):
    pass
