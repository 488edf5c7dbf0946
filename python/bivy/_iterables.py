"""Generators and other iterables as data. They are read no further than the engine has asked."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from bivy import _columns
from bivy._errors import InputError

_MOST_BYTES = 128 << 20
_ROWS_AT_ONCE = 256
_ITEMS_AT_ONCE = 64


class Rows:
    """The rows of an iterable whose items are batches or single rows. `source` is it, if it can start again."""

    def __init__(
        self, items: Iterable[Any], name: str, column_names: Any = None, source: Iterable[Any] | None = None
    ) -> None:
        self.name, self.source = name, source
        self._column_names = column_names.split(",") if isinstance(column_names, str) else column_names
        self._tables = self._tables_of(map(self._named, items))
        self._waiting: list[pa.Table] = []
        self._position = 0

    def read_again(self) -> Rows | None:
        """A new reading of the source. None if that has no rows, as when it only wraps a generator."""
        rows = Rows(() if self.source is None else self.source, self.name, self._column_names, self.source)
        return rows if rows._fill(1) else None

    def peek(self) -> pa.Table:
        """Some of the next rows, which stay to be taken."""
        if not self._fill(1):
            raise InputError(f"{self.name} has no rows.")
        return self._waiting[0]

    def skip_to(self, position: int) -> None:
        while self._position < position and self.take(min(position - self._position, 1 << 16)) is not None:
            pass

    def take(self, count: int, unit: int = 1) -> pa.Table | None:
        """Up to `count` rows. If they would be too large, a multiple of `unit`. None at the end."""
        rows = self._fill(count, unit)
        if rows == 0:
            return None
        try:
            table = pa.concat_tables(map(_untyped_where_empty, self._waiting), promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"{self.name} changes its columns after row {self._position:,}: {error}. Keep each of one type."
            ) from None
        self._waiting = [table.slice(rows)] if rows < table.num_rows else []
        self._position += rows
        return table.slice(0, rows)

    def _fill(self, count: int, unit: int = 1) -> int:
        rows: int = sum(table.num_rows for table in self._waiting)
        size = sum(table.nbytes for table in self._waiting)
        while rows < count:
            if size > _MOST_BYTES and rows >= unit:
                return rows - rows % unit
            if (table := next(self._tables, None)) is None:
                return rows
            if table.num_rows:
                self._waiting.append(table)
                rows, size = rows + table.num_rows, size + table.nbytes
        return count

    def _named(self, item: Any) -> Any:
        if not isinstance(item, tuple | list):
            return item
        names = getattr(item, "_fields", None) or self._column_names or ()
        if len(names) != len(item):
            raise InputError(
                f"{self.name} gives a {type(item).__name__} of {len(item)} values. "
                "Give a dict of them, or name each with column_names."
            )
        return dict(zip(names, item, strict=True))

    def _tables_of(self, items: Iterator[Any]) -> Iterator[pa.Table]:
        # A generator may fill the same arrays again for its next item, so each is copied.
        for are_rows, run in itertools.groupby(items, _is_row):
            if not are_rows:
                yield from (_copied(_columns.to_table(batch, f"a batch of {self.name}")) for batch in run)
                continue
            copies = ({name: _own(cell) for name, cell in row.items()} for row in run)
            while rows := list(itertools.islice(copies, _ROWS_AT_ONCE)):
                names = dict.fromkeys(name for row in rows for name in row)
                yield _columns.to_table({name: [row.get(name) for row in rows] for name in names}, self.name)


class IndexedRows:
    """A map-style Dataset as an iterable of batches, so that a row of arrays is not taken for a batch itself."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __iter__(self) -> Iterator[Any]:
        count = len(self._dataset)
        for first in range(0, count, _ITEMS_AT_ONCE):
            rows = [_cells_of(self._dataset[index]) for index in range(first, min(first + _ITEMS_AT_ONCE, count))]
            columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(itertools.chain(*rows))}
            yield tuple(columns.values()) if list(columns) == list(range(len(columns))) else columns


def _cells_of(item: Any) -> dict[Any, Any]:
    """By name, or else by position."""
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if not isinstance(item, Mapping):
        item = dict(enumerate(item if isinstance(item, tuple | list) else [item]))
    return {name: _own(cell) for name, cell in item.items()}


def _is_row(item: Any) -> bool:
    """A dict of arrays is a batch. One value that is no array makes it a row."""
    return isinstance(item, Mapping) and any(
        isinstance(cell, str | bytes) or not hasattr(cell, "__len__") or getattr(cell, "ndim", 1) == 0
        for cell in item.values()
    )


def _untyped_where_empty(table: pa.Table) -> pa.Table:
    """A column that has no values says nothing of its type."""
    columns = [pa.nulls(len(column)) if column.null_count == len(column) else column for column in table.columns]
    return pa.table(columns, table.column_names)


def _own(cell: Any) -> Any:
    if isinstance(cell, list):
        return cell.copy()
    return np.asarray(cell).copy()[()] if hasattr(cell, "__array__") else cell


def _copied(table: pa.Table) -> pa.Table:
    return table.take(np.arange(table.num_rows))
