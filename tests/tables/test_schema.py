from datetime import datetime

import polars as pl
import pytest

from stacking import StackingError
from stacking.tables.parsing import ParseOptions
from stacking.tables.schema import Schema, infer_types


def test_infer_types_resolves_ambiguous_column_from_other_column():
    table, parse_options = infer_types(pl.DataFrame({"start": "01/02/2024", "end": "31/03/2024"}))
    assert table["start"].item() == datetime(2024, 2, 1)
    assert parse_options.day_first


def test_infer_types_keeps_numeric_bands_as_text():
    table, _ = infer_types(pl.DataFrame({"children": ["0", "1"] * 20 + ["2+"] * 2}))
    assert table["children"].dtype == pl.String


def test_schema_apply_converts_names_and_types():
    column_types = {"price": "number", "active": "flag", "zip": "text"}
    schema = Schema(column_types, ParseOptions(decimal_comma=True))
    table = schema.apply(pl.DataFrame({"PRICE": "1,234", "active": "True", "zip": 10}))
    assert table.to_dicts() == [{"price": 1.234, "active": True, "zip": "10"}]


def test_schema_apply_locates_invalid_boolean():
    with pytest.raises(StackingError, match=r"new\.csv, row 2: .* holds true or false"):
        Schema({"active": "flag"}).apply(pl.DataFrame({"active": ["1", "maybe"]}), "new.csv")


TRAINING_CELLS = pl.DataFrame(
    {
        "income": [*map(str, range(1000, 1030)), "refused", "refused"],
        "price": ["950", "1.200", "1.234,5", "7"] * 8,
        "rate": ["0.5", "1.200", "2", "3"] * 8,
        "joined": ["25/12/45", "01/02/61", "03/04/88", "05/06/02"] * 8,
        "renewed": ["12/25/2020", "01/02/2021"] * 16,
    }
)


@pytest.mark.parametrize("row_index", [0, 1, 2, 3, 30])
def test_schema_apply_parses_single_row_like_training_file(row_index):
    table, parse_options = infer_types(TRAINING_CELLS)
    row = Schema.from_table(table, parse_options).apply(TRAINING_CELLS[row_index])
    assert row.rows() == [table.row(row_index)]


def test_schema_apply_follows_file_in_other_format():
    schema = Schema.from_table(*infer_types(pl.DataFrame({"price": "1200.5", "rate": "0.5"})))
    assert schema.apply(pl.DataFrame({"price": "1.200", "rate": "0,5"})).row(0) == (1200, 0.5)


def test_schema_apply_rejects_possible_thousands_separator_in_integer_column():
    schema = Schema.from_table(*infer_types(pl.DataFrame({"price": ["950", "800"]})))
    with pytest.raises(StackingError, match="ambiguous"):
        schema.apply(pl.DataFrame({"price": "1.200"}))


def test_schema_apply_takes_century_from_training_dates():
    schema = Schema.from_table(pl.DataFrame({"day": [datetime(1975, 1, 1), datetime(2000, 1, 1)]}))
    assert schema.apply(pl.DataFrame({"day": "25/12/61"})).item().year == 1961


def test_schema_apply_reads_booleans_in_numeric_column():
    table = Schema({"active": "number"}).apply(pl.DataFrame({"active": ["True", "NA", "false"]}))
    assert table["active"].to_list() == [1, None, 0]
