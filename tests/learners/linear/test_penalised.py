import numpy as np
import pytest

from stacking import Penalised
from stacking.learners.base import FitContext, LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

ROW_COUNT = 1500
TRUE_COEFFICIENTS = np.r_[2, -1.5, 1, np.zeros(9)]


@pytest.fixture(params=["regression", "binary"])
def training(request, rng):
    values = rng.normal(size=(ROW_COUNT, 12)).astype(np.float32)
    x = FeatureMatrix(values, tuple(ColumnSpec(str(index)) for index in range(12)))
    margins = values @ TRUE_COEFFICIENTS
    if request.param == "regression":
        y = margins + rng.normal(size=ROW_COUNT)
    else:
        y = (rng.logistic(size=ROW_COUNT) < margins).astype(float)
    data = LabelledData(x=x, y=y, weight=np.ones(ROW_COUNT), group=np.arange(ROW_COUNT))
    return FitContext(data=data, objective=Objective(request.param), size=20)


def fit_penalised(training, **settings):
    return Penalised(steps=20, smallest=1e-2, tolerance=1e-7, **settings).fit(training)


@pytest.mark.parametrize(("mix", "scad"), [(1.0, False), (0.5, False), (0.0, False), (1.0, True)])
def test_penalised_satisfies_the_kkt_conditions_at_every_step(training, mix, scad):
    model = fit_penalised(training, mix=mix, scad=scad, choose="aic")
    data = training.data
    design_matrix = model.path.design.transform_numeric(data.x)
    label_scale = data.y.std() if training.objective.kind == "regression" else 1
    assert len(model.penalties) == 20
    for step, penalty in enumerate(model.penalties):
        coefficients = model.path.coefficients[step] / label_scale
        residuals = (data.y - model.path.predict(data.x, step + 1)) / label_scale
        score = design_matrix.T @ residuals / ROW_COUNT
        l1_slope = mix * penalty
        if scad:
            l1_slope = np.clip((3.7 * penalty - np.abs(coefficients)) / 2.7, 0, penalty)
        gradient = score - l1_slope * np.sign(coefficients) - (1 - mix) * penalty * coefficients
        is_active = coefficients != 0
        assert np.abs(gradient[is_active]).max(initial=0) < (1e-3 if scad else 1e-5)
        assert np.abs(score[~is_active]).max(initial=0) <= mix * penalty + 1e-5


@pytest.mark.parametrize(("mix", "scad"), [(1.0, False), (0.5, False), (1.0, True)])
def test_penalised_path_starts_with_all_coefficients_zero(training, mix, scad):
    model = Penalised(mix, scad, "aic", steps=2, smallest=0.9, tolerance=1e-7).fit(training)
    assert np.abs(model.path.coefficients[0]).max() < 1e-5
    assert np.abs(model.path.coefficients[1]).max() > 1e-3


def test_penalised_with_scad_and_bic_recovers_a_sparse_model(training):
    model = fit_penalised(training, scad=True, choose="bic")
    coefficients = model.path.coefficients[model.selected_step - 1]
    assert np.flatnonzero(coefficients).tolist() == [0, 1, 2]
    np.testing.assert_allclose(coefficients, TRUE_COEFFICIENTS, atol=0.3)
