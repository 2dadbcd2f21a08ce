"""Entries of `Stack(features=)` that nothing reads."""

import polars as pl
import pytest

from stacking import Formula, Lookup, Stack, StackingError, Stage
from synthetic_data import make_table

TABLE = make_table(60).select("id", "a", "b", "town", "value")
SQUARE = (pl.col("a") ** 2).alias("square")


@pytest.mark.parametrize(
    ("feature", "name"), [(SQUARE, "square"), (Lookup("town", ["town"], "id"), "town_count")]
)
def test_prepare_dataset_rejects_an_unread_feature_until_a_stage_lists_it(feature, name):
    stack = Stack([Stage("stage", "value", features=["b"])], ["value"], features=[feature])
    with pytest.raises(StackingError, match=f"computes '{name}', which no step reads"):
        stack.prepare_dataset(TABLE)
    stack = Stack([Stage("stage", "value", features=["b", name])], ["value"], features=[feature])
    assert name in stack.prepare_dataset(TABLE).stage_features["stage"]


@pytest.mark.parametrize(
    "steps",
    [
        [Stage("stage", "value")],
        [Stage("stage", "value", features=["double"])],
        [Stage("stage", "value", features=["b"], weight=pl.col("double"))],
        [
            Stage("stage", "value", features=["b"]),
            Formula("sum", pl.col("stage") + pl.col("double")),
        ],
    ],
)
def test_prepare_dataset_accepts_a_feature_that_is_read_indirectly(steps):
    features = [SQUARE, (2 * pl.col("square")).alias("double")]
    dataset = Stack(steps, ["value"], features=features).prepare_dataset(TABLE)
    assert "square" in dataset.features.columns


def test_prepare_dataset_accepts_a_feature_that_replaces_its_input():
    features = [pl.col("town").str.strip_prefix("t").cast(pl.Int32)]
    dataset = Stack([Stage("stage", "value")], ["value"], features=features).prepare_dataset(TABLE)
    assert dataset.features["town"].dtype == pl.Int32
