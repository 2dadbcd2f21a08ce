import numpy as np
import polars as pl

from stacking import NearZeroVariance, Stepwise
from synthetic_data import make_table


def test_near_zero_variance_applies_both_thresholds(encode_table):
    indices = np.arange(1000)
    table = pl.DataFrame(
        {
            "constant": np.zeros(1000),
            "above_ratio": indices < 5,
            "below_ratio": indices < 20,
            "many_values": np.where(indices < 50, indices, 0),
        }
    )
    training_x, _ = encode_table(NearZeroVariance(), table, indices)
    assert training_x.names == ["below_ratio", "many_values"]


def test_stepwise_keeps_the_columns_that_generate_the_target(encode_table):
    table = make_table()
    features = table.select("a", "b", "colour", "now")
    training_x, _ = encode_table(Stepwise(penalty=5), features, table["value"].to_numpy())
    assert training_x.names == ["a", "colour"]
