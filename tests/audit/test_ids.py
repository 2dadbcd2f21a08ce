import numpy as np
import polars as pl
import pytest

from stacking.audit.ids import is_id_column, is_named_like_id


@pytest.mark.parametrize(
    ("name", "expected"), [("customer_ID", True), ("IDpol", True), ("paid", False), ("now", False)]
)
def test_is_named_like_id_matches_whole_words(name, expected):
    assert is_named_like_id(name) == expected


def test_is_id_column_accepts_dense_unique_integers(rng):
    assert is_id_column(pl.Series("code", rng.choice(1000, 400, replace=False)))


def test_is_id_column_rejects_fractional_values(rng):
    assert not is_id_column(pl.Series("id", rng.random(400)))


@pytest.mark.parametrize(
    "name", ["no_of_views", "price_index", "key_rate", "nr_employed", "row_width", "NoOfVisits"]
)
def test_is_id_column_rejects_measurements_with_an_id_word(rng, name):
    assert not is_id_column(pl.Series(name, rng.choice(50_000, 600, replace=False)))


@pytest.mark.parametrize(
    ("name", "first_value"), [("year", 1400), ("week", 1), ("price_index", 100), ("jahr", 1850)]
)
def test_is_id_column_rejects_consecutive_measurements(name, first_value):
    assert not is_id_column(pl.Series(name, range(first_value, first_value + 150)))


@pytest.mark.parametrize("name", ["account_number", "AcctNo", "invoice_ref", "customer", "index"])
def test_is_id_column_accepts_named_numbers_in_any_order(rng, name):
    assert is_id_column(pl.Series(name, rng.choice(10**8, 300, replace=False)))


@pytest.mark.parametrize("row_count", [200, 2000])
@pytest.mark.parametrize("max_gap", [5, 100, 100_000])
def test_is_id_column_accepts_a_counter_with_gaps(rng, row_count, max_gap):
    numbers = 40_000 + rng.integers(1, max_gap, row_count).cumsum()
    sorted_by_label = np.argsort(rng.integers(3, size=row_count), kind="stable")
    assert is_id_column(pl.Series("konto", numbers))
    assert is_id_column(pl.Series("konto", numbers[::-1]))
    assert is_id_column(pl.Series("konto", numbers[sorted_by_label]))


def test_is_id_column_rejects_a_measurement_by_which_rows_are_sorted(rng):
    assert not is_id_column(pl.Series("x", np.sort(rng.lognormal(13, 1, 500)).round()))
    assert not is_id_column(pl.Series("x", np.sort(rng.normal(5e6, 1e6, 500)).round()))
    assert not is_id_column(pl.Series("income", np.sort(rng.integers(10**6, size=500))))
