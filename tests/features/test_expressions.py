from datetime import date

import polars as pl

from stacking import changed
from stacking.features.expressions import extract_date_part


def test_changed_compares_normalised_categories():
    table = pl.DataFrame({"next": [1.0, 2.0, None, 1.0], "current": ["1", "1", "1", None]})
    result = table.select(changed("next", "current")).to_series()
    assert result.to_list() == [False, True, None, True]


def test_hour_of_a_date_without_a_time_is_zero():
    table = pl.DataFrame({"seen": [date(2024, 3, 1)]})
    assert table.select(extract_date_part("seen", "hour")).to_dicts() == [{"seen hour": 0}]
