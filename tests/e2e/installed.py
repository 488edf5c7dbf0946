"""Runs an installed Bivy as on a machine that never built it."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from program import Bivy

CHECKOUT = Path(__file__).resolve().parents[2]
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def shell(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def toolchain():
    return Path(shell(CHECKOUT / "tools/provision.sh", "build").strip())


def users_environment():
    """Without what points at the checkout or the toolchain."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "BIVY_RUNTIME"))}


def out_of_reach(program, folder):
    """`program`, working in `folder`, for which the checkout, its build and the toolchain cache are empty."""
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this machine allows no mount namespace to hide the checkout in")
    hide = [shlex.join(["mount", "-t", "tmpfs", "none", str(path)]) for path in (CHECKOUT, toolchain().parents[1])]
    command = [*PRIVATE_MOUNTS, "sh", "-c", " && ".join([*hide, 'exec "$0" "$@"']), str(program)]
    script = folder / f"hidden-{Path(program).name}"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    hidden = Bivy(script, folder)
    hidden.environment = users_environment()
    return hidden
