import polars as pl
import pytest

from stacking import StackingError
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.header import extract_table


def test_extract_table_skips_title_and_keeps_line_numbers():
    cells = pl.DataFrame([["Title", None], ["x", "y"], [" ", None], ["1", "2"]], orient="row")
    table = extract_table(cells.with_row_index(LINE_COLUMN, 1), "table.csv")
    assert table.to_dicts() == [{"x": "1", "y": "2", LINE_COLUMN: 4}]


def test_extract_table_names_unnamed_index_column():
    cells = pl.DataFrame([[None, "x", "y"], ["0", "1", "2"]], orient="row")
    table = extract_table(cells.with_row_index(LINE_COLUMN, 1), "table.csv")
    assert table.columns == ["column 1", "x", "y", LINE_COLUMN]


def extract_rows(*rows):
    cells = pl.DataFrame([row.split(",") for row in rows], orient="row")
    return extract_table(cells.with_row_index(LINE_COLUMN, 1), "table.csv")


@pytest.mark.parametrize(
    "rows", [("20,Private,1000", "21,Public,1037", "22,Private,1074"), ("0,1.5,0", "1,2.5,0")]
)
def test_extract_table_reports_missing_header(rows):
    with pytest.raises(StackingError, match="line 1: the header row seems to be missing"):
        extract_rows(*rows)


@pytest.mark.parametrize(
    "rows",
    [
        ("country,2019,2020", "Peru,2019,7", "Chad,3,4"),
        ("0,1,2", "0,1,2", "1,1,1"),
        ("1,2,A,size", "1,2,A,3", "1,1,B,4"),
    ],
)
def test_extract_table_accepts_numbers_as_names(rows):
    assert extract_rows(*rows).columns[:-1] == rows[0].split(",")


def test_extract_table_drops_hyphens_below_header():
    assert extract_rows("x,y", "---,-", "1,2")["x"].to_list() == ["1"]
