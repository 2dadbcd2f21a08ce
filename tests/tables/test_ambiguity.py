import polars as pl
import pytest

from stacking import StackingError
from stacking.tables.schema import infer_types


def parse_table(**columns):
    return infer_types(pl.DataFrame(columns))[0]


@pytest.mark.parametrize("other_cells", [["1", "2", "3"], ["0.5", "2", "3"]])
@pytest.mark.parametrize("cells", [["950", "1.200", "2.450"], ["950", "1.234", "817"]])
def test_infer_types_rejects_possible_thousands_separator(cells, other_cells):
    with pytest.raises(StackingError, match=r"row 2: .* ambiguous: it could be 1\.2\d* or 12"):
        parse_table(price=cells, other=other_cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["950", "1200"], [950, 1200]),
        (["950", "1.2000"], [950, 1.2]),
        (["950", "1.200", "1.000.000"], [950, 1200, 1e6]),
        (["1.200", "2.450"], [1.2, 2.45]),
        (["1.125", "2", "3.375"], [1.125, 2, 3.375]),
        (["0", "-1", "1.250"], [0, -1, 1.25]),
    ],
)
def test_infer_types_reads_points_that_column_settles(cells, expected):
    assert parse_table(price=cells)["price"].to_list() == expected


def test_infer_types_reads_thousands_beside_decimal_commas():
    assert parse_table(price=["950", "1.200"], rate=["0,5", "1"])["price"].to_list() == [950, 1200]


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("joined", [1945, 1961, 1988]),
        ("joined", [1961, 1988, 2005]),
        ("joined", [1972, 2024]),
        ("expiry", [2024, 2035]),
        ("expiry", [1995, 2010, 2035]),
        ("BirthDate", [1935, 1945]),
        ("dob", [1925, 1945, 1961, 1988, 2004]),
    ],
)
def test_infer_types_finds_century_of_short_years(name, years):
    table = parse_table(**{name: [f"25/12/{year % 100:02}" for year in years]})
    assert table[name].dt.year().to_list() == years


def test_infer_types_rejects_short_years_that_fit_either_century():
    with pytest.raises(StackingError, match=r"row 1: .* could be 1945 or 2045"):
        parse_table(due=["25/12/45", "25/12/61"])
