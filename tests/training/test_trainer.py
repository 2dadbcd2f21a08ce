from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from stacking import Constant, Folds, Formula, LightGBM, Linear, Stack, Stage
from stacking.training import member_selection
from synthetic_data import make_table

TABLE = make_table()
X = TABLE.select("a", "b").to_numpy().astype(np.float32).astype(float)
Y = TABLE["value"].to_numpy()


def test_single_stage_matches_sklearn_cross_val_predict():
    oof = Stack([Stage("s", "value", [Ridge()], features=["a", "b"])], ["value"]).fit(TABLE).oof
    expected = cross_val_predict(Ridge(), X, Y, cv=PredefinedSplit(oof["fold"]))
    np.testing.assert_allclose(oof["s"], expected)


def test_two_stages_match_explicit_nested_loop():
    first = Stage("first", "value", [KNeighborsRegressor()], features=["a", "b"])
    second = Stage("second", "value", [LinearRegression()], features=["b"], uses=["first"])
    model = Stack([first, second], ["value"]).fit(TABLE)
    row_folds = model.oof["fold"].to_numpy()
    expected = np.zeros(len(Y))
    for fold in range(5):
        train, test = row_folds != fold, row_folds == fold
        inner = cross_val_predict(
            KNeighborsRegressor(), X[train], Y[train], cv=PredefinedSplit(row_folds[train])
        )
        outer = KNeighborsRegressor().fit(X[train], Y[train]).predict(X[test])
        second_model = LinearRegression().fit(np.c_[X[train, 1], inner], Y[train])
        expected[test] = second_model.predict(np.c_[X[test, 1], outer])
    np.testing.assert_allclose(model.oof["second"], expected, atol=1e-5)
    assert model.score.score == pytest.approx(np.mean((Y - expected) ** 2) ** 0.5)
    assert model.training_result.fit_count == 15 + 5


def test_two_stages_score_at_chance_on_random_labels(rng):
    steps = [
        Stage("mean", "y", [Linear(penalty=1e-6)]),
        Stage("top", "y", [LightGBM(patience=None, n_estimators=50)], uses=["mean"], features=[]),
    ]
    scores = []
    for _ in range(4):
        levels = rng.integers(50, size=2000).astype(str)
        table = pl.DataFrame({"level": levels, "y": rng.integers(2, size=2000)})
        scores.append(Stack(steps, ["y"], metric="auc").fit(table).score.score)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.02)


@dataclass(frozen=True)
class RecordingLearner(Constant):
    events: list = field(default_factory=list)

    def fit(self, training):
        self.events.append("outer fit" if len(training.data) > 0.7 * len(TABLE) else "inner fit")
        return super().fit(training)


def test_blend_weights_are_fitted_before_any_outer_fit(monkeypatch):
    learner = RecordingLearner()
    fit_weights = member_selection.fit_convex_weights

    def record_and_fit_weights(*arguments):
        learner.events.append("weights")
        return fit_weights(*arguments)

    monkeypatch.setattr(member_selection, "fit_convex_weights", record_and_fit_weights)
    Stack([Stage("s", "value", [learner, Ridge()], features=["a"])], ["value"]).fit(TABLE)
    assert learner.events == ["inner fit"] * 10 + ["weights"] * 5 + ["outer fit"] * 5


def test_chained_formulas_are_fitted_for_time_ordered_final_model():
    table = pl.DataFrame({"year": np.repeat([1, 2, 3, 4], 5), "x": np.arange(20.0)})
    table = table.with_columns(y=pl.col("year") * 10.0)
    steps = [
        Stage("mean", "y", [Constant()]),
        Formula("double", pl.col("mean") * 2),
        Formula("shifted", pl.col("double") + 1),
    ]
    model = Stack(steps, ["y"], Folds(time="year")).fit(table)
    assert model.predict(table.head(1))["y"].item() == 2 * 25 + 1
