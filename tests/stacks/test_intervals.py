from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Folds, Formula, Linear, Stack, StackingError, Stage, load, poison_test
from stacking.recipes import Kit, auto, blend, claim_amount, several_targets
from stacking.training.intervals import step_fitting
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, make_table

KIT = Kit([SMALL_LIGHTGBM], lean=True, compare_baseline=True)
TABLE = make_table(240).with_columns(day=pl.int_range(pl.len()))
SHARED = {"outcomes": OUTCOMES, "id": "id", "folds": Folds(3), "interval": 0.9}
STACKS = {
    "regression": blend("value", "regression", replace(KIT, portfolio=True), **SHARED),
    "amount": claim_amount("amount", kit=KIT, exposure="exposure", negatives=True, **SHARED),
    "several": several_targets({"value": "regression", "count": "count"}, KIT, **SHARED),
    "time": blend("value", "regression", KIT, **SHARED | {"folds": Folds(3, time="day")}),
}


def simulate_heteroscedastic_table(rng, row_count):
    signal, spread = rng.normal(size=(2, row_count))
    y = 3 * signal + np.exp(0.7 * spread) * rng.normal(size=row_count)
    return pl.DataFrame({"signal": signal, "spread": spread, "y": y})


def fit_linear_stack(table, **options):
    stage = Stage("mean", "y", [Linear(penalty=0)], objective="regression")
    return Stack([stage], ["y"], Folds(3), interval=0.9, **options).fit(table, jobs=1)


def compute_covered_mask(model, table, target="y"):
    bounds = model.predict(table)
    return (bounds[f"{target}_lower"] <= table[target]) & (
        table[target] <= bounds[f"{target}_upper"]
    )


@pytest.fixture(scope="module")
def heteroscedastic_model():
    return fit_linear_stack(simulate_heteroscedastic_table(np.random.default_rng(0), 1500))


def test_intervals_cover_new_rows_at_their_level(heteroscedastic_model, rng):
    new_rows = simulate_heteroscedastic_table(rng, 6000)
    assert 0.88 <= compute_covered_mask(heteroscedastic_model, new_rows).mean() <= 0.93


def test_intervals_cover_rows_whose_noise_the_mean_does_not_reveal(heteroscedastic_model, rng):
    noisiest = simulate_heteroscedastic_table(rng, 6000).top_k(1000, by="spread")
    assert compute_covered_mask(heteroscedastic_model, noisiest).mean() >= 0.8


def test_intervals_of_a_row_do_not_depend_on_other_rows(heteroscedastic_model, rng):
    new_rows = simulate_heteroscedastic_table(rng, 20)
    expected = heteroscedastic_model.predict(new_rows).tail(1)
    assert_frame_equal(heteroscedastic_model.predict(new_rows.tail(1)), expected)


def test_intervals_survive_saving_without_a_pickle(heteroscedastic_model, rng, tmp_path):
    new_rows = simulate_heteroscedastic_table(rng, 20)
    heteroscedastic_model.save(tmp_path)
    expected = heteroscedastic_model.predict(new_rows)
    assert_frame_equal(load(tmp_path).predict(new_rows), expected, check_exact=True)


def test_compact_model_keeps_the_coverage(heteroscedastic_model, rng):
    new_rows = simulate_heteroscedastic_table(rng, 6000)
    assert 0.88 <= compute_covered_mask(heteroscedastic_model.compact(), new_rows).mean() <= 0.93


def test_interval_scores_match_the_weighted_out_of_fold_table(rng):
    table = simulate_heteroscedastic_table(rng, 200).with_columns(w=rng.integers(0, 4, 200))
    model = fit_linear_stack(table, weight="w")
    oof = model.oof
    is_covered = oof["y"].is_between(oof["y_lower"], oof["y_upper"])
    (scores,) = model.interval_scores.to_dicts()
    assert scores["coverage"] == pytest.approx(np.average(is_covered, weights=oof["weight"]))
    assert scores["mean_width"] == pytest.approx(
        np.average(oof["y_upper"] - oof["y_lower"], weights=oof["weight"])
    )


