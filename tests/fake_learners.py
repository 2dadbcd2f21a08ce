"""A manual clock, and learners that advance it or fail, for tests of scheduling."""

from dataclasses import dataclass, field

import numpy as np

from stacking import Constant
from stacking.stacks.stack import fit_dataset
from stacking.training.cache import FitCache
from stacking.training.executor import TaskExecutor
from stacking.training.time_budget import TimeBudget


@dataclass
class ManualClock:
    """Shared by all fake learners, so that their settings and cache keys do not include it."""

    seconds: float = 0.0
    fitted_names: list = field(default_factory=list)

    def __call__(self):
        return self.seconds


CLOCK = ManualClock()


@dataclass(frozen=True)
class ColumnModel:
    column_index: int
    factor: float
    intercept: float

    def predict(self, x, size):
        return self.intercept + self.factor * x.values[:, self.column_index].astype(float)


@dataclass(frozen=True)
class TimedLearner:
    """Predicts the mean plus `factor` times one column. A fit takes `seconds_per_row` per row.

    From `anomaly_row_count` training rows on, it shows `anomaly`.
    """

    name: str
    seconds_per_row: float = 0.0
    column_index: int = 0
    factor: float = 1.0
    anomaly: str | None = None
    anomaly_row_count: int = 0
    size = 1
    watches = False

    def check(self, objective, x):
        pass

    def fit(self, training):
        row_count = len(training.data)
        anomaly = self.anomaly if row_count >= self.anomaly_row_count else None
        CLOCK.seconds += self.seconds_per_row * row_count
        if anomaly == "error":
            raise RuntimeError(f"{self.name} broke")
        CLOCK.fitted_names.append(self.name)
        intercept = np.nan if anomaly == "nan" else training.data.y.mean()
        return ColumnModel(self.column_index, self.factor, intercept)


@dataclass(frozen=True)
class IterativeLearner(Constant):
    """Improves with each of up to 100 iterations, which take `seconds` each."""

    seconds: float = 2.0
    name = "iterative"
    size = 100
    watches = True

    def fit(self, training):
        for iteration in range(training.size):
            CLOCK.seconds += self.seconds
            losses = [-iteration] * len(training.validation_sets)
            if training.watch and not training.watch.record(losses, 5):
                break
        CLOCK.fitted_names.append(self.name)
        return SizeModel(training.data.y.mean())


@dataclass(frozen=True)
class SizeModel:
    mean: float

    def predict(self, x, size):
        return np.full(len(x), self.mean + size / 1000)


def build_budget(limit_seconds, **options):
    """Reset the clock, and return a budget that starts at 0."""
    CLOCK.seconds = 0.0
    CLOCK.fitted_names.clear()
    return TimeBudget(limit_seconds=limit_seconds, start_time=0, clock=CLOCK, **options)


def fit_with_limit(stack, table, limit_seconds, cache=None, progress=None, **options):
    """Fit on one worker, so that the manual clock measures each fit alone."""
    executor = TaskExecutor(1, cache and FitCache(cache), progress)
    dataset = stack.prepare_dataset(table)
    return fit_dataset(stack, dataset, executor, build_budget(limit_seconds, **options))
