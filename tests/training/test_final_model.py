"""The refit on all rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

from stacking import Folds, Formula, LightGBM, Stack, Stage
from stacking.recipes import Kit
from synthetic_data import SMALL_LIGHTGBM, build_recipe_stacks, make_table


def test_refit_matches_explicit_fits_with_extra_rows(table):
    table = table.with_columns(pl.all().cast(pl.Float32).cast(pl.Float64))
    main = table.head(80)
    first = Stage("first", "y", [LinearRegression()], features=["a"], portfolio=True)
    second = Stage("second", "y", [LinearRegression()], features=["b"], uses=["first"])
    stack = Stack([first, second, Formula("double", 2 * pl.col("second"))], ["y"])
    model = stack.fit(main, extra=table.tail(20))

    first_model = LinearRegression().fit(table.select("a").to_numpy(), table["y"])
    second_model = LinearRegression().fit(np.c_[main["b"], model.oof["first"]], main["y"])
    first_predictions = first_model.predict(main.select("a").to_numpy())
    expected = 2 * second_model.predict(np.c_[main["b"], first_predictions])
    refit = replace(model, fold_states=model.fold_states[5:])
    np.testing.assert_allclose(refit.predict(main)["y"], expected, atol=1e-4)


@pytest.mark.parametrize("recipe", ["f1", "change", "plan"])
def test_refit_has_a_state_for_every_step_of_a_recipe(recipe):
    table = make_table(120)
    stack = build_recipe_stacks(Kit([SMALL_LIGHTGBM], portfolio=True))[recipe]
    model = replace(stack, folds=Folds(3)).fit(table)
    assert [set(state) for state in model.fold_states] == [set(model.stack.step_names)] * 4
    assert not any(model.predict(table).null_count().row(0))


@pytest.mark.parametrize("refits", [0, 3])
def test_refits_add_states_with_distinct_seeds_and_leave_the_score_unchanged(table, refits):
    booster = LightGBM(patience=None, n_estimators=5, bagging_fraction=0.5, bagging_freq=1)
    stack = Stack([Stage("s", "y", [booster], portfolio=True)], ["y"])
    model = replace(stack, refits=refits).fit(table)
    model_files = {state["s"].models[0].model.model_file.content for state in model.fold_states}
    assert len(model_files) == 5 + refits
    assert model.score == stack.fit(table).score
