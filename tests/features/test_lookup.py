import polars as pl

from stacking import Lookup

LOOKUP = Lookup("town", by=["town"], group="customer", of={"cost": pl.col("cost")})
TABLE = pl.DataFrame({"customer": [3, 1, 1, 2], "town": ["b", "a", "a", "a"], "cost": [9, 1, 5, 3]})


def test_lookup_excludes_group_of_each_row():
    assert LOOKUP.apply(LOOKUP.learn(TABLE), TABLE).rows() == [(0, None), (1, 3), (1, 3), (1, 1)]


def test_lookup_gives_unknown_group_the_totals_of_first_rows():
    new_rows = pl.DataFrame({"customer": [4, 5], "town": ["a", "c"]})
    assert LOOKUP.apply(LOOKUP.learn(TABLE), new_rows).rows() == [(2, 2), (0, None)]
