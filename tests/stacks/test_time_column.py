from datetime import datetime

import polars as pl
import pytest

from stacking import Stack, Stage
from stacking.stacks.time_column import find_time_column


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2021-03-04", None], [datetime(2021, 3, 4), None]),
        (["1.2.3", "a"], None),
        (["a", "b"], None),
    ],
)
def test_find_time_column_parses_an_ignored_column_only_if_it_has_dates(values, expected):
    stack = Stack([Stage("s", "y")], ["y"], ignore=["start"])
    column = find_time_column(stack, pl.DataFrame({"start": values}))
    assert (column if column is None else column.to_list()) == expected
