"""Running fit tasks in order of priority, each after its encoding task, and through the cache."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from stacking.training.backends import Backend
from stacking.training.cache import FitCache, compute_encoding_key, compute_fit_key
from stacking.training.dataset import SharedData
from stacking.training.encoding_task import EncodingResult, EncodingTask
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.time_budget import Clock

type Task = EncodingTask | FitTask
type FitOutcome = tuple[FitTask, FitResult | Exception]

# How often a caller with a deadline reads the clock while it waits.
POLL_SECONDS = 0.05
_STOP_TIMEOUT_SECONDS = 0.5


@dataclass(frozen=True)
class _FitOptions:
    """The arguments of `FitTask.run` that are not part of the cache key."""

    threads: int = 1
    max_seconds: float | None = None


@dataclass(kw_only=True)
class TaskQueue:
    """Tasks start in the order in which they were added, and only during `poll`.

    An encoding is released after its last waiting fit starts, unless `retains_encodings`.
    """

    backend: Backend
    shared: SharedData
    cache: FitCache | None
    clock: Clock
    retains_encodings: bool
    encoding_seconds: dict[EncodingTask, float] = field(default_factory=dict)  # finished ones
    _waiting: dict[Task, _FitOptions] = field(default_factory=dict)
    _waiting_fit_counts: Counter[EncodingTask] = field(default_factory=Counter)
    _running: dict[Task, Future[Any]] = field(default_factory=dict)
    _start_times: dict[Task, float] = field(default_factory=dict)
    _encodings: dict[EncodingTask, EncodingResult | None] = field(default_factory=dict)
    _encoding_keys: dict[EncodingTask, str] = field(default_factory=dict)
    _cancellation_times: dict[Future[Any], float] = field(default_factory=dict)
    _cached_outcomes: list[FitOutcome] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self._running or self._cached_outcomes)

    @property
    def has_idle_worker(self) -> bool:
        return len(self._waiting) + len(self._running) < self.backend.capacity

    def get_running_seconds(self, task: Task) -> float:
        """Return the time since `task` started, or 0 if it is not running."""
        return self.clock() - self._start_times[task] if task in self._running else 0.0

    def count_abandoned_tasks(self) -> int:
        """Return the number of cancelled tasks that did not stop, and still occupy a core."""
        return sum(
            not future.done() and self.clock() - cancellation_time > _STOP_TIMEOUT_SECONDS
            for future, cancellation_time in self._cancellation_times.items()
        )

    def count_threads_per_task(self, task_count: int) -> int:
        """Return the number of threads that each of `task_count` concurrent fits may use."""
        return max(1, self.backend.local_thread_count // max(1, task_count))

    def add_fit(self, task: FitTask, threads: int, max_seconds: float | None = None) -> None:
        """Enqueue `task`. After `max_seconds`, early stopping ends it at its current size."""
        result = self.cache.read_result(self._compute_key(task)) if self.cache else None
        if result is None:
            self._waiting[task] = _FitOptions(threads, max_seconds)
            self._waiting_fit_counts[task.encoding_task] += 1
        else:
            self._cached_outcomes.append((task, replace(result, is_from_cache=True)))

    def add_encoding(self, task: EncodingTask) -> None:
        """Enqueue `task` ahead of its fits, to measure its duration."""
        self._waiting[task] = _FitOptions()

    def _cancel(self, tasks: Iterable[Task]) -> None:
        """Discard `tasks`, without waiting for the running ones to stop."""
        for task in tasks:
            if task in self._running:
                future = self._running.pop(task)
                self.backend.cancel_task(future)
                self._cancellation_times[future] = self.clock()
            elif task in self._waiting:
                self._remove_waiting(task)

    def cancel_member(self, stage_name: str, member_name: str) -> None:
        self._cancel(
            task
            for task in [*self._waiting, *self._running]
            if isinstance(task, FitTask)
            and (task.encoding_task.stage.name, task.member_name) == (stage_name, member_name)
        )

    def cancel_all(self) -> None:
        self._cancel([*self._waiting, *self._running])

    def poll(self, timeout: float | None = None) -> Sequence[FitOutcome]:
        """Start tasks, wait up to `timeout` seconds for one, and return the finished fits.

        A fit's exception is returned. That of an encoding is raised, as it affects every member.
        """
        if self._cached_outcomes:
            cached_outcomes = self._cached_outcomes
            self._cached_outcomes = []
            return cached_outcomes
        self._start_tasks()
        finished = wait(self._running.values(), timeout, FIRST_COMPLETED).done
        outcomes: list[FitOutcome] = []
        for task in [task for task, future in self._running.items() if future in finished]:
            seconds = self.get_running_seconds(task)
            future = self._running.pop(task)
            if isinstance(task, EncodingTask):
                self._store_encoding(task, future.result(), seconds)
                if self.cache:
                    self.cache.write_result(self._compute_key(task), future.result())
            else:
                outcomes.append((task, self._collect_fit(task, future)))
        return outcomes

    def _start_tasks(self) -> None:
        for task, options in list(self._waiting.items()):
            if len(self._running) >= self.backend.capacity:
                return
            encoding_task = task.encoding_task if isinstance(task, FitTask) else task
            self._request_encoding(encoding_task)
            if isinstance(task, EncodingTask):
                self._remove_waiting(task)
            elif encoding_task in self._encodings:
                function = partial(
                    task.run,
                    encoding=self._encodings[encoding_task],
                    threads=options.threads,
                    clock=self.clock,
                    max_seconds=options.max_seconds,
                )
                self._submit(task, function)
                self._remove_waiting(task)

    def _request_encoding(self, task: EncodingTask) -> None:
        if task in self._encodings or task in self._running:
            return
        if not task.stage.prepare:
            self._store_encoding(task, None, 0)
            return
        encoding = self.cache.read_result(self._compute_key(task)) if self.cache else None
        if encoding is None:
            self._submit(task, task.run)
        else:
            self._store_encoding(task, encoding, encoding.cpu_seconds)

    def _submit(self, task: Task, function: Any) -> None:
        self._start_times[task] = self.clock()
        self._running[task] = self.backend.submit_task(function)

    def _store_encoding(
        self, task: EncodingTask, encoding: EncodingResult | None, seconds: float
    ) -> None:
        self._encodings[task] = encoding
        self.encoding_seconds[task] = seconds

    def _remove_waiting(self, task: Task) -> None:
        del self._waiting[task]
        if isinstance(task, FitTask):
            self._waiting_fit_counts[task.encoding_task] -= 1
            if not (self.retains_encodings or self._waiting_fit_counts[task.encoding_task]):
                self._encodings.pop(task.encoding_task, None)

    def _collect_fit(self, task: FitTask, future: Future[Any]) -> FitResult | Exception:
        try:
            result: FitResult = future.result()
        except Exception as error:
            return error
        result = replace(result, encoding_wall_seconds=self.encoding_seconds[task.encoding_task])
        if self.cache:
            # A fit that the clock stopped is the result of the task with that size limit.
            stored_task = replace(task, size_limit=result.truncated_size or task.size_limit)
            self.cache.write_result(self._compute_key(stored_task), result)
        return result

    def _compute_key(self, task: Task) -> str:
        """Return the cache key of `task`, and mark it as used."""
        assert self.cache is not None
        if isinstance(task, FitTask):
            key = compute_fit_key(task, self._compute_key(task.encoding_task))
        else:
            if task not in self._encoding_keys:
                self._encoding_keys[task] = compute_encoding_key(task, self.shared)
            key = self._encoding_keys[task]
        self.cache.used_keys.add(key)
        return key


def sort_by_encoding(tasks: Sequence[FitTask]) -> list[FitTask]:
    """Group `tasks` by encoding, so that few encodings are in memory at a time.

    The most expensive group comes first, so that short tasks fill the end.
    """
    groups: dict[EncodingTask, list[FitTask]] = {}
    for task in tasks:
        groups.setdefault(task.encoding_task, []).append(task)
    ordered_groups = sorted(groups.values(), key=lambda group: -sum(task.cost for task in group))
    return [task for group in ordered_groups for task in group]
