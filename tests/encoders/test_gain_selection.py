import numpy as np

from stacking import SelectByGain
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


def test_select_by_gain_keeps_informative_candidates_and_all_other_columns(rng):
    values = rng.normal(size=(400, 10)).astype(np.float32)
    columns = (ColumnSpec("age"), *(ColumnSpec(f"t.{index}") for index in range(1, 10)))
    y = values[:, 3] - values[:, 8]
    data = LabelledData(FeatureMatrix(values, columns), y, np.ones(400), np.arange(400))
    _, x = SelectByGain(2, ["t."]).encode(data, Objective("regression"), 0)
    assert x.names == ["age", "t.3", "t.8"]
