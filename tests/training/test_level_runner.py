"""Portfolio stages: selection, and members that fail."""

from dataclasses import dataclass

import numpy as np
import pytest
from fake_learners import CLOCK, TimedLearner
from polars.testing import assert_frame_equal

from stacking import Constant, Linear, Stack, StackingError, Stage, load

FIRST = TimedLearner("first", factor=2)
SECOND = TimedLearner("second", column_index=1, factor=2)
USELESS = TimedLearner("useless", factor=-100)


def fit_stage(table, learners, portfolio=True, **options):
    CLOCK.fitted_names.clear()
    return Stack([Stage("s", "y", learners, portfolio=portfolio)], ["y"], **options).fit(table)


def get_record(model, name):
    return model.training_result.leaderboard.filter(member=name).row(0, named=True)


def test_unselected_member_has_no_outer_fit_and_an_inner_score(table):
    model = fit_stage(table, [FIRST, USELESS, SECOND], layers={"useless": "s.useless"})
    assert [CLOCK.fitted_names.count(name) for name in ("useless", "second")] == [10, 16]
    assert "s.useless" not in model.oof.columns
    assert model.layers["layer"].to_list() == ["baseline", "final"]
    record = get_record(model, "useless")
    assert (record["status"], record["score_type"]) == ("not selected", "inner")
    expected = np.sqrt(np.mean((table["y"] + 100 * table["a"]).to_numpy() ** 2))
    assert record["score"] == pytest.approx(expected, rel=0.02)


def test_nested_member_score_is_that_of_its_out_of_fold_predictions(table):
    model = fit_stage(table, [FIRST, SECOND])
    record = get_record(model, "second")
    expected = ((model.oof["s.second"] - model.oof["y"]) ** 2).mean() ** 0.5
    assert (record["metric"], record["score_type"]) == ("rmse", "nested")
    assert record["score"] == pytest.approx(expected)


def test_named_learners_keep_all_predictions(table):
    model = fit_stage(table, [FIRST, USELESS], portfolio=False)
    assert model.oof["s.useless"].is_finite().all()
    assert len(model.fold_states) == 5


def test_portfolio_predicts_the_same_after_loading(table, tmp_path):
    model = fit_stage(table, [Linear(), Constant()])
    assert model.fold_states[0]["s"].models[1] is None
    model.save(tmp_path / "model")
    assert_frame_equal(load(tmp_path / "model").explain(table), model.explain(table))


@pytest.mark.parametrize(("anomaly", "message"), [("error", "bad broke"), ("nan", "NaN")])
@pytest.mark.parametrize("row_count", [0, 70], ids=["inner", "outer"])
def test_failing_member_gives_the_model_without_it(table, anomaly, message, row_count):
    bad = TimedLearner("bad", 0, 2, 2, anomaly, row_count)
    model = fit_stage(table, [bad, FIRST, SECOND])
    expected = fit_stage(table, [FIRST, SECOND])
    assert_frame_equal(model.oof, expected.oof, check_exact=True)
    assert_frame_equal(model.explain(table), expected.explain(table), check_exact=True)
    assert get_record(model, "bad")["status"] == "failed"
    (note,) = model.notes
    assert note.startswith("Member 'bad' of stage 's' failed") and message in note


@pytest.mark.parametrize("anomaly", ["error", "nan"])
def test_failure_in_the_refit_drops_the_refit(table, anomaly):
    model = fit_stage(table, [FIRST, TimedLearner("bad", 0, 2, 2, anomaly, 90)])
    assert len(model.fold_states) == 5
    assert model.predict(table)["y"].is_finite().all()
    assert "no refit on all rows, which failed: s.bad" in model.notes[0]


def test_failing_named_learner_raises(table):
    with pytest.raises(RuntimeError, match="bad broke"):
        fit_stage(table, [FIRST, TimedLearner("bad", anomaly="error")], portfolio=False)


def test_portfolio_raises_the_first_error_if_all_members_fail(table):
    late = TimedLearner("late", anomaly="error", anomaly_row_count=70)
    with pytest.raises(RuntimeError, match="late broke"):
        fit_stage(table, [late, TimedLearner("early", anomaly="error")])


def test_unselected_member_replaces_selected_ones_that_fail(table):
    late = TimedLearner("late", anomaly="error", anomaly_row_count=70)
    model = fit_stage(table, [late, USELESS])
    assert model.oof["s"].equals(model.oof["s.useless"])


@dataclass(frozen=True)
class RejectingLearner(TimedLearner):
    def check(self, objective, x):
        raise StackingError("It needs other columns.")


def test_member_that_rejects_the_stage_is_skipped(table):
    model = fit_stage(table, [FIRST, RejectingLearner("rejecting")])
    assert get_record(model, "rejecting")["status"] == "skipped"
    assert model.notes == ["Member 'rejecting' of stage 's' was skipped: It needs other columns."]
