from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stacking import CatBoost, Folds, Kernel, Linear, Search
from stacking.recipes import Kit
from synthetic_data import SMALL_KIT, SMALL_LIGHTGBM, build_recipe_stacks, make_table


@pytest.mark.parametrize("recipe_name", ["binary", "regression", "amount", "severity"])
def test_kit_monotone_constraint_holds_in_final_prediction(recipe_name):
    learners = [SMALL_LIGHTGBM, Linear(knots=3), CatBoost(iterations=8, depth=3)]
    kit = replace(SMALL_KIT, learners=learners, rising=["b"], falling=["now2"])
    table = make_table(300).with_columns(b=(2 * pl.col("a")).sin())
    model = replace(build_recipe_stacks(kit)[recipe_name], folds=Folds(3)).fit(table)
    grid = pl.DataFrame({"b": np.linspace(-1.2, 1.2, 25)})
    rows = table.head(20).drop("b").join(grid, how="cross")
    curves = model.predict(rows)[:, 1].to_numpy().reshape(20, len(grid))
    assert np.diff(curves).min() >= -1e-9 * curves.max()
    if recipe_name in ("binary", "regression"):
        # On so few claims, the amount recipes may select the constant.
        assert np.ptp(curves, axis=1).max() > 0


def test_build_stage_omits_learners_without_log_link():
    stage = Kit([Kernel(), Linear()]).build_stage("size", "y", "gamma")
    assert list(stage.learners) == [Linear()]


@pytest.mark.parametrize(
    ("learners", "expected"),
    [([CatBoost(), Linear()], [Linear()]), ([CatBoost(), Kernel()], [CatBoost()])],
)
def test_with_cheap_learners_keeps_cheap_ones_or_else_the_first(learners, expected):
    assert Kit(learners).with_cheap_learners().learners == expected


def test_with_cheap_learners_disables_feature_search():
    kit = Kit(prepare=[Search()]).with_cheap_learners()
    assert kit.prepare == [Search(combinations=0, numbers=0)]


def test_make_step_name_avoids_reserved_names():
    assert Kit(taken=["y_blend"]).make_step_name("y", "blend") != "y_blend"
