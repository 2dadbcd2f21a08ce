import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from stacking import Text
from stacking.features.tfidf import TfidfModel
from synthetic_data import make_reviews


def test_tfidf_similarities_match_sklearn(rng):
    text = make_reviews(rng, 60)["review"]
    actual = TfidfModel.fit(text).transform(text)
    expected = 0
    for analyzer, ngram_range in [("word", (1, 2)), ("char_wb", (2, 5))]:
        vectorizer = TfidfVectorizer(
            analyzer=analyzer, ngram_range=ngram_range, min_df=2, sublinear_tf=True
        )
        rows = vectorizer.fit_transform(text)
        expected += (rows @ rows.T).toarray()
    np.testing.assert_allclose((actual @ actual.T).toarray(), expected, atol=0.02)


def test_text_features_do_not_depend_on_batch(rng):
    table = make_reviews(rng, 120)
    feature = Text("review")
    state = feature.learn(table)
    assert_frame_equal(
        feature.apply(state, table[7]), feature.apply(state, table)[7], check_exact=True
    )


@pytest.mark.parametrize("training_text", [["a b", "a c", "a"], [None, "", " "]])
def test_text_reads_missing_value_as_empty_text(training_text):
    feature = Text("note")
    state = feature.learn(pl.DataFrame({"note": training_text}))
    features = feature.apply(state, pl.DataFrame({"note": [None, "", " \n"]}))
    assert features.rows() == [([], [], 0, 0.0, 0.0)] * 3
