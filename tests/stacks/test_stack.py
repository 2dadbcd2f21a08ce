from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.neighbors import KNeighborsRegressor

from stacking import (
    CatBoost,
    Folds,
    Formula,
    Kernel,
    Linear,
    Stack,
    StackingError,
    Stage,
    evaluate,
    load,
    poison_test,
)
from stacking.recipes import Kit
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, build_recipe_stacks, make_table

TABLE = make_table(200)
SINGLE_STAGE_STACK = Stack([Stage("s", "flag", [SMALL_LIGHTGBM, Linear()])], OUTCOMES, id="id")


@pytest.fixture(scope="module")
def model():
    return SINGLE_STAGE_STACK.fit(TABLE)


@pytest.mark.parametrize(
    ("steps", "settings", "message"),
    [
        ([Stage("size", "y", uses=["claim"]), Stage("claim", "y")], {}, "Move 'claim' up"),
        ([Stage("a", "y"), Stage("a", "y")], {}, "more than one step"),
        ([Stage("a", "y"), Formula("b", pl.col("y"))], {}, "reads the outcome 'y'"),
        ([Stage("a", "y", features=["y"])], {}, "reads the outcome 'y'"),
        ([Stage("a", "y")], {"features": [pl.col("y").alias("z")]}, "reads the outcome 'y'"),
        ([Stage("a", "y"), Stage("b", "y", features=["a"])], {}, "List steps in `uses`"),
        ([Stage("a", "z")], {}, "Add its column to `outcomes`"),
        ([Stage("a", "y", uses=["x"])], {}, "not a step"),
        ([Stage("a", "y")], {"metric": "rsme"}, "no metric 'rsme'"),
    ],
)
def test_stack_rejects_invalid_settings_at_construction(steps, settings, message):
    with pytest.raises(StackingError, match=message):
        Stack(steps, ["y"], **settings)


@pytest.mark.parametrize(
    "steps",
    [
        [Stage("s", pl.col("value") - pl.col("value").mean())],
        [Stage("s", "value", weight=1 / pl.len().over("kind"))],
        [Stage("s", "value", [SMALL_LIGHTGBM]), Formula("f", pl.col("s").rank())],
    ],
)
def test_fit_rejects_cross_row_expression(steps):
    with pytest.raises(StackingError, match="depends on other rows"):
        Stack(steps, OUTCOMES, answers={"value": "s"}).fit(TABLE)


def test_wildcard_feature_excludes_outcomes():
    stack = replace(SINGLE_STAGE_STACK, features=[pl.sum_horizontal(pl.col(pl.Int64)).alias("all")])
    assert stack.fit(TABLE).training_result.dataset.features["all"].equals(TABLE["now2"])


def test_fit_notes_stage_without_training_rows():
    empty = Stage("none", "value", rows=pl.col("value") > 99)
    assert "'none'" in Stack([empty, *SINGLE_STAGE_STACK.steps], OUTCOMES).fit(TABLE).notes[0]


def test_fit_rejects_constant_target():
    with pytest.raises(StackingError, match="only the value 1"):
        SINGLE_STAGE_STACK.fit(TABLE.with_columns(flag=1))


@pytest.mark.parametrize("index", [np.arange(200)[::-1], [7] * 200, [f"r{i}" for i in range(200)]])
def test_fit_on_pandas_matches_polars_and_keeps_index(model, index):
    frame = TABLE.to_pandas().set_axis(index)
    before = frame.copy()
    fitted = SINGLE_STAGE_STACK.fit(frame)
    predicted = fitted.predict(frame)
    assert predicted["flag"].tolist() == model.predict(TABLE)["flag"].to_list()
    assert predicted.index.equals(frame.index)
    assert fitted.oof.index.equals(frame.index)
    pd.testing.assert_frame_equal(frame, before)


def test_predict_matches_columns_by_name(model):
    shuffled = TABLE.select(TABLE.columns[::-1]).with_columns(more=1).rename({"colour": " Colour"})
    assert_frame_equal(model.predict(shuffled), model.predict(TABLE))


def test_predict_names_missing_column(model):
    with pytest.raises(StackingError, match=r"no column 'colour'.*'colours'"):
        model.predict(TABLE.rename({"colour": "colours"}))


def test_predict_treats_unknown_category_as_missing(model):
    new, missing = (TABLE.with_columns(colour=pl.lit(v, pl.String)) for v in ("Landlord", None))
    assert_frame_equal(model.predict(new), model.predict(missing))


