from datetime import datetime

import polars as pl
import pytest

from stacking.tables.dates import parse_dates


@pytest.mark.parametrize(
    "text",
    [
        "2021-03-13 14:05:00",
        "2021-03-13T14:05",
        "2021-03-13-14:05:00",
        "2021-03-13-14.05.00.000000",
        "2021-03-13_14-05-00",
        "2021-03-13 14:05:00 UTC",
        "2021-03-13 14:05:00.000 +0000 UTC",
        "2021-03-13T14:05:00Z",
        "2021-03-13T16:05:00+02:00",
        "2021-03-13 16:05 +02:00",
        "2021-03-13 15:05:00 CET",
        "2021-03-13 15:05:00 GMT+01:00",
        "20210313T140500Z",
        "13.03.21 14:05",
        "3/13/2021, 2:05 PM",
        "Mar 13, 2021 2:05:00 pm",
        "13/Mar/2021:14:05:00 +0000",
        "Sat, 13 Mar 2021 14:05:00 GMT",
        "Sat Mar 13 06:05:00 PST 2021",
    ],
)
def test_parse_dates_reads_timestamp_spellings(text):
    assert parse_dates(pl.Series([text])).select_values().item() == datetime(2021, 3, 13, 14, 5)


@pytest.mark.parametrize(("century_start", "years"), [(1970, [2069, 1970]), (1900, [1969, 1970])])
def test_parse_dates_puts_short_years_after_century_start(century_start, years):
    dates = parse_dates(pl.Series(["31.01.69", "31.01.70"]), century_start=century_start)
    assert dates.select_values().dt.year().to_list() == years
