import numpy as np
import polars as pl
import pytest

from stacking import StackingError, TargetEncode
from synthetic_data import make_table


def test_target_encode_excludes_the_group_of_a_training_row(encode_table, rng):
    group = np.repeat(np.arange(200), 4)
    table = pl.DataFrame({"customer": group.astype(str)})
    y = rng.normal(size=200)[group]
    training_x, _ = encode_table(TargetEncode(prior=0), table, y, group=group)
    np.testing.assert_array_equal(training_x.values[:, 0], np.float32(y.mean()))


def test_target_encode_gives_unseen_rows_the_smoothed_mean_of_their_level(encode_table):
    table = make_table()
    _, unseen_x = encode_table(TargetEncode(prior=5), table[["town"]], table["value"].to_numpy())
    smoothed_mean = (pl.sum("value") + 5 * table["value"].mean()) / (pl.len() + 5)
    expected = table.select(smoothed_mean.over("town")).to_series()
    np.testing.assert_allclose(unseen_x.values[:, 0], expected, atol=1e-6)


def test_target_encode_counts_other_groups_regardless_of_their_size_and_weight(encode_table, rng):
    table = make_table().select("colour")
    group = rng.integers(150, size=400)
    training_x, _ = encode_table(
        TargetEncode(), table, rng.normal(size=400), group=group, weight=rng.uniform(0.1, 2, 400)
    )
    expected = table.with_columns(group=group).select(pl.n_unique("group").over("colour") - 1)
    np.testing.assert_allclose(np.expm1(training_x.values[:, 1]), expected["group"], rtol=1e-5)


def test_target_encode_rejects_an_unknown_column(encode_table):
    with pytest.raises(StackingError, match=r"'color'.*TargetEncode.*'colour'"):
        encode_table(TargetEncode(["color"]), make_table().select("colour"), np.arange(400))
