import polars as pl
import pytest

from stacking.tables.parsing import parse_numbers


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1 234 567 890", 1234567890), ("(2.5)", -2.5), ("7-", -7), ("EUR 1.234,5", 1234.5)],
)
def test_parse_numbers_handles_accounting_formats(text, expected):
    assert parse_numbers(pl.Series([text])).select_values().item() == expected
