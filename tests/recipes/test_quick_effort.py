import numpy as np
import polars as pl
import pytest

from stacking.recipes import auto


@pytest.mark.parametrize("task", ["binary", "regression", "amount", "change"])
def test_quick_effort_is_level_with_the_baseline_on_noise(task, rng):
    row_count = 600
    current = rng.choice(["a", "b"], row_count)
    labels = {
        "binary": rng.integers(2, size=row_count),
        "regression": rng.normal(size=row_count),
        "amount": (rng.random(row_count) < 0.3) * rng.gamma(2, 100, row_count),
        "change": np.where(rng.random(row_count) < 0.4, "c", current),
    }
    table = pl.from_numpy(rng.normal(size=(row_count, 8))).with_columns(y=pl.Series(labels[task]))
    table = table.with_columns(now=current)
    current_names = ["now"] if task == "change" else []
    score = auto(table, "y", effort="quick", current=current_names).fit(table).score
    assert score.lift > -0.01 * score.baseline
