"""Runs clang-tidy on C++ files, in the batches that they are compiled in, skipping those that it has found clean."""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
INCLUDE_FOLDERS = [ROOT / "src", ROOT / "include", ROOT / "tests", ROOT / "bench", ROOT]

# Parsing these again for each file would take half of the time.
COMMON_HEADERS = """algorithm array atomic bit charconv chrono cmath condition_variable deque filesystem functional
    future map memory mutex numeric optional ranges set span string thread unordered_map variant vector
    fmt/format.h gtest/gtest.h nlohmann/json.hpp"""


def precompile(clang: Path, command: str, folder: Path) -> list[str]:
    """Gives the options with which clang-tidy uses the result. `command` is any of the build's."""
    prefix = Path(shlex.split(command)[0]).parents[1]
    (folder / "common.h").write_text("".join(f"#include <{name}>\n" for name in COMMON_HEADERS.split()))
    sysroot = next(prefix.glob("*/sysroot"))
    toolchain = ["--no-default-config", "-ccc-install-dir", f"{prefix}/bin", f"--sysroot={sysroot}"]
    flags = ["-isystem", f"{prefix}/include", "-std=c++20", "-DFMT_SHARED", "-DNDEBUG", "-fPIC", "-O2", "-pthread"]
    files = ["-fpch-instantiate-templates", "-x", "c++-header", f"{folder}/common.h", "-o", f"{folder}/common.pch"]
    subprocess.run([clang, *toolchain, *flags, *files], check=True)
    return [f"--extra-arg={word}" for word in ("-include-pch", folder / "common.pch", "-Xclang", "-fno-validate-pch")]


@functools.cache
def included_by(file: Path) -> list[Path]:
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    candidates = [folder / name for name in names for folder in [file.parent, *INCLUDE_FOLDERS]]
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def inputs_of(source: Path) -> list[Path]:
    """Every file of ours that can change the verdict on `source`."""
    files = [source]
    for file in files:
        files.extend(header for header in included_by(file) if header not in files)
    return files + [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").is_file()]


@dataclass
class Tidy:
    program: Path
    build: Path
    cache: Path
    commands: dict[Path, str]
    options: list[str]

    def fingerprint(self, source: Path) -> str:
        # The paths of the program and of the compiler name their environments, and so stand for the libraries' headers.
        command = self.commands[source].replace(str(ROOT), "").replace(" -Werror", "")
        digest = hashlib.sha256(f"{self.program} {command}".encode())
        for file in inputs_of(source):
            digest.update(hashlib.sha256(file.read_bytes().replace(bytes(ROOT), b"")).digest())
        return digest.hexdigest()

    def findings(self, source: Path) -> str:
        if source not in self.commands:
            return f"{source}: no CMake target builds this file.\n"
        verdict = self.cache / self.fingerprint(source)
        if verdict.exists():
            return ""
        result = subprocess.run(
            [
                self.program,
                "--quiet",
                "--extra-arg=-Wno-unknown-warning-option",
                *self.options,
                "-p",
                self.build,
                source,
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            return result.stdout or f"{source}: clang-tidy ended with status {result.returncode}.\n{result.stderr}"
        verdict.touch()
        return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="clang-tidy")
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where clean results are remembered")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("sources", type=Path, nargs="+")
    args = parser.parse_args()

    entries = json.loads((args.build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    batches = {file: batch for batch in commands if batch.suffix == ".cxx" for file in included_by(batch)}
    units = list(dict.fromkeys(batches.get(source.resolve(), source.resolve()) for source in args.sources))
    args.cache.mkdir(parents=True, exist_ok=True)

    failed = 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        options = precompile(args.program.with_name("clang++"), entries[0]["command"], Path(scratch))
        tidy = Tidy(args.program, args.build, args.cache, commands, options)
        for findings in pool.map(tidy.findings, units):
            print(findings, end="", flush=True)
            failed += bool(findings)
    print(f"clang-tidy: {len(args.sources)} files in {len(units)} batches, {failed} with findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
