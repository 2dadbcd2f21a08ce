"""Progress in seconds, estimated from the measured durations of each member's fits."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakSet

from stacking.training.encoding_task import EncodingTask
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.time_budget import Clock, TimeBudget

# Receives the name of the stage being fitted, the elapsed seconds and the expected total seconds.
ProgressCallback = Callable[[str, float, float], None]

_MIN_SECONDS = 1e-6


@dataclass
class ProgressTracker:
    """Reports to `callback` after each fit. The completed fraction never decreases."""

    callback: ProgressCallback | None
    worker_count: int
    budget: TimeBudget | None
    clock: Clock
    start_time: float
    # The sum of `FitTask.cost` over the fits that are still to run, by stage and member.
    _remaining_costs: dict[tuple[str, str], float] = field(default_factory=dict)
    _measured_costs: dict[tuple[str, str], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    _measured_seconds: dict[tuple[str, str], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    _measured_encodings: WeakSet[EncodingTask] = field(default_factory=WeakSet)
    _fraction: float = 0.0
    _stage_name: str = ""

    def add_cost(self, stage_name: str, member_name: str, cost: float) -> None:
        """Record the cost of fits that will run."""
        key = (stage_name, member_name)
        self._remaining_costs[key] = self._remaining_costs.get(key, 0) + cost

    def add_result(self, task: FitTask, result: FitResult) -> None:
        """Record a finished fit, and report the progress."""
        self._stage_name = task.encoding_task.stage.name
        key = (self._stage_name, task.member_name)
        self._remaining_costs[key] = max(0, self._remaining_costs.get(key, 0) - task.cost)
        self._measured_costs[key] += task.cost
        self._measured_seconds[key] += result.wall_seconds
        if task.encoding_task not in self._measured_encodings:
            self._measured_encodings.add(task.encoding_task)
            self._measured_seconds[key] += result.encoding_wall_seconds
        if self.budget:
            self._report(max(self.budget.remaining_seconds, _MIN_SECONDS))
        else:
            self._report(self._estimate_remaining_seconds())

    def remove_member(self, stage_name: str, member_name: str) -> None:
        """Record that a member gets no more fits."""
        self._remaining_costs.pop((stage_name, member_name), None)

    def finish(self) -> None:
        """Report 100%."""
        self._report(0)

    def _estimate_remaining_seconds(self) -> float:
        mean_rate = sum(self._measured_seconds.values()) / sum(self._measured_costs.values())
        rates = {
            key: self._measured_seconds[key] / cost for key, cost in self._measured_costs.items()
        }
        # A member of a later stage is expected to be as fast as its namesake in an earlier one.
        rates_by_name = {name: rate for (_, name), rate in rates.items()}
        seconds = sum(
            cost * rates.get(key, rates_by_name.get(key[1], mean_rate))
            for key, cost in self._remaining_costs.items()
        )
        return seconds / self.worker_count

    def _report(self, remaining_seconds: float) -> None:
        if self.callback is None:
            return
        elapsed_seconds = max(self.clock() - self.start_time, _MIN_SECONDS)
        fraction = elapsed_seconds / (elapsed_seconds + remaining_seconds)
        # The increment keeps rounding errors from making the reported fraction decrease.
        self._fraction = min(1, max(self._fraction + 1e-12, fraction))
        self.callback(self._stage_name, elapsed_seconds, elapsed_seconds / self._fraction)
