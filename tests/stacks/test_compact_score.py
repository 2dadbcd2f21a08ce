"""`Model.compact`, and the nested score of its result."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Folds, LightGBM, Linear, Stack, Stage, TaskExecutor, load
from stacking.inference import compaction
from stacking.stacks import compact_score
from stacking.stacks.poison import _resample_fold_labels
from stacking.stacks.stack import fit_dataset
from synthetic_data import OUTCOMES, make_table

TABLE = make_table(300).with_columns(value=pl.col("value") + 2 * (pl.col("b").abs() > 1))
LEARNERS = [LightGBM(n_estimators=20, learning_rate=0.3, num_leaves=4, patience=None), Linear()]
STAGE = Stage("blend", "value", LEARNERS, features=["a", "b", "colour"], portfolio=True)
STACK = Stack([STAGE], ["value", *set(OUTCOMES) - {"value"}], Folds(3), id="id")


@pytest.fixture(scope="module")
def model():
    return STACK.fit(TABLE, jobs=1)


def test_compact_model_predicts_with_the_refit(model):
    refit_only = replace(model, fold_states=model.fold_states[-1:])
    assert_frame_equal(model.compact().predict(TABLE), refit_only.predict(TABLE), rel_tol=1e-9)


def test_compact_score_equals_the_full_score_if_no_member_is_pruned(model):
    assert model.compact().score.score == pytest.approx(model.score.score, rel=1e-9)


def test_compact_score_is_that_of_the_members_that_each_fold_keeps(monkeypatch):
    monkeypatch.setattr(compaction, "_MAX_MEMBER_COUNT", 1)
    model = STACK.fit(TABLE, jobs=1)
    compact = model.compact()
    (name,) = set(compact.explain(TABLE).columns) - {"blend"}
    expected = np.sqrt(np.mean((model.oof[name] - model.oof["value"]).to_numpy() ** 2))
    assert compact.score.score == pytest.approx(expected)
    assert compact.score.score != pytest.approx(model.score.score)


def test_truncated_compact_model_is_saved_without_its_unused_trees(model, monkeypatch, tmp_path):
    monkeypatch.setattr(compaction, "COST_BUDGET", 0.3)
    state = compaction.prune_state(STACK.steps, model.fold_states[-1])
    model.compact().save(tmp_path)
    loaded = load(tmp_path)
    booster = loaded.fold_states[0]["blend"].models[0].model.booster
    assert booster.num_trees() == state["blend"].member_sizes[0] < 20
    expected = replace(model, fold_states=[state]).predict(TABLE)
    assert_frame_equal(loaded.predict(TABLE), expected, rel_tol=1e-9)
    assert loaded.score == model.compact_score
    assert loaded.compact() is loaded


def test_compact_score_is_withheld_if_the_fit_did_not_record_it(model):
    compact = replace(model, compact_score=None).compact()
    assert math.isnan(compact.score.score)
    assert "rmse is not available" in repr(compact)


@pytest.mark.parametrize("folds", [Folds(3), Folds(time="year")], ids=["random", "time"])
def test_compact_predictions_have_no_target_leakage(folds, monkeypatch):
    predict_folds = compact_score.predict_compact_folds
    fold_predictions = []

    def record_last_fold(result, *arguments):
        predictions = predict_folds(result, *arguments)
        fold_predictions.append(predictions.filter(result.fold == result.fold.max()))
        return predictions

    monkeypatch.setattr(compact_score, "predict_compact_folds", record_last_fold)
    stack = replace(STACK, folds=folds)
    dataset = stack.prepare_dataset(TABLE.with_columns(year=pl.int_range(pl.len()) // 75))
    last_fold = max(dataset.fold_plan.scored_folds.values())
    for labelled in (dataset, _resample_fold_labels(dataset, last_fold)):
        fit_dataset(stack, labelled, TaskExecutor(jobs=1))
    assert_frame_equal(*fold_predictions, check_exact=True)
