from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from stacking.core.threads import limit_loaded_thread_pools, limit_native_threads, map_in_threads


@pytest.mark.parametrize("thread_count", [1, 2, None])
def test_map_in_threads_preserves_order(thread_count):
    assert map_in_threads(abs, [-3, -1, -2], thread_count) == [3, 1, 2]


def test_limit_native_threads_limits_every_pool_to_one_thread():
    with threadpool_limits(2), limit_native_threads():
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}


def test_limit_loaded_thread_pools_lasts_until_the_last_thread_leaves():
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first_limit = limit_loaded_thread_pools()
    second_limit = limit_loaded_thread_pools()
    with threadpool_limits(2), ThreadPoolExecutor(1) as other_thread:
        first_limit.__enter__()
        other_thread.submit(second_limit.__enter__).result()
        first_limit.__exit__(None, None, None)
        counts_while_held = get_blas_thread_counts()
        other_thread.submit(second_limit.__exit__, None, None, None).result()
        assert counts_while_held == {1}
        assert get_blas_thread_counts() == {2}
