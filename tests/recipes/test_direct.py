from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from stacking import Linear, Metric, StackingError
from stacking.recipes import Kit, blend, several_targets
from stacking.scoring.metrics import get_metric
from synthetic_data import SMALL_LIGHTGBM

ROW_COUNT = 8000
LINEAR_KIT = Kit([Linear()])


@pytest.fixture
def tables(rng):
    """Return tables with a feature x and a target y, by task. Some classes are rare."""
    x = rng.normal(size=ROW_COUNT)
    latent = x + 1.5 * rng.normal(size=ROW_COUNT)
    labels_by_task = {
        "binary": (rng.random(ROW_COUNT) < expit(1.3 * x - 3)).astype(int),
        "multiclass": np.digitize(latent, [-2.5, -1.5, 1.5, 2.5]),
        "regression": np.exp(latent),
    }
    return {task: pl.DataFrame({"x": x, "y": y}) for task, y in labels_by_task.items()}


@pytest.mark.parametrize(
    ("metric", "task"),
    [
        ("f1", "binary"),
        ("mcc", "binary"),
        ("balanced_accuracy", "binary"),
        ("cost:10:1", "binary"),
        ("qwk", "multiclass"),
        ("balanced_accuracy", "multiclass"),
    ],
)
def test_blend_decision_for_metric_beats_most_probable_class(metric, task, tables):
    scored = blend("y", task, LINEAR_KIT, metric=metric).fit(tables[task]).training_result.scored
    difference = scored.scorer.compute_difference(scored.final_predictions, scored.raw_predictions)
    assert difference.value > 2 * difference.standard_error


@pytest.mark.parametrize("metric", ["rmsle", "mae"])
def test_blend_objective_for_metric_beats_squared_error(metric, tables):
    kit = Kit([SMALL_LIGHTGBM])
    model = blend("y", "regression", kit, metric=metric).fit(tables["regression"])
    rmse_model = blend("y", "regression", kit, metric="rmse").fit(tables["regression"])
    rmse_model_score = rmse_model.training_result.scored.with_metric(metric).metric_value
    assert model.score.score < 0.9 * rmse_model_score


def test_blend_uses_objective_of_user_metric():
    metric = Metric("median error", per_row=np.subtract, objective="absolute")
    stack = blend("y", "regression", metric=metric)
    assert {stage.objective for stage in stack.stages} == {"absolute"}


def test_blend_accepts_cost_metric_as_object():
    stack = blend("y", "binary", metric=get_metric("cost:5:1"))
    assert stack.steps[-1].cost == (5, 1)


def test_blend_for_map_at_k_predicts_labels_by_descending_probability(tables):
    model = blend("y", "multiclass", LINEAR_KIT, metric="map@2").fit(tables["multiclass"])
    prediction = model.predict(pl.DataFrame({"x": [4.0]}))
    ranked_classes = np.argsort(-prediction.drop("y").to_numpy()[0])
    assert prediction["y"].item() == f"{ranked_classes[0]} {ranked_classes[1]}"


def test_blend_rejects_exposure_with_log_target():
    with pytest.raises(StackingError, match=r"rmsle.*exposure='years'"):
        blend("y", "regression", metric="rmsle", exposure="years")


def test_several_targets_second_stages_use_all_first_stages():
    stack = several_targets({"a": "binary", "b": "multiclass"}, LINEAR_KIT)
    inputs_by_stage = {stage.name: list(stage.uses) for stage in stack.stages}
    assert inputs_by_stage["a_second"] == inputs_by_stage["b_second"] == ["a_first", "b_first"]


def test_several_targets_with_lean_kit_has_only_first_stages():
    stack = several_targets({"a": "binary", "b": "binary"}, replace(LINEAR_KIT, lean=True))
    assert [step.name for step in stack.steps] == ["a_first", "b_first"]
