"""A folder in src includes only from the rows below its own."""

import re
from pathlib import Path

SRC = Path(__file__).resolve().parents[2] / "src"

# Bottom row first. Folders in one row may not include each other.
ROWS = [
    {"base"},
    {"graph"},
    {"compile", "nn"},
    {"cpu", "xla", "net"},
    {"data"},
    {"exec"},
    {"cluster"},
    {"params", "features"},
    {"launch", "models", "onnx"},
    {"session"},
    {"train", "serve"},
    {"cli", "api"},
]
ROW_OF = {room: height for height, row in enumerate(ROWS) for room in row}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^/">]+)/')


def forbidden_includes(src):
    found = []
    for file in sorted([*src.rglob("*.h"), *src.rglob("*.cpp")]):
        room = file.relative_to(src).parts[0]
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
            other = match[1] if (match := INCLUDE.match(line)) else room
            if other == ".." or (other != room and ROW_OF.get(other, -1) >= ROW_OF[room]):
                found.append(f"{file.relative_to(src)}:{number}")
    return found


def test_every_folder_has_a_row():
    assert {folder.name for folder in SRC.iterdir() if folder.is_dir()} <= ROW_OF.keys()


def test_includes_point_down():
    assert forbidden_includes(SRC) == []


def test_the_check_sees_includes_that_point_up_sideways_or_around(tmp_path):
    (tmp_path / "nn").mkdir()
    headers = ["base/error.h", "nn/layers.h", "fmt/format.h", "train/loop.h", "compile/plan.h", "../cli/progress.h"]
    (tmp_path / "nn/layers.cpp").write_text("".join(f'#include "{header}"\n' for header in headers))
    assert forbidden_includes(tmp_path) == ["nn/layers.cpp:4", "nn/layers.cpp:5", "nn/layers.cpp:6"]
