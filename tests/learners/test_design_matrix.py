import numpy as np

from stacking.learners.base import LabelledData
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


def build_data(values, column):
    x = FeatureMatrix(np.array(values, np.float32)[:, None], (column,))
    return LabelledData(x=x, y=np.zeros(len(x)), weight=np.ones(len(x)), group=np.arange(len(x)))


def test_design_matrix_imputes_the_median_and_adds_a_missing_indicator():
    data = build_data([1, np.nan, 2, 9], ColumnSpec("a"))
    encoder = DesignMatrixEncoder.fit(data, standardise=False)
    assert encoder.transform(data.x).tolist() == [[1, 0], [2, 1], [2, 0], [9, 0]]


def test_design_matrix_drops_the_most_frequent_and_unused_levels():
    data = build_data([0, 1, 1, np.nan], ColumnSpec("a", ("rare", "frequent", "unused")))
    encoder = DesignMatrixEncoder.fit(data, drop_reference_level=True)
    assert [level for _, level in encoder.describe_terms(data.x.columns)] == ["rare", "(missing)"]
    assert encoder.transform(data.x).tolist() == [[1, 0], [0, 0], [0, 0], [0, 1]]


def test_design_matrix_spline_terms_interpolate_between_knots():
    data = build_data(range(101), ColumnSpec("a"))
    encoder = DesignMatrixEncoder.fit(data, segment_count=2, standardise=False)
    x = build_data([-10, 25, 75, 500], ColumnSpec("a")).x
    assert encoder.transform(x).tolist() == [[0, 0, 0], [25, 0.5, 0], [75, 1, 0.5], [100, 1, 1]]
