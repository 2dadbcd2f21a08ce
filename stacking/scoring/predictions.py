"""Prediction columns: what their dtypes mean, and conversion to and from arrays."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.scoring.metrics import Metric
from stacking.scoring.targets import Target
from stacking.tables.categories import encode_categories


class OutputKind(Enum):
    """The content of a step's prediction column, as far as its dtype shows."""

    # Floats: a regression value or the probability of the second class. The target tells which.
    VALUE = auto()
    # A struct with one float field per class.
    CLASS_PROBABILITIES = auto()
    # An enum whose categories are the classes of the target.
    LABEL = auto()
    # A struct with one enum field per target.
    PLAN = auto()
    # A struct of two array fields: the codes of candidate plans, and their probabilities.
    CANDIDATES = auto()
    # Integers, Booleans or strings, which only a formula or a user-defined step returns.
    OTHER = auto()


def infer_output_kind(column: pl.Series) -> OutputKind:
    """Return the kind of prediction that `column` holds."""
    dtype = column.dtype
    if dtype.is_float():
        return OutputKind.VALUE
    if isinstance(dtype, pl.Enum):
        return OutputKind.LABEL
    if not isinstance(dtype, pl.Struct):
        return OutputKind.OTHER
    field_dtype = dtype.fields[0].dtype
    if isinstance(field_dtype, pl.Enum):
        return OutputKind.PLAN
    if isinstance(field_dtype, pl.Array):
        return OutputKind.CANDIDATES
    return OutputKind.CLASS_PROBABILITIES


def get_probabilities(column: pl.Series, classes: Sequence[str]) -> np.ndarray:
    """Return a binary or multiclass prediction as an array of shape (rows, classes).

    A class that a multiclass `column` has no field for gets probability 0.
    """
    if infer_output_kind(column) is not OutputKind.CLASS_PROBABILITIES:
        positive_probability = column.to_numpy()
        return np.c_[1 - positive_probability, positive_probability]
    field_names = set(column.struct.fields)
    zeros = np.zeros(len(column))
    return np.column_stack(
        [column.struct[name].to_numpy() if name in field_names else zeros for name in classes]
    )


def to_prediction_column(prediction: np.ndarray, classes: Sequence[str] = ()) -> pl.Series:
    """Convert a 1-D `prediction` to a float column, and a 2-D one to a struct of `classes`."""
    if prediction.ndim == 1:
        return pl.Series(prediction, dtype=pl.Float64)
    return pl.DataFrame(prediction, schema=list(classes), orient="row").to_struct()


def get_target_column(target: Target, column: pl.Series) -> pl.Series:
    """Return the field of a plan column that predicts `target`, and any other column as it is."""
    if infer_output_kind(column) is OutputKind.PLAN:
        return column.struct[target.name]
    return column


def get_class_codes(column: pl.Series, target: Target) -> np.ndarray:
    """Return the predicted class codes of `target` as floats, with -1 for an unknown label.

    If `column` holds probabilities, the most probable class is taken.
    """
    column = get_target_column(target, column)
    if _holds_probabilities(column):
        return get_probabilities(column, target.classes).argmax(axis=1).astype(np.float64)
    return np.nan_to_num(encode_categories(column, target.classes), nan=-1)


def to_output_matrix(column: pl.Series, target: Target) -> np.ndarray:
    """Return values as one column, and class probabilities or one-hot labels as one per class."""
    kind = infer_output_kind(column)
    if kind is OutputKind.VALUE or not target.classes:
        return column.cast(pl.Float64).to_numpy()[:, None]
    if kind is OutputKind.CLASS_PROBABILITIES:
        return get_probabilities(column, target.classes)
    class_codes = get_class_codes(column, target)
    return np.equal.outer(class_codes, np.arange(len(target.classes))).astype(np.float64)


def to_metric_input(column: pl.Series, target: Target, metric: Metric) -> np.ndarray:
    """Convert a prediction column to the values, probabilities or codes that `metric` reads."""
    column = get_target_column(target, column)
    if not target.classes:
        return column.cast(pl.Float64).to_numpy()
    if metric.reads == "label":
        return get_class_codes(column, target)
    if not _holds_probabilities(column):
        raise StackingError(
            f"The metric {metric.name} needs probabilities, but {column.name!r} holds labels. "
            "Score the step before the decision, or use a metric of labels, such as accuracy."
        )
    probabilities = get_probabilities(column, target.classes)
    return probabilities[:, 1] if target.task == "binary" else probabilities


def _holds_probabilities(column: pl.Series) -> bool:
    """Return whether a prediction for a classification target has probabilities, not labels."""
    return infer_output_kind(column) in (OutputKind.VALUE, OutputKind.CLASS_PROBABILITIES)
