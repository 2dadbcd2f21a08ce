import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from stacking import Stack, Stage, plots
from synthetic_data import SMALL_LIGHTGBM, make_table


def get_line_data(figure, line_index=0):
    return figure.axes[0].lines[line_index].get_xydata().T


def test_folds_shows_the_score_of_each_fold(binary_model):
    _, scores = get_line_data(plots.folds(binary_model))
    assert scores == pytest.approx(binary_model.score.folds)


def test_roc_encloses_the_auc(binary_model):
    x, y = get_line_data(plots.roc(binary_model))
    expected = roc_auc_score(binary_model.oof["flag"], binary_model.oof["p"])
    assert np.trapezoid(y, x) == pytest.approx(expected, abs=0.005)


def test_calibration_averages_to_the_positive_rate(binary_model):
    _, frequencies = get_line_data(plots.calibration(binary_model), 1)
    assert frequencies.mean() == pytest.approx(binary_model.oof["flag"].mean(), abs=0.02)


def test_cost_curve_matches_the_cost_at_a_threshold(binary_model):
    oof = binary_model.oof
    error_rates = confusion_matrix(oof["flag"], oof["p"] >= 0.3, normalize="all")
    _, costs = get_line_data(plots.cost_curve(binary_model, (5, 1)))
    assert costs[30] == pytest.approx(5 * error_rates[1, 0] + error_rates[0, 1])


def test_confusion_shows_percentages_of_each_true_class(binary_model):
    oof = binary_model.oof
    expected = 100 * confusion_matrix(oof["flag"], oof["p"] > 0.5, normalize="true")
    percentages = [int(text.get_text()) for text in plots.confusion(binary_model).axes[0].texts]
    assert percentages == pytest.approx(expected.ravel(), abs=0.5)


def test_double_lift_scales_the_baseline_rate_to_the_total_of_the_model():
    table = make_table().select("a", "exposure", "count", tariff=0.4 * pl.col("exposure"))
    stage = Stage("rate", "count", [SMALL_LIGHTGBM], exposure="exposure")
    model = Stack([stage], ["count"], baseline="tariff").fit(table)
    _, baseline_means = get_line_data(plots.double_lift(model), 1)
    assert baseline_means == pytest.approx(model.oof["rate"].sum() / table["exposure"].sum())
