import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from stacking.scoring.baselines import predict_constant_baseline
from stacking.scoring.metrics import get_metric
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target

REGRESSION_TARGET = Target("y", "regression")


def build_scorer(metric, y_true, target=REGRESSION_TARGET, exposure=None):
    return Scorer(
        metric=get_metric(metric),
        targets=(target,),
        truths=(np.array(y_true, dtype=float),),
        weight=np.ones(len(y_true)),
        group=np.arange(len(y_true)),
        exposure=exposure,
    )


def predict_training_rows(scorer):
    rows = np.arange(len(scorer.weight))
    return predict_constant_baseline(scorer, [(rows, rows)])[0]


@pytest.mark.parametrize("name", ["rmse", "mae", "rmsle", "poisson", "gamma", "tweedie:1.3"])
def test_constant_baseline_minimises_metric(name, rng):
    y_true = rng.lognormal(size=101)
    metric = get_metric(name)
    optimum = minimize_scalar(
        lambda constant: metric(y_true, np.full(101, constant), np.ones(101)), bounds=(0.1, 10)
    )
    baseline = predict_training_rows(build_scorer(name, y_true))
    assert baseline[0] == pytest.approx(optimum.x, rel=1e-3)


def test_constant_baseline_uses_only_labelled_training_rows():
    scorer = build_scorer("rmse", [1, 10, 3, 30, np.nan])
    even_rows = np.array([0, 2, 4])
    odd_rows = np.array([1, 3])
    (baseline,) = predict_constant_baseline(scorer, [(even_rows, odd_rows), (odd_rows, even_rows)])
    assert baseline.to_list() == [20, 2, 20, 2, 20]


def test_constant_baseline_is_proportional_to_exposure():
    scorer = build_scorer("poisson", [5, 3], exposure=np.array([1.0, 3.0]))
    assert predict_training_rows(scorer).to_list() == pytest.approx([2, 6])


@pytest.mark.parametrize(("metric", "expected"), [("accuracy", "no"), ("cost:5:1", "yes")])
def test_constant_baseline_predicts_best_label_for_metric(metric, expected):
    scorer = build_scorer(metric, [0, 0, 0, 1], Target("y", "binary", ("no", "yes")))
    assert predict_training_rows(scorer).to_list() == [expected] * 4
