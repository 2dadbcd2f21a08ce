import numpy as np
import polars as pl
import pytest

from stacking.recipes import Kit, blend
from synthetic_data import SMALL_LIGHTGBM


def test_blend_under_mape_predicts_the_relative_median(rng):
    """For a log-normal label with unit variance, the optimum is the median divided by e."""
    group = rng.integers(2, size=2000)
    table = pl.DataFrame({"group": group, "y": 1000 * rng.lognormal(2 * group)})
    stack = blend("y", "regression", Kit([SMALL_LIGHTGBM]), metric="mape")
    predictions = stack.fit(table, jobs=1).predict(pl.DataFrame({"group": [0, 1]}))
    assert predictions["y"].to_list() == pytest.approx(1000 * np.exp([-1, 1]), rel=0.25)
