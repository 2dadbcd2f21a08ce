import pytest

from stacking import Balanced, Constant


def test_balanced_gives_each_class_the_same_total_weight(build_context):
    training = build_context("multiclass")
    probabilities = Balanced(Constant()).fit(training).predict(training.data.x, 1)
    assert probabilities[0] == pytest.approx([1 / 3] * 3)
