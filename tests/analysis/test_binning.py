from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from stacking.analysis.binning import assign_bins


def assign_row_labels(values, **options):
    bins = assign_bins(pl.Series(values), **options)
    return [bins.labels[index] for index in bins.indices]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2.0, np.nan, 1.0, None, np.inf], ["2", "(missing)", "1", "(missing)", "(missing)"]),
        ([np.nan], ["(missing)"]),
        ([True, None], ["true", "(missing)"]),
        (pl.Series([None], dtype=pl.String), ["(missing)"]),
        (pl.Series([None], dtype=pl.Date), ["(missing)"]),
    ],
)
def test_assign_bins_gives_each_of_few_values_a_bin(values, expected):
    assert assign_row_labels(values) == expected


def test_assign_bins_labels_integers_with_ranges_that_contain_them(rng):
    values = rng.lognormal(5, 1.5, 2000).astype(int)
    labels = assign_row_labels(values)
    assert 10 <= len(set(labels)) <= 12
    for value, label in zip(values, labels, strict=True):
        bounds = [int(bound) for bound in label.split(" to ")]
        assert bounds[0] <= value <= bounds[-1]


def test_assign_bins_cuts_floats_at_round_values(rng):
    labels = assign_bins(pl.Series(rng.uniform(size=20_000))).labels
    assert labels[4:7] == ["0.3 to 0.4", "0.4 to 0.5", "0.5 to 0.6"]


def test_assign_bins_separates_a_dominant_value():
    assert assign_row_labels([0] * 900 + list(range(1, 101)))[:900] == ["0"] * 900


def test_assign_bins_merges_rare_levels():
    labels = assign_row_labels(["a", "a", "b", None], max_level_count=1)
    assert labels == ["a", "a", "(other)", "(missing)"]


@pytest.mark.parametrize(
    ("day_count", "expected"),
    [(5, "2021-01-05"), (365, "2021-12"), (1095, "2023 Q4"), (3000, "2029")],
)
def test_assign_bins_selects_a_calendar_period(day_count, expected):
    days = [date(2021, 1, 1) + timedelta(days=index) for index in range(day_count)]
    assert assign_row_labels(days)[-1] == expected
