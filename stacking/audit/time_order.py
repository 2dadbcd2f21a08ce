"""Detection of a time column along which new rows come later than the training rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from stacking.audit.name_semantics import is_named_like_birth_date, is_named_like_time
from stacking.splitting.folds import MAX_MISSING_TIME_FRACTION, assign_time_blocks

# The recipes have up to two levels of stages, and need two more blocks to validate and to score.
MIN_BLOCK_COUNT = 4
# The training period ends at this quantile, so that a few mistyped dates do not extend it.
_END_QUANTILE = 0.98
_MIN_ORDER_CORRELATION = 0.95
# YYYYMM, YYYYMMDD, and Unix time in seconds and in milliseconds.
_NUMERIC_DATE_RANGES = ((190_001, 210_012), (19_000_101, 21_001_231), (3e8, 4e9), (3e11, 4e12))


@dataclass(frozen=True)
class TimeOrder:
    """A time column. `reason` is the evidence, for the user."""

    name: str
    reason: str


def find_time_order(candidates: pl.DataFrame, test: pl.DataFrame | None) -> TimeOrder | None:
    """Return a column in which `test` comes later, or else one by which the rows are sorted."""
    columns = [column for column in candidates if _is_time_column(column)]
    for column in sorted(columns, key=lambda column: not column.dtype.is_temporal()):
        if test is not None and _has_times(test, column):
            if _is_after_training_period(test[column.name], column):
                return TimeOrder(column.name, f"the test rows are later in {column.name!r}")
        elif _contains_dates(column) and _is_sorted(column):
            return TimeOrder(column.name, f"the rows are sorted by {column.name!r}")
    return None


def _is_time_column(column: pl.Series) -> bool:
    is_date = column.dtype in (pl.Date, pl.Datetime)
    if not (is_date or (column.dtype.is_numeric() and is_named_like_time(column.name))):
        return False
    if is_named_like_birth_date(
        column.name
    ) or column.null_count() > MAX_MISSING_TIME_FRACTION * len(column):
        return False
    block_sizes = np.bincount(assign_time_blocks(column, MIN_BLOCK_COUNT + 3))
    return len(block_sizes) >= MIN_BLOCK_COUNT


def _has_times(test: pl.DataFrame, training_column: pl.Series) -> bool:
    column = test.get_column(training_column.name, default=None)
    return column is not None and column.dtype != pl.String and column.count() > 0


def _contains_dates(column: pl.Series) -> bool:
    """Return whether `column` holds dates, and not a number such as a duration or a model year."""
    if column.dtype.is_temporal():
        return True
    return any(column.is_between(low, high).all() for low, high in _NUMERIC_DATE_RANGES)


def _to_numbers(column: pl.Series) -> np.ndarray:
    values = column.drop_nulls()
    return (values.dt.epoch("ms") if values.dtype.is_temporal() else values).to_numpy()


def _is_after_training_period(test_column: pl.Series, training_column: pl.Series) -> bool:
    """Return whether most test rows are after the training period."""
    test_times = _to_numbers(test_column)
    training_times = _to_numbers(training_column)
    training_end = np.quantile(training_times, _END_QUANTILE, method="higher")
    return bool(np.mean(test_times > training_end) > 0.5)


def _is_sorted(column: pl.Series) -> bool:
    """Return whether `column` ascends or descends through the table, apart from a few rows."""
    times = _to_numbers(column)
    correlation = spearmanr(times, np.arange(len(times))).statistic
    return bool(abs(correlation) > _MIN_ORDER_CORRELATION)
