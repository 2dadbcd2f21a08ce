from dataclasses import replace

import numpy as np
import pytest

from stacking import GaussianProcess, StackingError
from stacking.learners.base import FitContext, LabelledData
from stacking.learners.gaussian_process import regions
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


def build_data(rng, row_count):
    """Return rows whose label is a smooth function of the first two of four columns."""
    values = rng.uniform(-2, 2, size=(row_count, 4)).astype(np.float32)
    y = np.sin(2 * values[:, 0]) * values[:, 1] + 0.05 * rng.normal(size=row_count)
    x = FeatureMatrix(values, tuple(ColumnSpec(name) for name in "abcd"))
    return LabelledData(x, y, np.ones(row_count), np.arange(row_count))


def fit_regression(data):
    return GaussianProcess(1.5).fit(FitContext(data, Objective("regression"), size=1))


def test_gaussian_process_gives_noise_columns_long_length_scales(rng):
    scales = fit_regression(build_data(rng, 200)).input_scales
    assert scales[2:].max() < scales[:2].min() / 4


def test_gaussian_process_in_regions_predicts_like_the_exact_one(rng, monkeypatch):
    data = build_data(rng, 300)
    x = build_data(rng, 200).x
    expected = fit_regression(data).predict(x, 1)
    monkeypatch.setattr(regions, "_MAX_SINGLE_REGION_ROW_COUNT", 100)
    monkeypatch.setattr(regions, "_MEAN_CLUSTER_ROW_COUNT", 75)
    monkeypatch.setattr(regions, "_MIN_REGION_ROW_COUNT", 150)
    model = fit_regression(data)
    assert len(model.centres) == 4
    assert np.std(model.predict(x, 1) - expected) < 0.05 * expected.std()


def test_gaussian_process_is_equivariant_to_the_label_scale(rng):
    data = build_data(rng, 100)
    scaled_model = fit_regression(replace(data, y=1e9 + 1e6 * data.y))
    expected = fit_regression(data).predict(data.x, 1)
    np.testing.assert_allclose((scaled_model.predict(data.x, 1) - 1e9) / 1e6, expected, atol=1e-4)


def test_gaussian_process_fits_duplicate_rows_without_noise(rng):
    data = build_data(rng, 20).take_rows(np.arange(200) % 20)
    np.testing.assert_allclose(fit_regression(data).predict(data.x, 1), data.y, atol=0.01)


@pytest.mark.parametrize("settings", [{"smoothness": 2.5}, {"rank_fraction": 2}, {"steps": 0}])
def test_gaussian_process_rejects_an_invalid_parameter(rng, settings):
    with pytest.raises(StackingError, match=next(iter(settings))):
        GaussianProcess(**settings).check(Objective("regression"), build_data(rng, 5).x)
