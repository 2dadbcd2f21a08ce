"""Training under a time limit, on a manual clock."""

import time
from dataclasses import dataclass, replace
from itertools import chain, repeat
from threading import Event

import pytest
from fake_learners import CLOCK, IterativeLearner, TimedLearner, build_budget, fit_with_limit
from polars.testing import assert_frame_equal

from stacking import Search, Stack, StackingError, Stage
from stacking.learners.base import DeadlineExceededError
from stacking.training.executor import TaskExecutor
from stacking.training.task_queue import TaskQueue
from stacking.training.trainer import train_stack

# At 0.01 s per row, a member takes 6 s for its inner fits, 4 s for its outer fits and 1 s to refit.
MEMBERS = [TimedLearner(f"m{index}", 0.01, index % 4, factor=3) for index in range(12)]
FREE_MEMBER = TimedLearner("free", column_index=1, factor=3)
HAS_STOPPED = Event()
MAY_RETURN = Event()


def build_stack(learners, portfolio=True, **options):
    return Stack([Stage("s", "y", learners, portfolio=portfolio, **options)], ["y"])


def get_statuses(model):
    return dict(model.training_result.leaderboard.select("member", "status").rows())


@dataclass(frozen=True)
class StallingLearner(TimedLearner):
    """From `anomaly_row_count` rows on, takes `stall_seconds` and then never finishes."""

    stall_seconds: float = 10.0
    is_cooperative: bool = True

    def fit(self, training):
        if len(training.data) < self.anomaly_row_count:
            return super().fit(training)
        CLOCK.seconds += self.stall_seconds
        if not self.is_cooperative:
            MAY_RETURN.wait(60)
            raise DeadlineExceededError
        try:
            while True:
                training.check_deadline()
                time.sleep(0.001)
        finally:
            HAS_STOPPED.set()


@pytest.mark.parametrize("limit", [15, 30, 60])
def test_time_limit_is_met_and_mostly_used(table, limit):
    model = fit_with_limit(build_stack(MEMBERS), table, limit)
    assert 0.6 * limit <= CLOCK.seconds <= limit
    assert get_statuses(model)["m11"] == "not started"
    started_names = list(dict.fromkeys(CLOCK.fitted_names))
    assert started_names == [member.name for member in MEMBERS[: len(started_names)]]


def test_time_limit_is_shared_between_levels(table):
    first = Stage("first", "y", MEMBERS, portfolio=True)
    second = Stage("second", "y", MEMBERS, uses=["first"], portfolio=True)
    model = fit_with_limit(Stack([first, second], ["y"]), table, 120)
    assert 0.6 * 120 <= CLOCK.seconds <= 120
    fitted = model.training_result.leaderboard.drop_nulls("score")
    assert fitted["stage"].value_counts()["count"].min() > 1


def test_time_limit_leaves_the_output_time(table):
    fit_with_limit(build_stack(MEMBERS), table, 60, output_seconds=30)
    assert CLOCK.seconds <= 30


def test_ample_time_limit_gives_the_model_without_a_limit(table):
    stack = build_stack(MEMBERS[:5])
    model = fit_with_limit(stack, table, 1e4)
    assert_frame_equal(model.predict(table), stack.fit(table).predict(table), check_exact=True)
    assert not model.notes


@pytest.mark.parametrize("portfolio", [True, False])
def test_overrunning_member_is_dropped_and_a_cheaper_one_runs(table, portfolio):
    stack = build_stack([MEMBERS[0], TimedLearner("slow", 0.1), FREE_MEMBER], portfolio)
    model = fit_with_limit(stack, table, 40)
    assert get_statuses(model) == {"m0": "selected", "slow": "timed out", "free": "selected"}
    assert model.notes == ["To meet the time limit, stage 's' dropped 'slow'."]
    assert CLOCK.seconds <= 40
    assert "s.slow" not in model.explain(table).columns


def test_overrunning_first_member_is_replaced(table):
    model = fit_with_limit(build_stack([TimedLearner("slow", 0.1), MEMBERS[0]]), table, 40)
    assert get_statuses(model) == {"slow": "timed out", "m0": "selected"}


def test_dropped_fit_stops_at_its_deadline_check(table):
    HAS_STOPPED.clear()
    fit_with_limit(build_stack([MEMBERS[0], StallingLearner("stalling")]), table, 40)
    assert HAS_STOPPED.wait(60)


def test_fit_that_cannot_stop_is_abandoned(table):
    MAY_RETURN.clear()
    stalling = StallingLearner("stalling", is_cooperative=False)
    try:
        model = fit_with_limit(build_stack([MEMBERS[0], stalling, FREE_MEMBER]), table, 40)
    finally:
        MAY_RETURN.set()
    assert get_statuses(model) == {"m0": "selected", "stalling": "timed out", "free": "selected"}


