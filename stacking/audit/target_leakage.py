"""Detection of columns that reveal a target. It reads labels, so it never changes the stack."""

import numpy as np
import polars as pl

from stacking.core.errors import format_values
from stacking.scoring.targets import Target
from stacking.tables.matrix import FeatureMatrix

_MAX_SAMPLE_SIZE = 10_000
_MAX_CLASS_COUNT = 10
_MIN_BIN_SIZE = 10
_BIN_COUNT = 64
_MIN_R_SQUARED = 0.9
_MIN_REGRESSION_R_SQUARED = 0.98


def detect_target_leakage(x: FeatureMatrix, y: np.ndarray, target: Target) -> list[str]:
    """Return a note that names the columns of `x` that each nearly determine `y`, if any."""
    labelled_rows = np.flatnonzero(~np.isnan(y))
    sample_rows = np.random.default_rng(0).permutation(labelled_rows)[:_MAX_SAMPLE_SIZE]
    if len(sample_rows) < 2:
        return []
    sample = x.take_rows(sample_rows)
    responses = _build_responses(y[sample_rows], target)
    is_regression = target.task == "regression" and not target.classes
    threshold = _MIN_REGRESSION_R_SQUARED if is_regression else _MIN_R_SQUARED

    leaking_columns: list[str] = []
    for column, values in zip(sample.columns, sample.values.T, strict=True):
        if column.name == target.current:
            continue
        codes = _discretise_values(values) if column.levels is None else values
        # Bin 0 holds the missing values.
        bin_indices = np.nan_to_num(codes, nan=-1).astype(np.int64) + 1
        if any(_compute_r_squared(bin_indices, response) > threshold for response in responses):
            leaking_columns += column.sources or [column.name]
    if not leaking_columns:
        return []
    distinct_names = dict.fromkeys(leaking_columns)
    return [
        f"Possible target leakage: {format_values(distinct_names)} alone nearly determines "
        f"{target.name!r}. If it is recorded with or after the outcome, the score is "
        "optimistically biased: exclude it with --drop, or list it in `outcomes`."
    ]


def _build_responses(y: np.ndarray, target: Target) -> list[np.ndarray]:
    """Return the non-constant transformations of `y` to explain, each of shape (rows, outputs).

    They are indicators of the most frequent classes, or else the rank and whether `y` is positive.
    """
    if target.classes:
        frequent_classes = np.argsort(-np.bincount(y.astype(np.int64)))[:_MAX_CLASS_COUNT]
        responses = [(y[:, None] == frequent_classes).astype(np.float64)]
    else:
        ranks = pl.Series(y).rank().to_numpy()
        responses = [ranks[:, None], (y[:, None] > 0).astype(np.float64)]
    return [response for response in responses if np.ptp(response, axis=0).any()]


def _discretise_values(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin, or -1 if it is missing."""
    is_missing = np.isnan(values)
    sorted_values = np.sort(values[~is_missing])
    bin_size = max(_MIN_BIN_SIZE, len(sorted_values) // _BIN_COUNT)
    edges = np.unique(sorted_values[::bin_size])
    # Adding both sides gives a value on an edge, such as a frequent 0, a bin of its own.
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    return np.where(is_missing, -1, bins)


def _compute_r_squared(bin_indices: np.ndarray, response: np.ndarray) -> float:
    """Return the fraction of variance that the leave-one-out mean of each bin explains."""
    centred_response = response - response.mean(axis=0)
    other_row_counts = np.maximum(np.bincount(bin_indices)[bin_indices] - 1, 1)
    predictions = np.column_stack(
        [
            (np.bincount(bin_indices, weights=output)[bin_indices] - output) / other_row_counts
            for output in centred_response.T
        ]
    )
    residual_sum_of_squares = ((centred_response - predictions) ** 2).sum()
    return float(1 - residual_sum_of_squares / (centred_response**2).sum())
