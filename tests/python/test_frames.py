"""What becomes of data in memory on its way to the engine and back."""

import datetime as dt
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bivy
from bivy._columns import to_frame
from bivy._staging import Stage


def staged(data):
    with Stage() as stage:
        (path,) = stage.paths(data, may_be_empty=True)
        with pq.ParquetFile(path) as file:
            return file.read()


DAY, NOON = dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 12)
COLUMNS = [
    (pd.Series([1, None], dtype="Int64"), [1, None]),
    (pd.Series([True, None], dtype="boolean"), [True, None]),
    (pd.Series(["a", None]), ["a", None]),
    (pd.Series(["a", pd.NA], dtype=object), ["a", None]),
    (pd.Series(["a", np.nan], dtype="category"), ["a", None]),
    (pd.Categorical([1, "a"]), ["1", "a"]),
    (pd.Series([1, "a"]), ["1", "a"]),
    (pd.Series([1, 2.5], dtype=object), [1, 2.5]),
    (pd.Series([True, 2], dtype=object), ["True", "2"]),
    (pd.Series([2**70, 1]), [str(2**70), "1"]),
    (pd.Series([None, None]), [None, None]),
    (pd.Series([decimal.Decimal("1.5"), None]), [decimal.Decimal("1.5"), None]),
    (pd.Series([{}, {"a": 1}]), ["{}", "{'a': 1}"]),
    (pd.Series([DAY, None]), [DAY, None]),
    (pd.Series([DAY, NOON]), ["2020-01-02", "2020-01-02 12:00:00"]),
    (pd.Series([NOON, pd.NaT]), [NOON, None]),
    (pd.Series([NOON, NOON]).dt.tz_localize("UTC"), [NOON.replace(tzinfo=dt.timezone.utc)] * 2),
    (pd.Series(pd.period_range("2020-01", periods=2, freq="M")), [dt.datetime(2020, 1, 1), dt.datetime(2020, 2, 1)]),
    (pd.Series(pd.cut([1, 3], [0, 2, 4])), ["(0, 2]", "(2, 4]"]),
    (pd.Series(pd.arrays.SparseArray([0.0, 1.5], fill_value=0)), [0, 1.5]),
    (pd.Series([np.eye(2), np.ones((2, 2))]), [[[1, 0], [0, 1]], [[1, 1], [1, 1]]]),
    (pd.Series([[1, 2], None]), [[1, 2], None]),
    (pd.Series([[1], [2, 3]]), [[1], [2, 3]]),
    (np.arange(8, dtype=">i2").reshape(2, 2, 2).T, np.arange(8).reshape(2, 2, 2).T.tolist()),
    (np.float16([0.5, 1]), [0.5, 1]),
    (np.array(["a", "bc"]), ["a", "bc"]),
    (np.array(["2020-01-02T12", "NaT"], "M8[h]"), [NOON, None]),
    (np.ma.masked_equal([1, 2], 2), [1, None]),
    (pa.chunked_array([["a"], ["b"]]).dictionary_encode(), ["a", "b"]),
    ([[1, 2], [3, 4]], [[1, 2], [3, 4]]),
    (range(2), [0, 1]),
]


def test_columns_arrive_with_their_values():
    table = staged({position: column for position, (column, _) in enumerate(COLUMNS)})
    for position, (column, expected) in enumerate(COLUMNS):
        assert table[str(position)].to_pylist() == expected, column


def test_the_engine_reads_every_such_column():
    inspection = bivy.inspect(dict(enumerate(column for column, _ in COLUMNS)), verbose=False)
    assert (inspection["rows"], len(inspection["columns"])) == (2, len(COLUMNS))


def test_torch_tensors_are_arrays():
    import torch

    table = staged({"x": torch.eye(2, requires_grad=True), "half": torch.ones(2, dtype=torch.bfloat16)})
    assert table.to_pydict() == {"x": [[1, 0], [0, 1]], "half": [1, 1]}


def test_arrays_of_any_rank_come_back_in_cells():
    images = np.arange(24, dtype="float32").reshape(2, 1, 3, 4)
    for data in ({"image": images}, {"a": ["p", "q"], "image": images, "z": [1, 2]}):
        frame = to_frame(staged(data))
        assert list(frame) == list(data)
        np.testing.assert_array_equal(np.stack(frame["image"]), images, strict=True)
    assert to_frame(staged({"image": images[:0]})).shape == (0, 1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), 'the frame has 2 columns called "a"'),
        ({1: [1], "1": [2]}, '2 columns called "1"'),
        (pd.DataFrame(), "no columns"),
        ({"x": np.zeros((3, 2)), "y": [1, 2]}, '"y" has 2 rows, but "x" has 3'),
        ({"x": 1.5}, "a value for each row"),
        ({"x": np.zeros((2, 0))}, "a value for each row"),
        ({"x": np.zeros(2, complex)}, "real numbers"),
        (np.zeros((3, 2)), "dict of arrays"),
        (pd.Series([1, 2]), "dict of arrays"),
        ([], "an empty list"),
        (None, "NoneType"),
        ("a\0b", "null character"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(bivy.InputError, match=message):
        staged(data)


def test_equal_data_gives_equal_files_in_several_row_groups():
    table = pa.table({"number": np.arange(700_000.0), "text": ["a", "b"] * 350_000})
    in_parts = pa.concat_tables([table.slice(0, 1001), table.slice(1001)])
    changed = table.set_column(0, "number", [np.arange(700_000.0) + 1])
    with Stage() as stage:
        a, b, c = (Path(stage.paths(data)[0]) for data in (table, in_parts, changed))
        assert a.read_bytes() == b.read_bytes()
        assert a.stat().st_mtime == b.stat().st_mtime != c.stat().st_mtime
        assert pq.read_metadata(a).num_row_groups > 1
    assert not a.parent.exists()
