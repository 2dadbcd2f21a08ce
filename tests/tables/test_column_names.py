import polars as pl
import pytest

from stacking import StackingError
from stacking.tables.column_names import find_column_name, make_unique_name, match_column_names


def test_match_column_names_keeps_exact_match():
    table = pl.DataFrame({"age": 1, " AGE": 2})
    assert match_column_names(table, ["age", "Age"], "The table", "").columns == ["age", "Age"]


def test_find_column_name_rejects_ambiguous_match():
    with pytest.raises(StackingError, match="no column 'Age'"):
        find_column_name("Age", ["age", "AGE"], "The table", "which the model uses")


def test_make_unique_name_skips_reserved_names():
    assert make_unique_name("y", ["y", "y_"]) == "y__"


def test_find_column_name_suspects_missing_header_among_numeric_names():
    with pytest.raises(StackingError, match="header row seems to be missing"):
        find_column_name("y", ["P0", "1.5", "2024-01-31"], "train.csv", "which --target names")


def test_find_column_name_ignores_encoding_of_accents_and_spaces():
    name = "Gro\u0308sse\u00a0cm"
    assert find_column_name("Grösse cm", [name], "The table", "") == name
