"""A time limit, and the part of it that the work after training needs."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from stacking.core.errors import StackingError

type Clock = Callable[[], float]

# A stage's only member may end this fraction of the limit late, since the alternative is no model.
_OVERTIME_FRACTION = 0.08


class TimeLimitError(StackingError):
    """The time limit is too short for any model."""


@dataclass(frozen=True, kw_only=True)
class TimeBudget:
    """`limit_seconds` from `start_time`, which is a value of `clock`.

    After training, the caller needs `output_seconds`, and the time in which the model predicts
    `prediction_row_count` rows.
    """

    limit_seconds: float
    start_time: float
    clock: Clock = time.perf_counter
    output_seconds: float = 0.0
    prediction_row_count: int = 0

    @property
    def remaining_seconds(self) -> float:
        """The time until the limit."""
        return self.start_time + self.limit_seconds - self.clock()

    @property
    def training_seconds(self) -> float:
        """The time that is left for training and for the predictions."""
        return self.remaining_seconds - self.output_seconds

    @property
    def max_training_seconds(self) -> float:
        """The time that is left for the fits without which there is no model."""
        return self.training_seconds + _OVERTIME_FRACTION * self.limit_seconds

    def build_error(self, stage_name: str) -> TimeLimitError:
        """Return the error for a stage of which no member can finish."""
        return TimeLimitError(
            f"The time limit of {self.limit_seconds:g} s is too short to fit any member of stage "
            f"{stage_name!r}. Raise --time-limit (`time_limit` in Python), or use fewer rows, "
            "columns or folds."
        )
