import numpy as np
import pytest
from sklearn.linear_model import Ridge

from stacking import CatBoost, Constant, Kernel, LightGBM, Linear, Seeds
from stacking.learners.base import (
    Capabilities,
    FitContext,
    LabelledData,
    get_capabilities,
    sample_training_rows,
)
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


def test_get_capabilities_returns_defaults_for_an_object_without_the_attribute():
    assert get_capabilities(Ridge()) == Capabilities()


@pytest.mark.parametrize("learner", [Constant(), Seeds(Constant())])
def test_get_capabilities_reports_that_a_constant_uses_no_features(learner):
    assert not get_capabilities(learner).uses_features


@pytest.mark.parametrize("learner", [Kernel(), Seeds(Kernel())])
def test_get_capabilities_reports_that_a_kernel_has_no_log_link(learner):
    assert not get_capabilities(learner).supports_log_link


def test_get_capabilities_marks_only_unwrapped_lightgbm_and_linear_as_cheap():
    learners = [LightGBM(), Linear(), CatBoost(), Kernel(), Seeds(LightGBM())]
    assert [learner for learner in learners if get_capabilities(learner).is_cheap] == learners[:2]


def test_sample_training_rows_keeps_a_class_with_one_row():
    x = FeatureMatrix(np.zeros((1000, 1), np.float32), (ColumnSpec("a"),))
    y = (np.arange(1000) == 500).astype(float)
    training = FitContext(
        LabelledData(x, y, np.ones(1000), np.arange(1000)), Objective("binary"), 1
    )
    sample = sample_training_rows(training, 10)
    assert len(sample) <= 10
    assert set(sample.y) == {0, 1}
