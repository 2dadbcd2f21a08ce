from types import SimpleNamespace

import pytest
from fake_learners import CLOCK, TimedLearner, fit_with_limit

from stacking import Stack, Stage
from stacking.training import executor

LEARNERS = [TimedLearner("first", 0.01), TimedLearner("useless", 0.1, factor=-100)]
STACK = Stack([Stage("s", "y", LEARNERS, portfolio=True)], ["y"])


def test_progress_reaches_the_total_without_unselected_outer_fits(table):
    fractions = []
    STACK.fit(table, progress=lambda stage, elapsed, total: fractions.append(elapsed / total))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_progress_extrapolates_each_members_measured_duration(table, monkeypatch):
    monkeypatch.setattr(executor, "time", SimpleNamespace(perf_counter=CLOCK))
    monkeypatch.setattr(CLOCK, "seconds", 0.0)
    learners = [TimedLearner("fast", 0.01), TimedLearner("slow", 0.1)]
    remaining_seconds = []

    def record_remaining(stage, elapsed, total):
        remaining_seconds.append(total - elapsed)

    Stack([Stage("s", "y", learners)], ["y"]).fit(table, jobs=1, progress=record_remaining)
    # After 10 inner fits of each member, 5 outer fits of 80 rows remain.
    assert remaining_seconds[19] == pytest.approx(5 * 80 * 0.11, rel=1e-3)


def test_progress_under_a_limit_counts_down_to_the_deadline(table):
    errors = []

    def record_error(stage, elapsed, total):
        errors.append(total - elapsed - (1000 - CLOCK.seconds))

    fit_with_limit(STACK, table, 1000, progress=record_error)
    assert errors[:-1] == pytest.approx([0] * (len(errors) - 1), abs=1e-3)
