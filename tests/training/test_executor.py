import socket
from dataclasses import dataclass, field
from threading import get_ident

import psutil
import pytest
from joblib import cpu_count, parallel_config
from polars.testing import assert_frame_equal

from stacking import CatBoost, Constant, Linear, Stack, Stage, TargetEncode
from stacking.training.cluster import connect_to_cluster
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, make_table, write_train_and_test

TABLE = make_table(200)
LEARNERS = [SMALL_LIGHTGBM, Linear(), CatBoost(iterations=5, depth=2)]
STACK = Stack(
    [
        Stage("first", "flag", LEARNERS, prepare=[TargetEncode()]),
        Stage("second", "value", [SMALL_LIGHTGBM], uses=["first"]),
    ],
    OUTCOMES,
    id="id",
    answers={"value": "second"},
)
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "threads_per_worker": 1,
}


@dataclass(frozen=True)
class ThreadRecorder(Constant):
    thread_counts: dict = field(default_factory=dict)

    def fit(self, training):
        self.thread_counts[get_ident()] = training.threads
        return super().fit(training)


class FailingLearner(Constant):
    def fit(self, training):
        raise KeyboardInterrupt


def test_executor_result_is_independent_of_thread_count():
    assert_frame_equal(STACK.fit(TABLE, jobs=1).oof, STACK.fit(TABLE, jobs=2).oof, check_exact=True)


def test_executor_writes_no_files_without_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STACK.fit(TABLE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("jobs", [None, 1, 64])
def test_executor_uses_at_most_the_available_cores(jobs):
    learner = ThreadRecorder()
    Stack([Stage("s", "flag", [learner])], OUTCOMES).fit(TABLE, jobs=jobs)
    assert 0 < sum(learner.thread_counts.values()) <= min(cpu_count(), jobs or cpu_count())


def test_executor_propagates_exception_from_a_fit():
    with pytest.raises(KeyboardInterrupt):
        Stack([Stage("s", "flag", [FailingLearner()])], OUTCOMES).fit(TABLE)


def test_progress_increases_to_the_expected_total():
    fractions = []
    STACK.fit(TABLE, progress=lambda stage, completed, total: fractions.append(completed / total))
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="Dask is an extra.")
    with distributed.LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as local_cluster:
        yield local_cluster


@pytest.mark.xdist_group("cluster")
def test_cluster_matches_local_result_when_a_worker_dies(cluster):
    killed_pids = []

    def kill_one_worker(stage, completed, total):
        if completed > total / 5 and not killed_pids:
            killed_pids.append(next(iter(cluster.workers.values())).pid)
            psutil.Process(killed_pids[0]).kill()

    with connect_to_cluster(cluster.scheduler_address):
        remote = STACK.fit(TABLE, progress=kill_one_worker)
    assert killed_pids
    assert_frame_equal(remote.oof, STACK.fit(TABLE).oof, check_exact=True)


@pytest.mark.xdist_group("cluster")
def test_joblib_dask_context_runs_fits_on_the_cluster(cluster):
    learner = ThreadRecorder()
    with cluster.get_client(), parallel_config(backend="dask"):
        Stack([Stage("s", "flag", [learner])], OUTCOMES).fit(TABLE)
    assert not learner.thread_counts


def test_cluster_with_one_single_threaded_worker_runs_fits():
    distributed = pytest.importorskip("distributed", reason="Dask is an extra.")
    stack = Stack([Stage("s", "flag", [Constant()])], OUTCOMES)
    with (
        distributed.LocalCluster(n_workers=1, **CLUSTER_OPTIONS) as local_cluster,
        connect_to_cluster(local_cluster.scheduler_address),
    ):
        remote = stack.fit(TABLE)
    assert remote.score == stack.fit(TABLE).score


def test_cluster_error_names_unreachable_scheduler(cli):
    pytest.importorskip("distributed", reason="Dask is an extra.")
    write_train_and_test()
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        assert cli("fit train.csv --target flag --cluster", address).is_rejected(address)
