import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from stacking import StackClassifier, StackingError, load
from stacking.analysis.importance import compute_feature_importance
from stacking.recipes import auto
from synthetic_data import make_reviews


@pytest.fixture(scope="module")
def reviews():
    table = make_reviews(np.random.default_rng(0), 400)
    return table.with_columns(pl.when(pl.col("noise") < 1.5).then("review"))


@pytest.fixture(scope="module")
def model(reviews):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("onnxruntime", "tokenizers", "huggingface_hub"):
            patch.setitem(sys.modules, name, None)
        return auto(reviews.head(250), "y", effort="quick").fit(reviews.head(250), jobs=1)


def test_auto_learns_from_text_without_extras(model, reviews):
    assert model.holdout(reviews.tail(150)) < 0.55


def test_text_model_loads_without_pickle(model, reviews, tmp_path):
    model.save(tmp_path)
    assert load(tmp_path).predict(reviews.tail(150)).equals(model.predict(reviews.tail(150)))


def test_predict_warns_of_empty_text_column(model, caplog):
    model.predict(pl.DataFrame({"review": [None, " "], "noise": [0.0, 1.0]}))
    assert caplog.messages == ["Column 'review' is empty in all 2 rows."]


def test_importance_names_text_column(model):
    names = compute_feature_importance(model, "y_blend")["column"].to_list()
    assert names in (["review"], ["review", "noise"])


def test_audit_takes_text_for_no_id_entity_or_drift(reviews):
    stack = auto(reviews.head(250), "y", test=reviews.tail(150))
    assert (stack.id, stack.ignore, stack.folds.group) == (None, [], None)
    assert [note for note in stack.notes if "review" in note] == [stack.notes[1]]


def test_categorical_overrides_text_detection(reviews):
    assert auto(reviews, "y", categorical="review").text_columns == []


def test_embeddings_require_text_column(reviews):
    with pytest.raises(StackingError, match="no feature is free text"):
        auto(reviews.drop("review"), "y", embeddings="model")


def test_categorical_code_is_one_level_in_every_type(rng):
    codes = rng.integers(10, size=200)
    table = pl.DataFrame({"code": codes, "y": codes % 2 + rng.normal(0, 0.1, 200)})
    model = auto(table, "y", categorical=["code"], learners=["glm"]).fit(table, jobs=1)
    for values in ([7, 8], [7.0, 8.0], ["7", "8.0"]):
        predictions = model.predict(pl.DataFrame({"code": values}))["y"]
        np.testing.assert_allclose(predictions, [1, 0], atol=0.1)


def test_written_study_keeps_text_and_categorical_columns(cli, reviews):
    last_word = pl.col("review").str.split(" ").list.last()
    code = pl.int_range(pl.len()) % 7
    reviews.head(100).with_columns(tag=last_word, code=code).write_csv("train.csv")
    options = "--text TAG --categorical code --effort quick --folds 3 --jobs 1"
    expected = cli(f"fit train.csv --target y {options} --out run").read_scores()
    source = Path("run/study.py").read_text("utf-8")
    assert "Categorical('code')" in source
    assert "Text('tag'" in source
    actual = cli("run run/study.py --jobs 1 --out rerun").read_scores("rerun")
    assert actual["score"] == expected["score"]


def test_classifier_learns_rare_columns_of_wide_sparse_matrix(rng):
    y = rng.integers(2, size=700)
    # The informative columns are too rare to be among the dense ones.
    indices = np.column_stack(
        [
            rng.integers(70, size=(700, 10)),
            99_000 + 100 * y[:, None] + rng.integers(100, size=(700, 3)),
        ]
    )
    rows = np.repeat(np.arange(700), 13)
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, indices.ravel())), (700, 100_000))
    classifier = StackClassifier(effort="quick", folds=3, n_jobs=1).fit(matrix[:500], y[:500])
    assert classifier.score(matrix[500:], y[500:]) > 0.9
