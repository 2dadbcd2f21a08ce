"""Pruning a fitted stage's members to a budget of prediction time."""

import numpy as np
import pytest

from stacking.inference import compaction
from stacking.inference.compaction import prune_stage
from stacking.learners.constant import ConstantModel
from stacking.learners.trees.lightgbm import LightGBMModel
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import NativeModelFile
from stacking.steps.fitted_stage import FittedStage

OBJECTIVE = Objective("regression")
BOOSTER = LightGBMModel(NativeModelFile(b"", "txt"), np.zeros(()), OBJECTIVE)
OTHER = ConstantModel(np.zeros(()), OBJECTIVE)


@pytest.mark.parametrize(
    ("members", "expected_weights", "expected_sizes"),
    [
        ([(OTHER, 0.3, 80), (OTHER, 0.6, 50), (OTHER, 0.1, 10)], [0, 6 / 7, 1 / 7], [80, 50, 10]),
        ([(OTHER, 0.6, 500), (OTHER, 0.4, 1)], [1, 0], [500, 1]),
        ([(OTHER, 0.97, 1), (OTHER, 0.03, 1), (None, 0, 0)], [1, 0, 0], [1, 1, 0]),
        ([(OTHER, 0.2, 1)] * 5, [0.25] * 4 + [0], [1] * 5),
        ([(OTHER, 0.6, 25), (BOOSTER, 0.4, 100)], [0.6, 0.4], [25, 75]),
        ([(OTHER, 0.6, 60), (BOOSTER, 0.4, 100)], [1, 0], [60, 100]),
        ([(BOOSTER, 1, 1000)], [1], [250]),
    ],
    ids=["budget", "first", "low weight", "count", "truncated", "too truncated", "minimum size"],
)
def test_prune_stage_keeps_the_largest_weights_within_the_budget(
    members, expected_weights, expected_sizes, monkeypatch
):
    monkeypatch.setattr(compaction, "estimate_prediction_cost", lambda model, size: size)
    models, weights, sizes = zip(*members, strict=True)
    stage = FittedStage(
        objective=OBJECTIVE,
        feature_names=(),
        encoders=(),
        models=models,
        member_sizes=sizes,
        member_weights=weights,
    )
    pruned = prune_stage(stage, budget=100)
    assert pruned.member_weights == pytest.approx(expected_weights)
    assert list(pruned.member_sizes) == expected_sizes
