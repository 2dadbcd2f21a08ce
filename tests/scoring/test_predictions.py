import numpy as np
import polars as pl
import pytest

from stacking import StackingError
from stacking.scoring.metrics import get_metric
from stacking.scoring.predictions import (
    OutputKind,
    get_class_codes,
    get_probabilities,
    infer_output_kind,
    to_metric_input,
    to_prediction_column,
)
from stacking.scoring.targets import Target

TARGET = Target("z", "binary", ("a", "b"))
LABELS = pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"]))
PLANS = pl.DataFrame({"y": LABELS, "z": LABELS.reverse()}).to_struct()
CANDIDATES = pl.DataFrame({"plans": np.eye(2, dtype=np.int64), "chances": np.eye(2)}).to_struct()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pl.Series([0.5], dtype=pl.Float32), OutputKind.VALUE),
        (to_prediction_column(np.arange(2)), OutputKind.VALUE),
        (to_prediction_column(np.eye(3), list("abc")), OutputKind.CLASS_PROBABILITIES),
        (LABELS, OutputKind.LABEL),
        (PLANS, OutputKind.PLAN),
        (CANDIDATES, OutputKind.CANDIDATES),
        (pl.Series([1]), OutputKind.OTHER),
        (pl.Series([True]), OutputKind.OTHER),
        (pl.Series(["a"]), OutputKind.OTHER),
    ],
)
def test_infer_output_kind_follows_dtype(column, expected):
    assert infer_output_kind(column) is expected


def test_get_probabilities_gives_absent_class_probability_zero():
    column = to_prediction_column(np.array([[0.25, 0.75]]), ["c", "a"])
    assert get_probabilities(column, ["a", "b", "c"]).tolist() == [[0.75, 0, 0.25]]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pl.Series([0.4, 0.6]), [0, 1]),
        (LABELS, [1, 0]),
        (PLANS, [0, 1]),
        (pl.Series(["b", "unknown"]), [1, -1]),
    ],
)
def test_get_class_codes_decodes_each_output_kind(column, expected):
    assert get_class_codes(column, TARGET).tolist() == expected


def test_to_metric_input_rejects_labels_for_probability_metric():
    with pytest.raises(StackingError, match="auc needs probabilities"):
        to_metric_input(LABELS, TARGET, get_metric("auc"))
