"""Limits on native thread pools, and a parallel map on threads."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache
from importlib import import_module
from threading import Lock
from typing import Any

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

# Learners import these inside functions, so that prediction does not pay for them.
_TRAINING_MODULES = (
    "lightgbm",
    "scipy.linalg",
    "scipy.optimize",
    "sklearn.cluster",
    "sklearn.linear_model",
    "sklearn.metrics",
)


class _SharedThreadLimit:
    """A limit of one thread on process-wide pools, which lasts until its last holder releases it.

    If each holder restored the count that it found, overlapping holders would lift each other's
    limit, or leave it set.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._reference_count = 0
        self._original_counts: dict[str, tuple[LibController, int]] = {}

    def acquire(self, pools: Sequence[LibController]) -> None:
        with self._lock:
            self._reference_count += 1
            for pool in pools:
                if pool.filepath not in self._original_counts:
                    self._original_counts[pool.filepath] = (pool, pool.num_threads)
                    self._set_thread_count(pool, 1)

    def release(self) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                for pool, thread_count in self._original_counts.values():
                    self._set_thread_count(pool, thread_count)
                self._original_counts.clear()

    @staticmethod
    def _set_thread_count(pool: LibController, thread_count: int) -> None:
        pool.set_num_threads(thread_count)
        # Otherwise threadpoolctl would ignore the next call, if another thread makes it.
        OpenBLASController.clear_controlling_thread()


_shared_limit = _SharedThreadLimit()


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> tuple[list[LibController], list[LibController]]:
    """Return the pools of the loaded native libraries whose limit is process-wide, and per thread.

    Scanning for them is slow, and only an import loads another, so `module_count` is the cache key.
    """
    shared_pools = []
    local_pools = []
    for pool in ThreadpoolController().lib_controllers:
        uses_openmp = getattr(pool, "threading_layer", None) == "openmp"
        if uses_openmp or pool.internal_api in ("openmp", "mkl"):
            local_pools.append(pool)
        else:
            shared_pools.append(pool)
    return shared_pools, local_pools


@contextmanager
def limit_loaded_thread_pools() -> Iterator[None]:
    """Limit the loaded BLAS and OpenMP libraries to one thread. Threads may enter concurrently."""
    shared_pools, local_pools = _find_thread_pools(len(sys.modules))
    local_counts = [pool.num_threads for pool in local_pools]
    _shared_limit.acquire(shared_pools)
    try:
        for pool in local_pools:
            pool.set_num_threads(1)
        yield
    finally:
        for pool, thread_count in zip(local_pools, local_counts, strict=True):
            pool.set_num_threads(thread_count)
        _shared_limit.release()


@cache
def _import_training_modules() -> None:
    for name in _TRAINING_MODULES:
        import_module(name)


def limit_native_threads() -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP to one thread for a fit, so that sums do not depend on the core count.

    The training libraries are imported first, since one that is loaded later would have no limit.
    """
    _import_training_modules()
    return limit_loaded_thread_pools()


def map_in_threads[T](
    function: Callable[[Any], T], items: Sequence[Any], thread_count: int | None
) -> list[T]:
    """Apply `function` to `items` in order. A `thread_count` of None uses every core."""
    if thread_count == 1 or len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count or os.process_cpu_count()) as executor:
        return list(executor.map(function, items))
