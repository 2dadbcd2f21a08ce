"""No recipe, learner or encoder depends on the labels that it is scored against."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import pytest
from fake_learners import CLOCK, IterativeLearner, TimedLearner, build_budget

from stacking import (
    Bagged,
    Balanced,
    CatBoost,
    Constant,
    Folds,
    Forest,
    GaussianProcess,
    Kernel,
    LightGBM,
    Linear,
    NearZeroVariance,
    Network,
    Penalised,
    Search,
    Seeds,
    Stack,
    StackingError,
    Stage,
    Stepwise,
    TargetEncode,
    TaskExecutor,
    XGBoost,
    grid,
    poison_test,
)
from stacking.recipes import Kit
from stacking.stacks import poison
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, build_recipe_stacks, make_table


@pytest.mark.parametrize("recipe", build_recipe_stacks())
def test_recipe_has_no_target_leakage(recipe):
    assert poison_test(build_recipe_stacks()[recipe], make_table(250), folds=[1]) == []


@pytest.mark.parametrize("recipe", build_recipe_stacks())
def test_recipe_has_no_target_leakage_with_time_folds(recipe):
    table = make_table(300).with_columns(year=pl.int_range(pl.len()) // 40)
    stack = replace(
        build_recipe_stacks(Kit([SMALL_LIGHTGBM], lean=recipe == "binary"))[recipe],
        folds=Folds(time="year"),
    )
    assert poison_test(stack, table, folds=[5]) == []


STAGE_OPTIONS = {
    "catboost": {"learners": [CatBoost(patience=2, iterations=15, depth=2, learning_rate=0.7)]},
    "kernel and forest": {"learners": [Kernel(), Forest(5)]},
    "xgboost": {"learners": [XGBoost(patience=2, n_estimators=10)]},
    "paths": {
        "learners": [Penalised(steps=5), Penalised(scad=True, choose="bic", steps=3)],
        "features": ["a", "b"],
    },
    "seeds": {
        "learners": [
            Seeds(LightGBM(patience=2, learning_rate=0.5, feature_fraction=0.5)),
            Seeds(Linear(), 2),
        ]
    },
    "bags": {"learners": [Bagged(SMALL_LIGHTGBM, 2), Balanced(SMALL_LIGHTGBM)]},
    "tuning": {"learners": grid(LightGBM, num_leaves=[2, 6], n_estimators=[10]), "blend": False},
    "encoders": {
        "learners": [SMALL_LIGHTGBM],
        "prepare": [TargetEncode(), NearZeroVariance(), Stepwise()],
    },
    "monotone": {"learners": [SMALL_LIGHTGBM, Linear()], "rising": ["a"], "features": ["a", "b"]},
}


@pytest.mark.parametrize("name", STAGE_OPTIONS)
def test_stage_has_no_target_leakage(name):
    stack = Stack([Stage("s", "flag", **STAGE_OPTIONS[name])], OUTCOMES, Folds(3), id="id")
    assert poison_test(stack, make_table(150), folds=[0]) == []


@pytest.mark.parametrize("objective", ["regression", "absolute"])
def test_label_scaling_and_median_fits_have_no_target_leakage(objective):
    boosters = [CatBoost(patience=2, iterations=8, depth=2), XGBoost(patience=2, n_estimators=8)]
    learners = [SMALL_LIGHTGBM, *boosters, Linear(), Kernel(), Forest(5)]
    stack = Stack([Stage("s", "value", learners, objective=objective)], OUTCOMES, Folds(3), id="id")
    assert poison_test(stack, make_table(150), folds=[0]) == []


@pytest.mark.parametrize("recipe", ["binary", "severity", "change"])
def test_lean_baseline_comparison_has_no_target_leakage(recipe):
    kit = Kit([SMALL_LIGHTGBM], lean=True, compare_baseline=True)
    assert poison_test(build_recipe_stacks(kit)[recipe], make_table(250), folds=[1]) == []


def test_feature_search_has_no_target_leakage():
    rng = np.random.default_rng(0)
    (u, v), (a, b) = rng.integers(15, size=(2, 4000)), rng.normal(size=(2, 4000))
    y = rng.normal(size=(15, 15))[u, v] + a * b
    table = pl.DataFrame({"u": u.astype(str), "v": v.astype(str), "a": a, "b": b, "y": y})
    stack = Stack([Stage("s", "y", [SMALL_LIGHTGBM], prepare=[Search()])], ["y"], Folds(3))
    (search,) = stack.fit(table).fold_states[0]["s"].encoders
    assert search.arithmetic
    assert (0, 1) in [table.column_indices for table in search.target_encoder.tables]
    assert poison_test(stack, table, folds=[0]) == []


def test_offset_from_earlier_stage_has_no_target_leakage():
    glm = Stage("glm", "count", [Linear(penalty=0)], exposure="exposure", features=["a"])
    top = Stage("top", "count", [SMALL_LIGHTGBM], exposure="exposure", offset="glm")
    assert poison_test(Stack([glm, top], OUTCOMES, id="id"), make_table(200), folds=[2]) == []


@pytest.mark.parametrize(("recipe", "inner_folds"), [("f1", None), ("f1", 2), ("amount", 1)])
def test_portfolio_with_inner_folds_has_no_target_leakage(recipe, inner_folds):
    kit = Kit([SMALL_LIGHTGBM, Constant()], portfolio=True)
    stack = replace(build_recipe_stacks(kit)[recipe], inner_folds=inner_folds)
    assert poison_test(stack, make_table(150), folds=[4]) == []


@pytest.mark.parametrize("target", ["flag", "value"])
def test_portfolio_of_a_network_and_a_gaussian_process_has_no_target_leakage(target):
    network = Network(width=16, depth=1, epochs=10, min_steps=1, learning_rate=0.01)
    learners = [SMALL_LIGHTGBM, network, GaussianProcess(steps=3)]
    stage = Stage("s", target, learners, features=["a", "b", "colour"], portfolio=True)
    stack = Stack([stage], [target], Folds(4), metric="auc" if target == "flag" else "rmse")
    table = make_table(150).select("a", "b", "colour", target)
    assert {"s.network", "s.gaussian_process"} <= set(stack.fit(table).oof.columns)
    assert poison_test(stack, table, folds=[0]) == []


def test_replayed_schedule_has_no_target_leakage(monkeypatch):
    monkeypatch.setattr(poison, "build_time_budget", lambda *arguments: build_budget(500))
    monkeypatch.setattr(poison, "TaskExecutor", lambda: TaskExecutor(jobs=1))
    learners = [IterativeLearner(), TimedLearner("slow", 1), TimedLearner("fast")]
    stack = Stack([Stage("s", "value", learners, features=["a"], portfolio=True)], OUTCOMES)
    # A fit without the schedule would run `iterative` to its end, and predict other values.
    assert poison_test(stack, make_table(100), folds=[0]) == []
    assert CLOCK.fitted_names.count("slow") < 10


@dataclass(frozen=True)
class LeakyLearner(Constant):
    """Predicts from the training rows of all its fits."""

    training_sets: list = field(default_factory=list)

    def fit(self, training):
        self.training_sets.append(training.data)
        return self

    def predict(self, x, size):
        return np.full(len(x), np.mean([data.y.mean() for data in self.training_sets[-5:]]))


def test_poison_test_detects_leaky_learner():
    assert poison_test(Stack([Stage("s", "value", [LeakyLearner()])], OUTCOMES), make_table()) == [
        "s"
    ]


def test_poison_test_rejects_fold_that_is_not_scored():
    with pytest.raises(StackingError, match=r"scored folds are \[0, 1, 2, 3, 4\]"):
        poison_test(Stack([Stage("s", "value")], OUTCOMES), make_table(), folds=[5])
