import pytest

from stacking.analysis.importance import compute_feature_importance, compute_partial_dependence


def test_feature_importance_is_a_distribution_led_by_the_strongest_feature(forest_model):
    table = compute_feature_importance(forest_model, "p")
    assert table["column"][0] == "a"
    assert table["share"].sum() == pytest.approx(1)


def test_partial_dependence_peaks_at_the_level_with_a_positive_effect(forest_model):
    levels, means = compute_partial_dependence(forest_model, "p", "colour")
    assert levels[means.argmax()] == "red"
