"""Contributions against exact Shapley values, true effects and invariants."""

from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Folds, History, Linear, Stack, StackingError, Stage, load
from stacking.explanations.explainer import MIN_SAMPLE_COUNT
from stacking.recipes import Kit
from stacking.stacks.explanation import build_explainer
from synthetic_data import SMALL_LIGHTGBM, build_recipe_stacks, make_table

FOLDS = Folds(3)


def assert_adds_up(explained, expected_predictions):
    total = explained.select(pl.sum_horizontal(pl.col(pl.Float64).exclude("prediction")))
    np.testing.assert_allclose(total.to_series(), explained["prediction"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(explained["prediction"], expected_predictions, rtol=0, atol=1e-9)


def fit_recipe(name, kit=Kit([SMALL_LIGHTGBM])):  # noqa: B008
    return replace(build_recipe_stacks(kit)[name], folds=FOLDS).fit(make_table(200), jobs=1)


@pytest.fixture(scope="module")
def new_rows():
    return make_table(12, seed=1)


@pytest.fixture(scope="module")
def simulated_table():
    a, b, noise, error = np.random.default_rng(0).normal(size=(4, 600))
    y = 2 * a + np.abs(b) + 0.1 * error
    return pl.DataFrame({"a": a, "b": b, "noise": noise, "y": y})


@pytest.fixture(scope="module")
def simulated_model(simulated_table):
    stage = Stage("s", "y", [SMALL_LIGHTGBM, Linear(knots=5)])
    return Stack([stage], ["y"], FOLDS).fit(simulated_table, jobs=1)


def test_contributions_recover_true_effects(simulated_model, simulated_table):
    rows = simulated_table.head(100)
    explained = simulated_model.compute_contributions(rows)
    assert explained.columns == ["base_value", "a", "b", "noise", "prediction"]
    assert_adds_up(explained, simulated_model.predict(rows)["y"])
    a_effects = 2 * (rows["a"] - simulated_table["a"].mean())
    b_effects = rows["b"].abs() - simulated_table["b"].abs().mean()
    assert (explained["a"] - a_effects).abs().mean() < 0.06
    assert (explained["b"] - b_effects).abs().mean() < 0.06
    assert explained["noise"].abs().mean() < 0.02
    assert explained["base_value"][0] == pytest.approx(simulated_table["y"].mean(), abs=0.05)


def test_portfolio_contributions_match_exact_shapley_values(new_rows):
    names = ["a", "b", "colour"]
    table = make_table(300).with_columns(y=(pl.col("a") * pl.col("b") + pl.col("value")) > 0.5)
    stage = Stage("s", "y", [SMALL_LIGHTGBM, Linear()], features=names, portfolio=True)
    model = Stack([stage], ["y"], FOLDS).fit(table, jobs=1)
    reference = pl.DataFrame(
        table[name].sample(3000, with_replacement=True, seed=seed)
        for seed, name in enumerate(names)
    )
    rows = new_rows.select(names).head(5)
    pairs = rows.join(reference, how="cross", suffix=" reference", maintain_order="left_right")
    expected = np.zeros(rows.shape)
    for mask in product([False, True], repeat=len(names)):
        mixed = pairs.select(
            pl.col(name if is_kept else f"{name} reference").alias(name)
            for name, is_kept in zip(names, mask, strict=True)
        )
        means = model.predict(mixed)["y"].to_numpy().reshape(len(rows), -1).mean(axis=1)
        for index, is_kept in enumerate(mask):
            weight = 1 / (len(names) * comb(len(names) - 1, sum(mask) - is_kept))
            expected[:, index] += weight * (means if is_kept else -means)
    actual = model.compute_contributions(rows).select(names).to_numpy()
    assert np.linalg.norm(actual - expected) < 0.08 * np.linalg.norm(expected)


def test_contributions_do_not_depend_on_other_rows_or_threads(simulated_model, simulated_table):
    rows = pl.concat([simulated_table] * 3)  # more than one batch
    expected = simulated_model.compute_contributions(rows.tail(1))
    threaded_model = replace(simulated_model, thread_count=2)
    assert_frame_equal(threaded_model.compute_contributions(rows).tail(1), expected, abs_tol=1e-6)


def test_loaded_model_gives_the_same_contributions(simulated_model, simulated_table, tmp_path):
    simulated_model.save(tmp_path)
    rows = simulated_table.head(3)
    expected = simulated_model.compute_contributions(rows)
    assert_frame_equal(load(tmp_path).compute_contributions(rows), expected, check_exact=True)


def test_model_without_background_uses_the_explained_rows(simulated_model, simulated_table, caplog):
    model = replace(simulated_model, background=None)
    rows = simulated_table.filter(pl.col("a") > 1)
    explained = model.compute_contributions(rows)
    assert explained["base_value"][0] == pytest.approx(rows["y"].mean(), abs=0.2)
    assert "earlier version" in caplog.text
    with pytest.raises(StackingError, match="at least 20 typical rows"):
        model.compute_contributions(rows.head(3))


def test_label_is_explained_by_probability_of_positive_class(new_rows):
    model = fit_recipe("f1")
    probabilities = model.explain(new_rows)[model.stack.steps[-1].source_step]
    assert_adds_up(model.compute_contributions(new_rows), probabilities)


def test_claim_amount_contributions_include_exposure(new_rows):
    model = fit_recipe("severity")
    rows = new_rows.with_columns(exposure=pl.Series([0.2, 1.0] * 6))
    explained = model.compute_contributions(rows)
    assert_adds_up(explained, model.predict(rows)["amount"])
    assert explained["exposure"].sign().to_list() == [-1, 1] * 6


def test_slow_model_gets_fewer_samples(simulated_model, monkeypatch):
    explainer = build_explainer(simulated_model, simulated_model.background)
    fast_count = explainer.default_sample_count
    monkeypatch.setattr("stacking.explanations.explainer.estimate_prediction_cost", lambda *_: 1e6)
    assert explainer.default_sample_count == MIN_SAMPLE_COUNT < fast_count


def test_log_link_glm_is_explained_by_the_geometric_mean_of_its_folds():
    table = make_table(60)
    stage = Stage("s", "count", [Linear(penalty=0)], objective="poisson", features=["colour", "a"])
    model = Stack([stage], ["count"], FOLDS).fit(table, jobs=1)
    # With constant quantiles, the base value is the prediction for that row.
    background = replace(model.background, quantiles=model.background.quantiles[[100]])
    explained = replace(model, background=background).compute_contributions(table.head(1))
    expected = model.predict(background.quantiles)["count"].item()
    assert explained["base_value"].item() == pytest.approx(expected)


def test_several_targets_get_a_row_each_with_the_predicted_class(new_rows):
    model = fit_recipe("several")
    explained = model.compute_contributions(new_rows)
    expected_rows = []
    for row in model.predict(new_rows).iter_rows(named=True):
        for output_name in ("flag", f"kind_{row['kind']}"):
            expected_rows.append((row["id"], output_name, row[output_name]))
    assert explained.select("id", "output").rows() == [row[:2] for row in expected_rows]
    assert_adds_up(explained, [row[2] for row in expected_rows])
    frame = new_rows.head(2).to_pandas().set_axis(["x", "y"])
    assert model.compute_contributions(frame).index.tolist() == ["x", "x", "y", "y"]
    results = model.compute_contributions(new_rows.row(0, named=True))
    assert results == [pytest.approx(row) for row in explained.head(2).to_dicts()]


def test_change_is_explained_by_its_gate(new_rows):
    model = fit_recipe("change")
    assert_adds_up(model.compute_contributions(new_rows), model.explain(new_rows)["next_gate"])


def test_history_feature_goes_back_to_its_value_column(rng):
    table = pl.DataFrame(
        {"customer": np.arange(300) // 3, "visit": np.arange(300) % 3, "cost": rng.normal(size=300)}
    )
    previous_cost = History("customer", order="visit").previous("cost")
    table = table.with_columns(y=previous_cost.fill_null(0))
    stage = Stage("s", "y", [Linear()], features=["cost_previous"])
    stack = Stack([stage], ["y"], Folds(3, group="customer"), features=[previous_cost])
    explained = stack.fit(table, jobs=1).compute_contributions(table)
    assert explained.columns == ["base_value", "cost", "prediction"]
    np.testing.assert_allclose(explained["cost"], table["y"] - table["y"].mean(), atol=0.15)


def test_conflicting_column_names_get_a_suffix(simulated_table):
    table = simulated_table.rename({"a": "prediction"})
    stack = Stack([Stage("s", "y", [Linear()])], ["y"], FOLDS, id="b", id_features=["b"])
    explained = stack.fit(table, jobs=1).compute_contributions(table.head(2))
    contribution_names = ["prediction (contribution)", "b (contribution)", "noise"]
    assert explained.columns == ["b", "base_value", *contribution_names, "prediction"]


def test_background_holds_no_training_row_and_ignores_labels(simulated_table):
    stack = Stack([Stage("s", "y", [Linear()])], ["y"], FOLDS)
    quantiles = stack.fit(simulated_table, jobs=1).background.quantiles
    assert all(column.is_sorted() for column in quantiles)
    poisoned_model = stack.fit(simulated_table.with_columns(pl.col("y").reverse()), jobs=1)
    assert_frame_equal(poisoned_model.background.quantiles, quantiles, check_exact=True)
