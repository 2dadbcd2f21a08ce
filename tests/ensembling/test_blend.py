import numpy as np
import pytest
from scipy.special import expit

from stacking import Cutoff
from stacking.ensembling.blend import FittedBlend, blend_out_of_fold
from stacking.scoring.metrics import get_metric
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target

ROW_COUNT = 90
ROW_FOLDS = np.arange(ROW_COUNT) % 3
BINARY_TARGET = Target("y", "binary", ("no", "yes"))
REGRESSION_TARGET = Target("y", "regression")


def build_scorer(metric, target, y_true):
    return Scorer(
        metric=get_metric(metric),
        targets=(target,),
        truths=(y_true.astype(float),),
        weight=np.ones(ROW_COUNT),
        group=np.arange(ROW_COUNT),
    )


def test_blend_out_of_fold_does_not_use_labels_of_predicted_fold(rng):
    members = list(rng.normal(size=(2, ROW_COUNT)))
    is_first_fold = ROW_FOLDS == 0
    y_true = np.where(is_first_fold, members[1], members[0])
    scorer = build_scorer("rmse", REGRESSION_TARGET, y_true)
    _, raw_prediction = blend_out_of_fold(members, scorer, None, ROW_FOLDS)
    expected = members[0][is_first_fold]
    assert raw_prediction.to_numpy()[is_first_fold] == pytest.approx(expected, abs=1e-3)


def test_blend_out_of_fold_applies_decision_to_raw_prediction(rng):
    members = list(rng.random((2, ROW_COUNT)))
    scorer = build_scorer("accuracy", BINARY_TARGET, rng.random(ROW_COUNT) < members[0])
    labels, probabilities = blend_out_of_fold(
        members, scorer, Cutoff("label", "blend", 0.3), ROW_FOLDS
    )
    assert (labels == "yes").to_list() == (probabilities > 0.3).to_list()


def test_blend_for_auc_is_invariant_to_scale_of_members(rng):
    first, second = rng.normal(size=(2, ROW_COUNT))
    y_true = rng.random(ROW_COUNT) < expit(2 * (first + second))
    scorer = build_scorer("auc", BINARY_TARGET, y_true)
    expected = FittedBlend.fit([first, second], scorer, None).weights
    assert min(expected) > 0
    assert FittedBlend.fit([first, 1000 * second], scorer, None).weights == expected
