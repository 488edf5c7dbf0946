"""A folder in src includes only from the rows below its own, and so does each subfolder among its siblings."""

import re
from pathlib import Path

SRC = Path(__file__).resolve().parents[2] / "src"

# For each folder that has subfolders, their rows from the bottom up. Those in one row may not include each other.
# "." stands for the folder's own files.
ROWS = {
    "": [
        {"base"},
        {"graph"},
        {"compile", "nn", "onnx_builder"},
        {"cpu", "xla", "net"},
        {"data"},
        {"exec"},
        {"cluster", "keyed"},
        {"params", "features"},
        {"launch", "models", "onnx"},
        {"session", "serve"},
        {"train"},
        {"cli", "api"},
    ],
    "train": [
        {"options"},
        {"run"},
        {"protocol", "report"},
        {"kind"},
        {"rows"},
        {"prepare", "step"},
        {"coordinator", "worker", "kinds"},
        {"jobs", "registry"},
    ],
    "train/kinds": [{"imported", "retrieval", "swivel", "tabular"}],
    "data": [{"."}, {"storage"}, {"table", "loader"}],
    "features": [{"."}, {"kinds"}, {"registry"}],
    "models": [{"."}, {"retrieval", "swivel", "text"}],
    "nn": [{"."}, {"arrays"}],
}
# These subfolders only sort the files of their parent, which they may include and which may include them.
DRAWERS = {
    "cli/engine",
    "data/table/csv",
    "data/table/formats",
    "graph/primitives",
    "onnx/export",
    "onnx/operators",
    "train/coordinator/stream",
    "train/coordinator/tuning",
    "train/step/strategy",
}
RUN_BY_THE_COORDINATOR = ("train/coordinator/", "train/prepare/", "train/report/")
RUN_BY_A_WORKER = ("train/worker/", "train/step/")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+/[^">]+)[">]')


def includes(src):
    for file in sorted([*src.rglob("*.h"), *src.rglob("*.cpp")]):
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
            if match := INCLUDE.match(line):
                yield file.relative_to(src), number, Path(match[1])


def is_forbidden(file, header):
    if header.parts[0] == "..":
        return True
    parent = []
    for own, other in zip([*file.parts[:-1], "."], [*header.parts[:-1], "."], strict=False):
        if own != other:
            row_of = {name: height for height, row in enumerate(ROWS.get("/".join(parent), [])) for name in row}
            return other in row_of and own in row_of and row_of[other] >= row_of[own]
        parent.append(own)
    return False


def forbidden_includes(src):
    return [f"{file}:{number}" for file, number, header in includes(src) if is_forbidden(file, header)]


def test_every_folder_has_a_row():
    placed = {f"{parent}/{name}".lstrip("/") for parent, rows in ROWS.items() for row in rows for name in row}
    folders = {str(file.parent.relative_to(SRC)) for file in SRC.rglob("*.*")} - {"."}
    assert folders - placed - DRAWERS == set()


def test_includes_point_down():
    assert forbidden_includes(SRC) == []


def test_no_folder_has_both_the_coordinators_code_and_a_workers():
    def folders_using(side):
        return {file.parent for file, _, header in includes(SRC) if str(header).startswith(side)}

    assert folders_using(RUN_BY_THE_COORDINATOR) & folders_using(RUN_BY_A_WORKER) == set()


def test_what_runs_a_job_reads_its_options_only_into_settings():
    reads_an_option = re.compile(r'\b(flag|integers?|number|texts?|duration|named)\("')
    files = (file for name in ("coordinator", "worker", "step") for file in (SRC / "train" / name).rglob("*.*"))
    readers = {file.name for file in files if reads_an_option.search(file.read_text(encoding="utf-8"))}
    # The preparation is where `auto` is worked out.
    assert readers == {"settings.cpp", "preparation.cpp"}


def test_the_check_sees_includes_that_point_up_sideways_or_around(tmp_path):
    def write(name, *headers):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("".join(f'#include "{header}"\n' for header in headers))

    write(
        "nn/layers.cpp",
        "base/error.h",
        "nn/layers.h",
        "fmt/format.h",
        "data/table/table.h",
        "compile/plan.h",
        "../cli/a.h",
    )
    write("train/worker/worker.cpp", "train/step/strategy/strategy.h", "train/coordinator/dealer.h")
    expected = ["nn/layers.cpp:4", "nn/layers.cpp:5", "nn/layers.cpp:6", "train/worker/worker.cpp:2"]
    assert forbidden_includes(tmp_path) == expected
