"""Extrapolating the durations of a stage's remaining work from its measured fits."""

from dataclasses import dataclass
from statistics import fmean

from stacking.steps.changes.repeat import Repeat
from stacking.training.encoding_task import EncodingTask
from stacking.training.fit_task import count_training_folds
from stacking.training.stage_fits import StageFits
from stacking.training.task_queue import TaskQueue

# A fit's duration grows faster than its rows: boosters get more trees, and solvers more steps.
_ROW_EXPONENT = 1.25
# Writing a member's out-of-fold or test prediction of one row.
_WRITE_SECONDS_PER_VALUE = 3e-7


@dataclass(frozen=True, kw_only=True)
class RemainingWork:
    """Wall-clock seconds of a member's or an encoding's remaining work, on all workers."""

    inner: float = 0.0
    outer: float = 0.0
    refit: float = 0.0
    output: float = 0.0  # predicting new rows, and writing the predictions

    @property
    def total(self) -> float:
        return self.inner + self.outer + self.refit + self.output


@dataclass(frozen=True)
class WorkEstimator:
    """Estimates for the tasks of `queue`, and for predictions of `prediction_row_count` rows."""

    queue: TaskQueue
    prediction_row_count: int

    def estimate_member(self, fits: StageFits, name: str) -> RemainingWork:
        """Return a member's remaining work. Before its first result, this is a lower bound."""
        tasks = fits.inner_tasks[name]
        finished_tasks = [task for task in tasks if task in fits.results]
        # The first fits include one-off costs, such as imports and compilation.
        measured_tasks = finished_tasks[self.queue.backend.capacity :] or finished_tasks
        durations = {task.encoding_task: fits.results[task].wall_seconds for task in measured_tasks}
        if not durations:
            running = {task.encoding_task: self.queue.get_running_seconds(task) for task in tasks}
            durations = {task: seconds for task, seconds in running.items() if seconds}
        rate = _compute_rate(durations)
        inner_seconds = 0.0
        for task in tasks:
            if task not in fits.results:
                expected_seconds = rate * count_training_folds(task.encoding_task) ** _ROW_EXPONENT
                inner_seconds += max(0, expected_seconds - self.queue.get_running_seconds(task))
        return RemainingWork(
            inner=inner_seconds / self.queue.backend.capacity,
            outer=self._estimate_outer_seconds(fits, rate),
            refit=self._estimate_refit_seconds(fits, rate),
            output=self._estimate_output_seconds(fits, name),
        )

    def estimate_encodings(self, fits: StageFits) -> RemainingWork:
        """Return the remaining work of a stage's encoders."""
        tasks = fits.inner_tasks[fits.member_names[0]]
        durations = {
            task.encoding_task: result.encoding_wall_seconds
            for task, result in fits.results.items()
        }
        for task in tasks:
            if task.encoding_task in self.queue.encoding_seconds:
                durations[task.encoding_task] = self.queue.encoding_seconds[task.encoding_task]
        rate = _compute_rate(durations)
        missing_size = sum(
            count_training_folds(task.encoding_task) ** _ROW_EXPONENT
            for task in tasks
            if task.encoding_task not in durations
        )
        return RemainingWork(
            inner=rate * missing_size / self.queue.backend.capacity,
            outer=self._estimate_outer_seconds(fits, rate),
            # The refit's only encoding runs before its fits, on one worker.
            refit=self._estimate_refit_seconds(fits, rate) * self.queue.backend.capacity,
        )

    def _estimate_outer_seconds(self, fits: StageFits, rate: float) -> float:
        outer_keys = fits.inputs.dataset.fold_plan.outer_keys
        size = sum(len(folds) ** _ROW_EXPONENT for folds in outer_keys)
        return float(rate * size / min(len(outer_keys), self.queue.backend.capacity))

    def _estimate_refit_seconds(self, fits: StageFits, rate: float) -> float:
        fold_plan = fits.inputs.dataset.fold_plan
        size = fold_plan.refit_count * len(fold_plan.assignment.all_folds) ** _ROW_EXPONENT
        return float(rate * size / self.queue.backend.capacity)

    def _estimate_output_seconds(self, fits: StageFits, name: str) -> float:
        results = [fits.results[task] for task in fits.inner_tasks[name] if task in fits.results]
        predictions = [values for result in results for values in result.predictions]
        measured_row_count = sum(map(len, predictions))
        if not measured_row_count:
            return 0.0
        dataset = fits.inputs.dataset
        graph = dataset.fold_plan.graph
        state_count = len(dataset.fold_plan.final_keys) + dataset.fold_plan.refit_count
        row_count = self.prediction_row_count * state_count
        if fits.stage.name in graph.repeated_step_names:
            round_count = max(step.rounds for step in graph.steps if isinstance(step, Repeat))
            repeated_row_count = row_count + len(dataset.features) * state_count
            row_count += (round_count - 1) * repeated_row_count
        seconds_per_row = sum(result.prediction_seconds for result in results) / measured_row_count
        worker_count = min(state_count, self.queue.backend.local_thread_count)
        write_seconds = 0.0
        if self.prediction_row_count:
            column_count = sum(values.size for values in predictions) / measured_row_count
            value_count = (len(dataset.features) + self.prediction_row_count) * column_count
            write_seconds = value_count * _WRITE_SECONDS_PER_VALUE
        return seconds_per_row * row_count / worker_count + write_seconds


def _compute_rate(durations: dict[EncodingTask, float]) -> float:
    """Return the mean duration that tasks on one training fold would have, or 0 without tasks."""
    rates = [
        seconds / count_training_folds(task) ** _ROW_EXPONENT for task, seconds in durations.items()
    ]
    return fmean(rates) if rates else 0.0