@pytest.mark.parametrize("name", ["regression", "amount"])
def test_intervals_leave_point_predictions_bit_identical(name):
    with_bounds = STACKS[name].fit(TABLE, jobs=1).predict(TABLE)
    expected = replace(STACKS[name], interval=None).fit(TABLE, jobs=1).predict(TABLE)
    assert_frame_equal(with_bounds.select(expected.columns), expected, check_exact=True)


@pytest.mark.parametrize("name", STACKS)
def test_intervals_pass_the_poison_test(name):
    assert poison_test(STACKS[name], TABLE, folds=[2]) == []


def test_poison_test_detects_intervals_fitted_on_the_scored_fold(monkeypatch):
    def select_scored_fold(step, dataset, outputs):
        return [
            step_fitting._select_predictions(step, dataset, outputs, visible_folds, (fold,))
            for visible_folds, fold in dataset.fold_plan.scored_folds.items()
        ]

    monkeypatch.setattr(step_fitting, "_select_inner_predictions", select_scored_fold)
    assert poison_test(STACKS["regression"], TABLE, folds=[2]) == ["(interval)"]


def test_intervals_follow_the_average_of_folds_that_select_different_steps(rng):
    """One huge label makes the folds that validate on it select the constant."""
    table = simulate_heteroscedastic_table(rng, 4600)
    train = table.head(600).with_columns(table["y"].head(600).scatter(0, 3000.0))
    kit = Kit([SMALL_LIGHTGBM], lean=True, compare_baseline=True)
    model = blend("y", "regression", kit, interval=0.9).fit(train, jobs=1)
    assert compute_covered_mask(model, table.tail(4000)).mean() >= 0.86


def test_intervals_of_mostly_zero_amount_start_at_zero_and_cover_likely_claims(rng):
    risk = rng.normal(size=5000)
    exposure = rng.uniform(0.2, 1, 5000)
    y = rng.gamma(2 * rng.poisson(exposure * np.exp(risk - 2.5)), 500)
    table = pl.DataFrame({"risk": risk, "exposure": exposure, "y": y})
    stack = claim_amount("y", kit=KIT, exposure="exposure", folds=Folds(3), interval=0.9)
    model = stack.fit(table.head(2000), jobs=1)
    new_rows = table.tail(3000)
    assert (model.predict(new_rows)["y_lower"] == 0).mean() > 0.99
    assert compute_covered_mask(model, new_rows.top_k(500, by="risk")).mean() >= 0.85
    assert model.predict(new_rows.with_columns(exposure=0))["y_upper"].max() == 0


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(np.arange(12.0), id="few rows"),
        pytest.param(np.r_[5.0, np.zeros(99)], id="one non-zero label"),
        pytest.param(np.r_[np.full(50, np.nan), np.arange(50.0)], id="missing labels"),
        pytest.param(1e-25 * np.arange(100.0) ** 2, id="tiny labels"),
        pytest.param(-1e25 * np.arange(100.0) ** 2, id="huge labels"),
    ],
)
def test_intervals_are_finite_and_ordered_for_degenerate_labels(y, rng):
    table = pl.DataFrame({"x": rng.normal(size=len(y)), "y": y}).fill_nan(None)
    lower, upper = fit_linear_stack(table).predict(table).drop("y").to_numpy().T
    assert np.isfinite([lower, upper]).all()
    assert (lower <= upper).all()


def test_auto_adds_one_inner_fold_to_a_stack_without_inner_fits(rng):
    table = simulate_heteroscedastic_table(rng, 10_001)
    assert auto(table, "y", effort="quick", interval=0.9).inner_folds == 1
    assert auto(table.head(100), "y", effort="quick", interval=0.9).inner_folds is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"interval": 90}, "between 0 and 1"),
        ({"interval": 0.999}, "at least 999 labelled rows"),
        ({"steps": [Stage("s", "flag")], "outcomes": ["flag"]}, "needs a numeric target"),
        ({"steps": [Stage("s", "value"), Formula("value_upper", pl.col("s"))]}, "'value_upper'"),
    ],
)
def test_stack_rejects_impossible_interval(changes, message):
    settings = {"steps": [Stage("s", "value")], "outcomes": ["value"], "interval": 0.9}
    with pytest.raises(StackingError, match=message):
        Stack(**settings | changes).fit(TABLE)
