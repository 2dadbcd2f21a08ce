from datetime import datetime

import polars as pl
import pytest

from stacking import StackingError
from stacking.tables.schema import infer_types

NUMBERS = [f"{250 + index}.01" for index in range(600)]


def parse_column(cells):
    return infer_types(pl.DataFrame({"x": cells}))[0]["x"]


@pytest.mark.parametrize(
    "codes",
    [
        [f"V{index}" for index in range(50)],
        ["V56", "V56", "E888.9"],
        [f"{index}B" for index in range(12)],
        ["V56", "V57", "E1", "?", "unknown", "unknown"],
    ],
)
def test_infer_types_keeps_codes_as_text(codes):
    assert parse_column(NUMBERS + codes).to_list() == NUMBERS + codes


@pytest.mark.parametrize(
    "errors", [["abc"], ["V56"], ["12O", "1..5", "l7", "4 4"], ["abc", "refused", "refused"]]
)
def test_infer_types_locates_typing_error(errors):
    with pytest.raises(StackingError, match=f"row 601: column 'x' has '{errors[0]}'"):
        parse_column(NUMBERS + errors)


@pytest.mark.parametrize("repeat_count", [2, 40, 1500])
def test_infer_types_reads_repeated_words_as_missing(repeat_count):
    words = ["Refused", " refused", "#DIV/0!", "k.A."] * repeat_count
    assert parse_column(NUMBERS + words).to_list() == [*map(float, NUMBERS), *[None] * len(words)]


def test_infer_types_reads_repeated_words_among_dates_as_missing():
    expected = [datetime(2024, 1, 31), None] * 2
    assert parse_column(["2024-01-31", "never"] * 2).to_list() == expected


def test_infer_types_keeps_word_beside_few_numbers_as_category():
    assert parse_column(["2", "4", "more", "unknown"] * 50).dtype == pl.String


@pytest.mark.parametrize("text", ["Sat, 13 Mar 2021 14:00:00 GMT", "20210313T140000Z"])
def test_infer_types_recognises_timestamps(text):
    assert parse_column([text]).item() == datetime(2021, 3, 13, 14)
