"""An iterable's rows for more than one epoch. The coordinator's `FreshEpochs` asks for all but the first."""

from __future__ import annotations

import contextlib
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bivy._errors import InputError
from bivy._iterables import Rows
from bivy._staging import Stage


class Epochs:
    """Writes each reading of the iterable to temporary files. `options` are the job's, by key."""

    def __init__(self, rows: Rows, stage: Stage, options: Mapping[str, Any]) -> None:
        self._rows, self._stage = rows, stage
        self.first = self._last = stage.paths_of_rows(rows)
        # A list's items stay as they are.
        self.reads_again = rows.source is not None and not isinstance(rows.source, list | tuple)
        if self.reads_again and (reason := _why_rows_must_stay(options)):
            if _digest(self._read()) != _digest(self.first):
                raise InputError(
                    f"{rows.name} gives other rows each time that it is read, so {reason}. "
                    "To read it only once for all epochs, pass iter(data)."
                )
            self.reads_again = False

    def answer(self, path: str) -> None:
        draft = Path(f"{path}.draft")
        files = self._read()
        with contextlib.suppress(FileNotFoundError):  # the job has ended meanwhile
            draft.write_text(json.dumps(files))
            draft.rename(path)

    def _read(self) -> list[str]:
        """The last reading has been encoded by now, and is kept only if there is no other."""
        if (rows := self._rows.read_again()) is not None:
            for path in set(self._last) - set(self.first):
                Path(path).unlink()
            self._last = self._stage.paths_of_rows(rows)
        return self._last


def _why_rows_must_stay(options: Mapping[str, Any]) -> str | None:
    if "cache" in options:
        return "they cannot be cached. Leave out cache"
    # As in src/train/options/defaults.cpp.
    stops_early = "epochs" not in options and "steps" not in options
    valid = options.get("valid", 0.1 if stops_early or options.get("keep_best") or "valid_every" in options else 0)
    if isinstance(valid, list) or valid in (0, "0"):
        return None
    return "no share of them can be held out. Give valid its own data, such as a second DataLoader"


def _digest(paths: Sequence[str]) -> int:
    """The same for the same rows in any order."""
    total = 0
    for path in paths:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(1024, use_threads=False):
                for row in zip(*map(_cells, batch.columns), strict=True):
                    total += zlib.crc32(b"".join(row))
    return total


def _cells(column: pa.Array) -> list[bytes]:
    leaves = column
    while pa.types.is_fixed_size_list(leaves.type) and leaves.null_count == 0:
        leaves = leaves.flatten()
    if leaves is column or not pa.types.is_primitive(leaves.type):
        return [repr(cell).encode() for cell in column.to_pylist()]
    return [row.tobytes() for row in np.reshape(leaves.to_numpy(zero_copy_only=False), (len(column), -1))]
