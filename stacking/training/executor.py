"""The workers, the cache and the progress callback that the fits of a run share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from stacking.core.errors import StackingError
from stacking.core.threads import limit_native_threads
from stacking.learners.convergence import record_convergence_warnings
from stacking.training.backends import (
    Backend,
    build_cancellable_backend,
    count_cluster_threads,
    get_dask_client,
    open_dask_backend,
    open_thread_backend,
    send_to_cluster,
)
from stacking.training.cache import FitCache
from stacking.training.dataset import SharedData
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.progress import ProgressCallback as ProgressCallback
from stacking.training.progress import ProgressTracker
from stacking.training.task_queue import TaskQueue, sort_by_encoding
from stacking.training.time_budget import Clock, TimeBudget


@dataclass
class TaskExecutor:
    """Runs the fits of one or more stacks.

    They run on threads, or on a cluster inside `joblib.parallel_config(backend="dask")`. A study's
    `tables` function receives the run's executor as `workers`, to pass on to analysis functions.

    Parameters
    ----------
    jobs
        The number of CPU cores to use. None or -1 uses all.
    cache
        Where finished fits are stored and reused.
    progress
        Called after each fit with the stage's name, the elapsed and the expected total seconds.
    """

    jobs: int | None = None
    cache: FitCache | None = None
    progress: ProgressCallback | None = None
    _remote_data: dict[SharedData, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.jobs is not None and (self.jobs == 0 or self.jobs < -1):
            raise StackingError(f"jobs is {self.jobs}. Give 1 or more, or -1 for every core.")

    @property
    def thread_count(self) -> int:
        from joblib import cpu_count

        if self.jobs is None or self.jobs == -1:
            return cpu_count()
        return min(self.jobs, cpu_count())

    @contextmanager
    def open_queue(
        self, shared: SharedData, budget: TimeBudget | None = None
    ) -> Iterator[TaskQueue]:
        """Yield a queue of tasks on `shared`. With a `budget`, running tasks can be cancelled."""
        with (
            limit_native_threads(),
            # Installs the handler before any thread saves and restores the warning filters.
            record_convergence_warnings(),
            self._open_backend(shared, is_timed=budget is not None) as backend,
        ):
            queue = TaskQueue(
                backend=backend,
                shared=shared,
                cache=self.cache,
                clock=_get_clock(budget),
                retains_encodings=budget is not None,
            )
            try:
                yield queue
            finally:
                queue.cancel_all()

    def run_tasks(self, tasks: Sequence[FitTask], shared: SharedData) -> dict[FitTask, FitResult]:
        """Return the result of each task, in the order of `tasks`. Any failure is raised."""
        progress = build_progress_tracker(self)
        results = {}
        with self.open_queue(shared) as queue:
            for task in sort_by_encoding(tasks):
                progress.add_cost(task.encoding_task.stage.name, task.member_name, task.cost)
                queue.add_fit(task, queue.count_threads_per_task(len(tasks)))
            while not queue.is_empty:
                for task, outcome in queue.poll():
                    if isinstance(outcome, Exception):
                        raise outcome
                    results[task] = outcome
                    progress.add_result(task, outcome)
        progress.finish()
        return {task: results[task] for task in tasks}

    def _open_backend(self, shared: SharedData, is_timed: bool) -> AbstractContextManager[Backend]:
        client = get_dask_client()
        if client is None and is_timed:
            return nullcontext(build_cancellable_backend(shared, self.thread_count))
        if client is None:
            return open_thread_backend(shared, self.thread_count)
        if shared not in self._remote_data:
            self._remote_data = {shared: send_to_cluster(client, shared)}
        # A task that waits on the cluster would seem to be running, and distort the estimates.
        return open_dask_backend(client, self._remote_data[shared], 1 if is_timed else 2)


def build_progress_tracker(
    executor: TaskExecutor, budget: TimeBudget | None = None
) -> ProgressTracker:
    """Return a tracker that reports to the callback of `executor`."""
    client = get_dask_client()
    worker_count = executor.thread_count if client is None else count_cluster_threads(client)
    clock = _get_clock(budget)
    return ProgressTracker(executor.progress, worker_count, budget, clock, start_time=clock())


def _get_clock(budget: TimeBudget | None) -> Clock:
    return budget.clock if budget else time.perf_counter
