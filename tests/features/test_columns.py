import polars as pl

from stacking.features import columns

TABLE = pl.DataFrame({"code": ["AB", "C", None], "proportion": [0.5, 1.0, None]})


def evaluate_expression(expression):
    return TABLE.select(expression).to_series().to_list()


def test_characters_pads_short_strings_with_missing_values():
    assert TABLE.select(columns.characters("code", 2)).rows() == [
        ("A", "B"),
        ("C", None),
        (None, None),
    ]


def test_missing_count_counts_per_row():
    assert evaluate_expression(columns.missing_count(TABLE.columns)) == [0, 0, 2]


def test_ordered_ranks_from_one():
    assert evaluate_expression(columns.ordered("code", ["C", "AB"])) == [2, 1, None]


def test_logit_clips_to_finite_values():
    assert evaluate_expression(columns.logit("proportion").round(2)) == [0, 6.91, None]


def test_interest_is_logistic_around_centre():
    weight = columns.interest("proportion", centre=0.5, slope=12)
    assert evaluate_expression(weight.round(3)) == [0.5, 0.998, None]


def test_censored_flags_and_fills_missing_values():
    result = TABLE.select(columns.censored("proportion", latest=2))
    assert result.rows() == [(False, 0.5), (False, 1), (True, 2)]
