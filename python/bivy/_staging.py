"""The engine reads only files, so what is in memory goes to temporary ones for the length of a call."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bivy._errors import Error, InputError

if TYPE_CHECKING:
    from bivy._iterables import Rows

# The engine reads a row group on one thread, and aims at pieces of this size.
_GROUP_BYTES = 4 << 20
# As in src/data/storage/privacy.cpp: that such a folder is closed to others does not make its contents private.
TEMPORARY_SUFFIX = ".bivy-temp"


def is_path(given: object) -> bool:
    return isinstance(given, str | bytes | os.PathLike)


def is_table(given: object) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "columns") or hasattr(given, "__arrow_c_stream__")


def is_url(text: str) -> bool:
    """With one slash too, which the engine refuses, and which must not become a local folder."""
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/", text) is not None


def path_text(path: Any) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise InputError(f"the path {text!r} has a null character.")
    return text if is_url(text) else os.path.expanduser(text)  # noqa: PTH111 (a Path would turn "" into ".")


def is_map_style(given: object) -> bool:
    """As PyTorch calls a Dataset that gives each row by its number."""
    return hasattr(given, "__getitem__") and hasattr(given, "__len__") and not hasattr(given, "__iter__")


def iterable_of(data: Any) -> Any:
    if not is_map_style(data) or is_table(data):
        return data
    from bivy._iterables import IndexedRows

    return IndexedRows(data)


def looked_into(data: Any) -> tuple[Iterable[Any], bool]:
    """The items of `data`, and whether they are rows or batches of them."""
    data = iterable_of(data)
    if is_path(data) or is_table(data) or hasattr(data, "shape") or not hasattr(data, "__iter__"):
        return [data], False
    items = iter(data)
    first = list(itertools.islice(items, 1))
    # A list of lists is more likely a matrix, with no names for its columns.
    has_rows = any(is_table(item) or (isinstance(item, tuple | list) and not isinstance(data, list)) for item in first)
    return itertools.chain(first, items), has_rows


class _TemporaryFolder:
    """It goes even if this process is killed, since a shell then sees the end of its input."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(TEMPORARY_SUFFIX, "bivy-")).resolve()
        self._remover: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):  # there may be no shell
            self._remover = subprocess.Popen(
                ["/bin/sh", "-c", 'trap "" HUP INT TERM; read -r _ || rm -rf "$0"', self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if self._remover:
            self._remover.communicate(b"\n")


class Stage:
    """A temporary folder, and what to call its files in messages."""

    def __init__(self) -> None:
        self._folder: _TemporaryFolder | None = None
        # For iterables of tuples.
        self.column_names: Any = None
        # By path: the name, and a frame's index or the number of rows before the file.
        self._staged: dict[str, tuple[str, Any]] = {}

    def __enter__(self) -> Stage:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._folder:
            self._folder.remove()
        if isinstance(error, Error):
            error.args = (self.reword(str(error)),)

    def file(self, suffix: str, name: str, index: Any = None) -> str:
        """A path to write to, which messages will call `name`."""
        self._folder = self._folder or _TemporaryFolder()
        path = str(self._folder.path / f"{len(self._staged)}{suffix}")
        self._staged[path] = (name, index)
        return path

    def paths(self, data: Any, role: str = "", *, may_be_empty: bool = False) -> list[str]:
        """The files that hold `data`. `role` is a word such as "validation"."""
        if is_path(data):
            return [path_text(data)]
        if is_table(data):
            return [self._write(data, role, may_be_empty)]
        items, has_rows = looked_into(data)
        if has_rows:
            from bivy._iterables import Rows

            return self.paths_of_rows(Rows(items, " ".join(filter(None, ["the", role, "data"])), self.column_names))
        items = list(items)
        if not items or not all(map(is_path, items)):
            raise InputError(
                f"{role} data must be a path, a list of paths, a pandas DataFrame, an Arrow table, a dict of arrays "
                f'such as {{"x": xs, "y": ys}}, or an iterable of those, '
                f"but is {'a' if items else 'an empty'} {type(data).__name__}.".lstrip()
            )
        return [path_text(item) for item in items]

    def reword(self, message: str) -> str:
        for path, (name, index) in self._staged.items():
            parts = re.split(re.escape(path) + r"(?:, row (\d+))?", message)
            parts[1::2] = [name + _row_text(row, index) for row in parts[1::2]]
            message = "".join(parts)
        return message

    def paths_of_rows(self, rows: Rows) -> list[str]:
        rows.peek()
        paths: list[str] = []
        first = 0
        while (table := rows.take(1 << 20)) is not None:
            paths.append(self.file(".parquet", rows.name, first))
            _write_parquet(table, paths[-1])
            first += table.num_rows
        return paths

    def _write(self, data: Any, role: str, may_be_empty: bool) -> str:
        from bivy import _columns

        is_frame = _columns.is_pandas(data, "DataFrame")
        name = " ".join(filter(None, ["the", role, "frame" if is_frame else "data"]))
        path = self.file(".parquet", name, data.index if is_frame else None)
        table = _columns.to_table(data, name)
        if table.num_rows == 0 and not may_be_empty:
            raise InputError(f"{name} has no rows.")
        _write_parquet(table, path)
        return path


def answer_pull(rows: Rows, path: str, first: int, count: int, unit: int) -> None:
    """Gives the engine the rows that it has asked a stream for, or at their end an empty file."""
    rows.skip_to(first)
    draft = Path(f"{path}.draft")
    table = rows.take(count, unit)
    try:
        if table is None:
            draft.touch()
        else:
            _write_parquet(table, str(draft))
        draft.rename(path)
    except (Error, OSError):
        if draft.parent.exists():  # otherwise the job has ended meanwhile, and will say why
            raise


def _row_text(row: str | None, index: Any) -> str:
    if row is None:
        return ""
    position = int(row) - 1
    if isinstance(index, int):
        position, index = position + index, None
    label = position if index is None else index[position : position + 1].tolist()[0]
    same = type(label) is int and label == position
    return f", row {position} (counting from 0{'' if same else f'; its index is {label!r}'})"


def _write_parquet(table: Any, path: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # A power of two, so that a few bytes more or less in memory do not move the groups.
    rows = 1 << (_GROUP_BYTES * table.num_rows // max(table.nbytes, 1)).bit_length()
    texts = [
        field.name
        for field in table.schema
        if field.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(field.type)
    ]
    try:
        with pq.ParquetWriter(
            path, table.schema, compression="none", use_dictionary=texts, write_statistics=False
        ) as writer:
            for first in range(0, table.num_rows, rows):
                writer.write_table(table.slice(first, rows).combine_chunks(), rows)
    except OSError as error:
        raise Error(f"cannot write {path} to {Path(path).parent}: {error}. Set TMPDIR to a folder with room.") from None
    except pa.ArrowException as error:
        raise InputError(f"{path} has a column that Parquet cannot hold: {error}. Drop or convert it.") from None
    _stamp(path)


def _stamp(path: str) -> None:
    """To resume, the engine tells large files apart by their time of change. So make that follow the contents."""
    checksum = 0
    with Path(path).open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    os.utime(path, (checksum >> 2, checksum >> 2))
