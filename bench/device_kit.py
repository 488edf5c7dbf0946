"""Packs devices.py with all that it needs, for a machine that has a device, but no network and no build."""

import argparse
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bivy_runs import prepare
from harness import BENCH, BUILD
from workloads import WORKLOADS

SCRIPTS = ("devices.py", "harness.py", "torch_peer.py", "workloads.py", "ordinary_models.py")


def write_jobs(folder: Path, names: Sequence[str] | None = None) -> None:
    """A folder for each workload, with its model, its rows and job.json. The paths there start from `folder`."""
    folder.mkdir()
    for name in names or WORKLOADS:
        options = prepare(WORKLOADS[name], folder / name)
        words = [str(word.relative_to(folder) if isinstance(word, Path) else word) for word in options]
        (folder / name / "job.json").write_text(json.dumps({"options": words, "steps": WORKLOADS[name].steps}))


def copy_unit_tests(build: Path) -> None:
    """With those of the toolchain's libraries that the bundle lacks."""
    (build / "tests").mkdir()
    program = shutil.copy(BUILD / "tests/exec_test", build / "tests")
    for name, path in re.findall(r"(\S+) => (/\S+)", subprocess.check_output(["ldd", program], text=True)):
        if not path.startswith(("/lib", "/usr/lib")) and not (build / "lib/bivy" / name).exists():
            shutil.copy(path, build / "tests" / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["gpu", "xla"])
    parser.add_argument("out", type=Path, help="a .tar file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # It is laid out as a checkout is, with the bundle for its build.
        kit, bundle = Path(scratch, "bivy-check"), Path(scratch, "bundle.tgz")
        (kit / "bench").mkdir(parents=True)
        for name in SCRIPTS:
            shutil.copy(BENCH / name, kit / "bench")
        subprocess.run([BUILD / "bin/bivy", "bundle", "--device", args.device, "--out", bundle], check=True)
        subprocess.run(["tar", "-xzf", bundle, "-C", kit], check=True)
        copy_unit_tests((kit / "bivy").rename(kit / "build"))
        write_jobs(kit / "jobs")
        args.out.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(args.out, "w") as archive:
            archive.add(kit, kit.name)
    print(f"Wrote {args.out}. Unpack it, and run: python3 bivy-check/bench/devices.py {args.device}")


if __name__ == "__main__":
    main()
