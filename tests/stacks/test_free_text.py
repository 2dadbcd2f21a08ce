"""Estimators that read strings get new ones at prediction time, as they do in the folds."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from stacking import Estimator, Linear, Stack, Stage, Transformer

VECTORIZER = make_column_transformer((TfidfVectorizer(), "review"))


def make_reviews(rng, row_count):
    y = rng.integers(2, size=row_count)
    sentiments = np.where(rng.random(row_count) < 0.2 + 0.6 * y, "good", "poor")
    reviews = [f"{word} item{rng.integers(30)} shop{rng.integers(30)}" for word in sentiments]
    return pl.DataFrame({"review": reviews, "y": y})


@pytest.mark.parametrize(
    "stage",
    [
        Stage("s", "y", [Estimator(make_pipeline(VECTORIZER, LogisticRegression()), raw=True)]),
        Stage("s", "y", [Linear()], prepare=[Transformer(VECTORIZER, ["review"])]),
    ],
    ids=["estimator", "transformer"],
)
def test_text_pipeline_holdout_matches_nested_score(stage, rng):
    model = Stack([stage], ["y"], metric="auc").fit(make_reviews(rng, 400))
    assert model.score.score > 0.7
    assert model.holdout(make_reviews(rng, 600)) == pytest.approx(model.score.score, abs=0.07)


def test_xgboost_estimator_treats_unknown_string_as_missing(rng):
    learner = Estimator(XGBClassifier(enable_categorical=True, n_estimators=3), raw=True)
    model = Stack([Stage("s", "y", [learner])], ["y"]).fit(make_reviews(rng, 200))
    assert model.predict(pl.DataFrame({"review": ["unknown", None]}))["y"].n_unique() == 1
