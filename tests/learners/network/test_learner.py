import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np
import pytest

from stacking import Folds, Network, Stack, StackingError, Stage
from stacking.learners.base import FitContext, LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

# The contract tests compile these settings too.
SMALL_NETWORK = Network(width=16, depth=1, epochs=10, min_steps=1, learning_rate=0.01)


def fit_predict(training, learner=SMALL_NETWORK):
    model = learner.fit(replace(training, size=learner.size))
    return model.predict(training.data.x, learner.size)


def test_network_with_muon_learns_an_interaction_with_many_categories(rng):
    codes = rng.integers(60, size=2000)
    numbers = rng.normal(size=2000)
    y = rng.choice([-1.0, 1.0], 60)[codes] * numbers
    columns = (ColumnSpec("code", tuple(map(str, range(60)))), ColumnSpec("number"))
    x = FeatureMatrix(np.float32(np.c_[codes, numbers]), columns)
    data = LabelledData(x, y, np.ones(2000), np.arange(2000))
    learner = replace(SMALL_NETWORK, optimiser="muon", min_steps=800, dropout=0, weight_decay=0)
    predictions = fit_predict(FitContext(data, Objective("regression"), size=1), learner)
    assert np.mean((predictions - y) ** 2) < 0.05 * y.var()


def test_network_without_a_monitor_equals_the_checkpoint_of_that_size(build_context, build_monitor):
    training = build_context("binary")
    monitored = SMALL_NETWORK.fit(replace(training, watch=build_monitor([training.data], 9)))
    fixed = SMALL_NETWORK.fit(replace(training, size=5))
    x = training.data.x
    np.testing.assert_array_equal(fixed.predict(x, 5), monitored.predict(x, 5))


def test_network_is_identical_on_concurrent_threads(build_context):
    training = build_context("binary")
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(fit_predict, [training] * 3))
    np.testing.assert_array_equal(results, [fit_predict(training)] * 3)


def test_network_neither_reads_nor_changes_the_settings_of_jax(build_context):
    training = build_context("binary")
    expected = fit_predict(training)
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        settings = dict(jax.config.values)
        np.testing.assert_array_equal(fit_predict(training), expected)
        assert jax.config.values == settings
        assert jax.numpy.ones(1).dtype == np.float64


def test_network_predicts_a_row_alone_as_in_a_batch(build_context):
    training = build_context("binary", size=3)
    model = SMALL_NETWORK.fit(training)
    x = training.data.x
    single = model.predict(x.take_rows(np.array([7])), 3)
    np.testing.assert_allclose(single, model.predict(x, 3)[7], rtol=1e-12)


def test_saved_network_predicts_without_jax(table, tmp_path):
    stage = Stage("s", "flag", [SMALL_NETWORK], features=["a", "b", "colour"])
    model = Stack([stage], ["flag"], Folds(3)).fit(table)
    model.save(tmp_path / "model")
    table.head(1).write_parquet(tmp_path / "row.parquet")
    script = (
        "import sys, polars, stacking; sys.modules['jax'] = None; "
        "print(stacking.load('model').predict(polars.read_parquet('row.parquet'))['flag'][0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(output) == pytest.approx(model.predict(table)["flag"][0])


@pytest.mark.parametrize("settings", [{"dropout": 1}, {"optimiser": "sgd"}, {"width": 0}])
def test_network_rejects_an_invalid_parameter(build_context, settings):
    training = build_context("binary")
    with pytest.raises(StackingError, match=next(iter(settings))):
        Network(**settings).check(training.objective, training.data.x)
