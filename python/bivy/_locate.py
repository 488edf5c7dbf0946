"""Finds the compiled parts of Bivy."""

import os
from pathlib import Path

from bivy._errors import Error


def _find(part: str) -> Path:
    carried = Path(__file__).resolve().parent / "_runtime"
    runtime = carried if carried.is_dir() else Path(os.environ.get("BIVY_RUNTIME") or carried).absolute()
    if not (runtime / part).is_file():
        raise Error(f"{runtime / part} is missing. Install Bivy again, or in a checkout run `make python`.")
    return runtime / part


def program() -> Path:
    return _find("bin/bivy")


def library() -> Path:
    return _find("lib/libbivy_python.so")
