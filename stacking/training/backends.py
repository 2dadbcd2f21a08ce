"""Where tasks run: on threads of this process, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from threading import Event, Thread
from threading import enumerate as list_threads
from typing import Any
from weakref import WeakKeyDictionary

from stacking.core.threads import limit_native_threads
from stacking.learners.base import current_overdue_check
from stacking.training.dataset import SharedData

TaskFunction = Callable[[SharedData], Any]

_CANCELLABLE_THREAD_NAME = "stacking-task"


@dataclass(frozen=True)
class Backend:
    """`submit_task(function)` starts `function(shared)`. Submit at most `capacity` at a time."""

    submit_task: Callable[[TaskFunction], Future[Any]]
    capacity: int
    local_thread_count: int  # the threads that all running tasks may use together
    cancel_task: Callable[[Future[Any]], object] = lambda future: None  # does not wait


def get_dask_client() -> Any:
    """Return the client of an enclosing `joblib.parallel_config(backend="dask")`, or None."""
    from joblib import parallel_config

    with parallel_config() as config:
        return getattr(config["backend"], "client", None)


@contextmanager
def open_thread_backend(shared: SharedData, thread_count: int) -> Iterator[Backend]:
    """Run tasks on threads. The learners release the GIL, and `shared` is not copied."""
    # Unlike a ThreadPoolExecutor, this pool does not wait for running fits after Ctrl-C.
    with ThreadPool(thread_count) as pool:

        def submit_task(function: TaskFunction) -> Future[Any]:
            future: Future[Any] = Future()
            pool.apply_async(_resolve_future, (future, function, shared))
            return future

        # One task waits in the queue, so that no thread is idle while a result is being cached.
        yield Backend(submit_task, thread_count + 1, thread_count)


def build_cancellable_backend(shared: SharedData, thread_count: int) -> Backend:
    """Run each task on its own daemon thread, so that one that cannot stop blocks no other.

    A cancelled task stops at its next `FitContext.check_deadline`.
    """
    cancellation_events: WeakKeyDictionary[Future[Any], Event] = WeakKeyDictionary()

    def run_task(future: Future[Any], function: TaskFunction) -> None:
        with current_overdue_check.set(cancellation_events[future].is_set):
            _resolve_future(future, function, shared)

    def submit_task(function: TaskFunction) -> Future[Any]:
        future: Future[Any] = Future()
        cancellation_events[future] = Event()
        arguments = (future, function)
        Thread(target=run_task, args=arguments, name=_CANCELLABLE_THREAD_NAME, daemon=True).start()
        return future

    def cancel_task(future: Future[Any]) -> None:
        cancellation_events[future].set()

    return Backend(submit_task, thread_count, thread_count, cancel_task)


def has_abandoned_tasks() -> bool:
    """Return whether a cancelled task is still running. Call it after training."""
    return any(thread.name == _CANCELLABLE_THREAD_NAME for thread in list_threads())


def count_cluster_threads(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))


@contextmanager
def open_dask_backend(client: Any, remote_shared: Any, tasks_per_thread: int) -> Iterator[Backend]:
    """Run tasks on a cluster. `remote_shared` is the future that `send_to_cluster` returned."""
    executor = client.get_executor(pure=False)

    def submit_task(function: TaskFunction) -> Future[Any]:
        return executor.submit(partial(_run_task, function), remote_shared)

    try:
        capacity = tasks_per_thread * count_cluster_threads(client)
        yield Backend(submit_task, capacity, local_thread_count=1, cancel_task=Future.cancel)
    finally:
        executor.shutdown(wait=False)


def send_to_cluster(client: Any, shared: SharedData) -> Any:
    """Return a Dask future of `shared`.

    Unlike scattered data, a task's result is computed again if the worker that holds it dies.
    """
    return client.submit(partial(_return_argument, shared), pure=False)


def _return_argument[T](value: T) -> T:
    return value


def _run_task(function: TaskFunction, shared: SharedData) -> Any:
    with limit_native_threads():  # OpenMP's limit is per thread
        return function(shared)


def _resolve_future(future: Future[Any], function: TaskFunction, shared: SharedData) -> None:
    try:
        future.set_result(_run_task(function, shared))
    except BaseException as error:
        future.set_exception(error)
