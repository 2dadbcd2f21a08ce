import polars as pl
import pytest

from stacking.tables.categories import compute_dense_codes, encode_categories, get_sorted_categories


def test_encode_categories_prefers_exact_match():
    assert encode_categories(pl.Series(["a", " A", "B"]), ("A", "a", "b")).tolist() == [1, 0, 2]


def test_encode_categories_matches_booleans_to_digits():
    assert encode_categories(pl.Series([True, False]), ("0", "1")).tolist() == [1, 0]


def test_get_sorted_categories_orders_numbers_numerically():
    categories = get_sorted_categories(pl.Series(["10", "2.0", "2", None]))
    assert list(categories.items()) == [("2", "2.0"), ("10", "10")]


def test_compute_dense_codes_gives_each_missing_value_a_code():
    assert compute_dense_codes(pl.Series(["b", None, "a", None, "b"])).tolist() == [1, 2, 0, 3, 1]


@pytest.mark.parametrize("value", ["Sa\u0303o Paulo", "São\u00a0Paulo", "SA\u0303O\u202fPAULO"])
def test_encode_categories_ignores_encoding_of_accents_and_spaces(value):
    assert encode_categories(pl.Series([value]), ("Rio", "São Paulo")).tolist() == [1]
    assert encode_categories(pl.Series(["São Paulo"]), ("Rio", value)).tolist() == [1]


def test_get_sorted_categories_merges_encodings_of_one_class():
    assert list(get_sorted_categories(pl.Series(["é", "e\u0301", "a"]))) == ["a", "é"]
