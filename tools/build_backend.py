"""Builds the wheel and the source archive, for pip (PEP 517) or as `python3 tools/build_backend.py FOLDER`.

The wheel is python/bivy with an installed Bivy in its `_runtime` folder. Nothing in it is tied to one Python.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import platform
import re
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"project\(bivy VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))[0]
RELEASE = f"{PROJECT['name']}-{VERSION}"
DIST_INFO = f"{RELEASE}.dist-info"
# 2.28 is the glibc of the sysroot in tools/env/build.yml.
TAG = f"py3-none-manylinux_2_28_{platform.machine()}"
SOURCES = ["bench", "cmake", "docs", "examples", "include", "jvm", "python", "rust", "src", "tests", "tools"]
MADE_BY_A_BUILD = {"__pycache__", "Cargo.lock"}
TOP_FILES = ["CMakeLists.txt", "LICENSE", "Makefile", "README.md", "pyproject.toml"]


def files_in(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in files if MADE_BY_A_BUILD.isdisjoint(path.relative_to(folder).parts))


def metadata() -> str:
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"License-Expression: {PROJECT['license']}",
        "License-File: LICENSE",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {package}" for package in PROJECT["dependencies"]),
    ]
    for extra, packages in PROJECT["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {name}; extra == "{extra}"' for name in packages)]
    return "\n".join(lines) + "\n"


def dist_info() -> dict[str, str]:
    scripts = "".join(f"{name} = {function}\n" for name, function in PROJECT["scripts"].items())
    return {
        "METADATA": metadata(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: bivy\nRoot-Is-Purelib: false\nTag: {TAG}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}",
        "licenses/LICENSE": (ROOT / "LICENSE").read_text(encoding="utf-8"),
    }


def toolchain_environment() -> dict[str, str]:
    """Undoes pip's isolation, which would hide pip from the Python that installs the toolchain."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    path = [*os.get_exec_path(), str(Path(sys.executable).parent)]
    return {**environment, "PATH": os.pathsep.join(path), "DESTDIR": ""}


def wheel_contents(runtime: Path) -> Iterator[tuple[str, bytes, bool]]:
    """The name and bytes of each file, and whether it is a program."""
    for folder, place in [(ROOT / "python/bivy", "bivy"), (runtime, "bivy/_runtime")]:
        for path in files_in(folder):
            yield f"{place}/{path.relative_to(folder)}", path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR)
    for name, text in dist_info().items():
        yield f"{DIST_INFO}/{name}", text.encode(), False


def write_wheel(path: Path, runtime: Path) -> None:
    with zipfile.ZipFile(path, "w") as wheel:

        def add(name: str, contents: bytes, executable: bool) -> None:
            entry = zipfile.ZipInfo(name)  # with a fixed date
            entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)

        record = ""
        for name, contents, executable in wheel_contents(runtime):
            add(name, contents, executable)
            digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(contents)}\n"
        add(f"{DIST_INFO}/RECORD", f"{record}{DIST_INFO}/RECORD,,\n".encode(), False)


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    path = Path(wheel_directory, f"{RELEASE}-{TAG}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as runtime:
        command = ["tools/install.sh", runtime, "--with-python"]
        if subprocess.run(command, cwd=ROOT, env=toolchain_environment(), check=False).returncode != 0:
            sys.exit("Bivy did not build. The messages above say why.")
        write_wheel(path, Path(runtime))
    return path.name


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    for name, text in dist_info().items():
        path = Path(metadata_directory, DIST_INFO, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return DIST_INFO


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    path = Path(sdist_directory, f"{RELEASE}.tar.gz")
    files = [*(ROOT / name for name in TOP_FILES), *(file for folder in SOURCES for file in files_in(ROOT / folder))]
    with tarfile.open(path, "w:gz") as archive:
        for file in filter(Path.exists, files):
            archive.add(file, f"{RELEASE}/{file.relative_to(ROOT)}")
        contents = metadata().encode()
        entry = tarfile.TarInfo(f"{RELEASE}/PKG-INFO")
        entry.size = len(contents)
        archive.addfile(entry, io.BytesIO(contents))
    return path.name


if __name__ == "__main__":
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