def test_member_that_overruns_in_an_outer_fit_is_dropped(table):
    stalling = StallingLearner("stalling", 0, 1, 3, anomaly_row_count=70, stall_seconds=31)
    model = fit_with_limit(build_stack([MEMBERS[0], stalling]), table, 40)
    assert get_statuses(model) == {"m0": "selected", "stalling": "timed out"}
    assert model.oof["s"].equals(model.oof["s.m0"])


def test_overrunning_refit_is_dropped(table):
    stalling = StallingLearner("stalling", 0, 1, 3, anomaly_row_count=90, stall_seconds=31)
    model = fit_with_limit(build_stack([MEMBERS[0], stalling]), table, 40)
    assert len(model.fold_states) == 5
    assert set(get_statuses(model).values()) == {"selected"}
    assert model.notes == ["The time limit left no time for the refit on all rows."]


def test_first_member_stops_early_to_meet_the_limit(table):
    model = fit_with_limit(build_stack([IterativeLearner()]), table, 500)
    assert CLOCK.seconds <= 500
    assert model.notes == ["To meet the time limit, stage 's' stopped 'iterative' early."]


@pytest.fixture
def search_calls(monkeypatch):
    """Make a search with candidates take 5 s, and return the list of searches that ran."""
    calls = []
    encode = Search.encode

    def encode_slowly(search, *arguments):
        calls.append(search)
        CLOCK.seconds += 5 if search.combinations else 0
        return encode(Search(0, 0), *arguments)

    monkeypatch.setattr(Search, "encode", encode_slowly)
    return calls


def test_slow_feature_search_is_skipped(table, search_calls):
    model = fit_with_limit(build_stack(MEMBERS[:2], prepare=[Search()]), table, 40)
    assert search_calls.count(Search()) <= 1
    assert model.notes == ["To meet the time limit, stage 's' skipped the feature search."]


def test_encodings_are_computed_once_per_set_of_folds(table, search_calls):
    fit_with_limit(build_stack(MEMBERS[:3], prepare=[Search()]), table, 1e4)
    assert search_calls == [Search()] * (10 + 5 + 1)


def test_too_short_limit_raises_before_it_has_passed(table):
    stack = build_stack([TimedLearner("slow", 0.05), TimedLearner("slower", 0.06)])
    with pytest.raises(StackingError, match=r"limit of 20 s is too short.*stage 's'"):
        fit_with_limit(stack, table, 20)
    assert CLOCK.seconds < 20


def test_next_member_starts_after_a_dropped_one_left_the_workers_busy(table, monkeypatch):
    idle_states = chain([True], [False] * 20, repeat(True))
    monkeypatch.setattr(TaskQueue, "has_idle_worker", property(lambda queue: next(idle_states)))
    model = fit_with_limit(
        build_stack([TimedLearner("bad", anomaly="error"), FREE_MEMBER]), table, 40
    )
    assert get_statuses(model) == {"bad": "failed", "free": "selected"}


def test_stack_fit_enforces_its_time_limit(table):
    with pytest.raises(StackingError, match="too short"):
        replace(build_stack(MEMBERS[:2]), time_limit=1e-9).fit(table)


@pytest.mark.parametrize(
    ("learners", "limit"), [(MEMBERS, 40), ([IterativeLearner(), *MEMBERS], 500)]
)
def test_schedule_replays_without_a_limit(table, learners, limit):
    dataset = build_stack(learners).prepare_dataset(table)
    original = train_stack(dataset, TaskExecutor(1), build_budget(limit))
    replayed = train_stack(dataset, TaskExecutor(2), schedule=original.schedule)
    assert original.schedule.build_notes()
    assert_frame_equal(replayed.predictions, original.predictions, check_exact=True)


@pytest.mark.parametrize(
    ("learners", "limit"), [(MEMBERS, 40), ([IterativeLearner(), *MEMBERS], 500)]
)
def test_finished_run_replays_from_the_cache(table, tmp_path, learners, limit):
    original = fit_with_limit(build_stack(learners), table, limit, tmp_path)
    repeated = fit_with_limit(build_stack(learners), table, limit, tmp_path)
    assert CLOCK.fitted_names == []
    assert repeated.notes == original.notes
    assert_frame_equal(repeated.predict(table), original.predict(table), check_exact=True)


@pytest.mark.parametrize("finished_count", [4, 15, 24])
def test_interrupted_run_repeats_no_finished_fit(table, tmp_path, finished_count):
    stack = build_stack([IterativeLearner(), MEMBERS[1]])
    reports = []

    def interrupt(*arguments):
        reports.append(arguments)
        if len(reports) == finished_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_with_limit(stack, table, 500, tmp_path, interrupt)
    resumed = fit_with_limit(stack, table, 500, tmp_path)
    assert resumed.training_result.reused_fit_count == finished_count
