from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stacking import Cutoff, Formula, Linear, Stack, Stage
from synthetic_data import OUTCOMES, make_table

TABLE = make_table(300)


@pytest.fixture(scope="module")
def model():
    steps = [
        Stage("probability", "flag", [Linear()], features=["a", "b"]),
        Formula("square", pl.col("probability") ** 2),
        Formula("word", pl.when(pl.col("probability") > 0.5).then(pl.lit("yes"))),
        Cutoff("label", "probability", at="corner"),
    ]
    return Stack(steps, OUTCOMES).fit(TABLE)


def test_predictor_applies_formula_per_fold_before_averaging(model):
    probabilities = [
        replace(model, fold_states=[state]).explain(TABLE)["probability"]
        for state in model.fold_states
    ]
    np.testing.assert_allclose(model.explain(TABLE)["square"], np.square(probabilities).mean(0))


def test_predictor_decides_once_with_the_median_threshold(model):
    threshold = np.median([state["label"].parameters for state in model.fold_states])
    predictions = model.explain(TABLE)
    assert (predictions["label"] == "1").equals(predictions["probability"] > threshold)


def test_predictor_applies_formula_of_strings_to_the_averages(model):
    predictions = model.explain(make_table(3000, seed=1))
    assert predictions["word"].is_not_null().equals(predictions["probability"] > 0.5)
