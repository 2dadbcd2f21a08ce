import numpy as np
import polars as pl
import pytest

from stacking import Search
from synthetic_data import make_table


@pytest.fixture
def category_codes(rng):
    return rng.integers(20, size=(4000, 6))


@pytest.fixture
def categorical_table(category_codes):
    return pl.DataFrame(category_codes.astype(str), list("uvwxyz"), orient="row")


def test_search_finds_a_pair_of_interacting_columns(
    encode_table, categorical_table, category_codes, rng
):
    pair_effects = rng.normal(size=(20, 20))
    y = pair_effects[category_codes[:, 1], category_codes[:, 4]] + rng.normal(size=4000)
    training_x, _ = encode_table(Search(), categorical_table, y)
    assert training_x.names[6] == "v & y: mean"


def test_search_adds_no_encoding_for_a_random_target(encode_table, categorical_table, rng):
    training_x, _ = encode_table(Search(), categorical_table, rng.normal(size=4000))
    assert training_x.names == categorical_table.columns


def test_search_adds_the_product_that_determines_the_target(encode_table):
    table = make_table(2000).select("a", "b")
    product = (table["a"] * table["b"]).to_numpy()
    _, unseen_x = encode_table(Search(), table, product)
    product_names = [name for name in unseen_x.names if "×" in name]
    values = unseen_x.select_columns(product_names).values[:, 0]
    np.testing.assert_allclose(values, product, rtol=1e-5)


def test_search_adds_no_arithmetic_feature_without_an_interaction(encode_table, rng):
    table = make_table(2000).select("a", "b")
    y = np.sign(table["a"].to_numpy()) + rng.normal(size=2000)
    _, unseen_x = encode_table(Search(), table, y)
    assert unseen_x.names == ["a", "b"]


def test_search_counts_the_missing_values_of_each_row(encode_table):
    table = make_table().select(pl.when(pl.col(name) > -1.5).then(name) for name in "ab")
    _, unseen_x = encode_table(Search(), table, np.arange(400))
    expected = table.select(pl.sum_horizontal(pl.all().is_null())).to_numpy()
    np.testing.assert_array_equal(unseen_x.select_columns(["missing count"]).values, expected)
