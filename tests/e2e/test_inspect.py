"""`inspect` shows what training would make of a table."""

import json

import pytest

from tables import make_table, write_csv


def inspect(bivy, *arguments):
    inspection = json.loads(bivy("inspect", *arguments, "--json").stdout)
    return inspection["rows"], {column["name"]: column for column in inspection["columns"]}


@pytest.mark.parametrize("source", ["t.csv", "t.parquet"])
def test_its_figures_are_those_of_pandas(bivy, source):
    frame = make_table(3000)
    write_csv(frame, bivy.folder / "t.csv")
    frame.to_parquet(bivy.folder / "t.parquet")
    rows, columns = inspect(bivy, source)
    assert rows == 3000
    assert list(columns) == list(frame.columns)
    assert [column["missing"] for column in columns.values()] == list(frame.isna().sum())
    kinds = {"id": "category", "size": "number", "count": "number", "colour": "category", "day": "date"}
    assert {name: columns[name]["kind"] for name in kinds} == kinds
    assert (columns["id"]["treatment"], columns["id"]["width"]) == ("ignored", 0)
    for name in ("size", "count", "price"):
        figures = ["min", "max", "mean"]
        assert [columns[name][figure] for figure in figures] == pytest.approx(list(frame[name].agg(figures)))
    assert (columns["day"]["min"], columns["day"]["max"]) == (frame["day"].min(), frame["day"].max())


def test_it_takes_the_options_of_train_that_bear_on_columns(bivy):
    table = write_csv(make_table(300), bivy.folder / "t.csv")
    _, columns = inspect(bivy, table, "--label", "grade", "--weight", "weight", "--set", "columns.count.kind=category")
    assert columns["grade"]["treatment"].startswith("label, multi")
    assert columns["weight"]["treatment"] == "sample weight"
    assert columns["count"]["kind"] == "category"
    bivy.refuses("inspect", table, "--set", "model.dim=4", saying=['"model.dim"', "no effect"])


def test_it_shows_a_cell_that_would_stop_training(bivy):
    frame = make_table(300).astype({"count": str})
    frame.loc[40, "count"] = "4O"
    text = bivy("inspect", write_csv(frame, bivy.folder / "t.csv")).stdout
    assert text.startswith("300 rows, 9 columns\n")
    assert 't.csv, line 42: column "count" holds "4O"' in text


def test_a_table_without_rows_still_has_columns(bivy):
    rows, columns = inspect(bivy, write_csv(make_table(0), bivy.folder / "t.csv"))
    assert (rows, len(columns)) == (0, 9)