def test_predict_converts_columns_to_training_types():
    table = TABLE.with_columns(pl.col("now2").cast(pl.String))
    model = SINGLE_STAGE_STACK.fit(table)
    assert_frame_equal(
        model.predict(table.cast({"now2": pl.Float64, "a": pl.String})), model.predict(table)
    )
    empty_column = table.with_columns(a=pl.lit(None, pl.String))
    assert model.predict(empty_column, allow_unusable=True)["flag"].is_finite().all()


def test_fit_accepts_every_dtype_and_column_name():
    rows = pl.int_range(pl.len())
    table = TABLE.select("flag").with_columns(
        TABLE["colour"].cast(pl.Categorical).alias("a:b"),
        TABLE["now"].cast(pl.Enum(list("zyx"))).alias("x[0]"),
        (TABLE["a"] > 0).alias("a b"),
        pl.Series("a_b", [Decimal(i) / 4 for i in range(200)]),
        Größe=rows.cast(pl.Date),
        with_infinity=pl.when(rows % 9 == 0).then(float("inf")).otherwise(TABLE["b"]),
        constant=1,
        empty=None,
        words=pl.format("note {} of many", rows),
    )
    learners = [SMALL_LIGHTGBM, CatBoost(iterations=3, depth=2), Linear(knots=2), Kernel()]
    stack = Stack([Stage("s", "flag", learners)], ["flag"], Folds(3))
    model, plain = stack.fit(table), table.to_pandas()
    assert [column.name for column in model.columns] == table.columns[1:]
    assert model.score.lift > 0.05
    for pandas_table in (plain.convert_dtypes(), table.to_pandas(use_pyarrow_extension_array=True)):
        np.testing.assert_allclose(
            model.predict(pandas_table)["flag"], model.predict(table)["flag"]
        )


@given(st.sampled_from(list(build_recipe_stacks())), st.integers(0, 999), st.integers(60, 150))
def test_recipe_keeps_invariants_on_random_table(tmp_path_factory, recipe, seed, row_count):
    table, new = make_table(row_count, seed), make_table(30, seed + 1).drop(OUTCOMES)
    stack = replace(build_recipe_stacks(Kit([SMALL_LIGHTGBM]))[recipe], folds=Folds(3 + seed % 2))
    model = stack.fit(table, seed=seed)
    expected, order = model.predict(new), np.random.default_rng(seed).permutation(30)
    assert_frame_equal(model.predict(new[order].select(new.columns[::-1])), expected[order])
    assert_frame_equal(model.predict(new.head(1)), expected.head(1))
    assert_frame_equal(pl.from_pandas(model.predict(new.to_pandas())), expected)
    model.save(directory := tmp_path_factory.mktemp("model"))
    assert_frame_equal(load(directory).predict(new), expected, check_exact=True)
    if "kind" in expected.columns:
        np.testing.assert_allclose(expected.select("^kind_.*$").sum_horizontal(), 1)
    assert poison_test(stack, table, folds=[seed % 3], seed=seed) == []


def test_evaluate_returns_model_score(model):
    assert evaluate(SINGLE_STAGE_STACK, TABLE) == model.score


def test_explain_returns_step_and_member_predictions(model):
    row = model.explain(TABLE.head(1))
    assert row.columns == ["s", "s.lightgbm", "s.linear"]
    assert row["s"].item() == model.predict(TABLE.head(1))["flag"].item()


def test_model_html_lists_members(model):
    assert "lightgbm + linear" in model._repr_html_()


def test_fit_trains_on_extra_rows_without_scoring_them():
    stack = Stack([Stage("s", "value", [KNeighborsRegressor()], features=["a", "b"])], ["value"])
    without_extra = stack.fit(TABLE.head(40))
    with_extra = stack.fit(TABLE.head(40), extra=make_table(2000, seed=1))
    assert len(with_extra.oof) == 40
    assert with_extra.score.score < without_extra.score.score


def test_fit_drops_extra_rows_that_duplicate_scored_rows():
    stack = Stack([Stage("s", "value", [KNeighborsRegressor(1)], features=["a", "b"])], ["value"])
    assert stack.fit(TABLE, extra=TABLE).score == stack.fit(TABLE).score


def test_fit_drops_extra_rows_that_share_a_duplicate_key():
    stage = Stage("s", "value", [KNeighborsRegressor(1)], features=["a", "b"])
    stack = Stack([stage], ["value"], Folds(duplicate_keys=[["a"]]))
    near_duplicates = TABLE.with_columns(pl.col("b") + 1e-4)
    assert stack.fit(TABLE, extra=near_duplicates).score == stack.fit(TABLE).score
