"""The presets on tables that are small or degenerate. The benchmark script runs many more."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stacking.recipes import auto

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/robustness.py"))


@pytest.mark.parametrize("seed", range(len(BENCHMARK["TARGET_KINDS"])))
def test_quick_effort_is_not_clearly_worse_than_the_baseline(seed):
    problem = BENCHMARK["build_problem"](seed, max_row_count=300)
    ratio, is_clearly_worse, _ = BENCHMARK["compare_with_baseline"](problem, "quick")
    assert not is_clearly_worse, f"{problem.description}: {ratio}"


@pytest.mark.parametrize(("category_count", "rows_per_category"), [(20, 20), (60, 30), (100, 20)])
def test_quick_effort_learns_the_means_of_small_categories(rng, category_count, rows_per_category):
    codes = rng.permutation(category_count * rows_per_category) % category_count
    y = rng.normal(size=category_count)[codes] + rng.normal(0, 0.3, len(codes))
    table = pl.DataFrame({"shop": [f"s{code}" for code in codes], "x": rng.random(len(y)), "y": y})
    assert auto(table, "y", effort="quick", validation="random").fit(table).score.score < 0.35


def test_two_positives_give_the_baseline_loss_with_few_trees(rng):
    y = np.isin(np.arange(300), [5, 200]).astype(int)
    table = pl.DataFrame(rng.normal(size=(300, 3))).with_columns(y=y)
    model = auto(table, "y", learners=["lightgbm", "catboost"]).fit(table)
    assert model.score.score < 1.05 * model.score.baseline
    assert max(max(state["y_blend"].member_sizes) for state in model.fold_states) < 100


def test_predictions_follow_a_shift_of_the_target_through_target_encoding(rng):
    codes = rng.integers(40, size=400)
    y = rng.normal(size=40)[codes] + rng.normal(0, 0.3, 400)
    table = pl.DataFrame({"shop": [f"s{code}" for code in codes], "y": y})
    expected, score = (
        auto(rows, "y", effort="light", learners=["linear"], validation="random")
        .fit(rows)
        .score.score
        # Both shifts make all labels positive, which gives the same stratified folds.
        for rows in (table.with_columns(pl.col("y") + shift) for shift in (100, 1.7e9))
    )
    assert score == pytest.approx(expected, rel=0.02)
