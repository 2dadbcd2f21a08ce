"""Reading a blend member's .npy arrays, whose rows are matched by position."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.runs.blend_inputs import BlendLabels
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.tables.categories import get_sorted_categories

# It admits probabilities that were stored in half precision or rounded to two decimals.
_PROBABILITY_SUM_TOLERANCE = 0.02


def load_array(path: Path) -> np.ndarray:
    """Return the numbers in a .npy file, with one or two dimensions. Nothing is unpickled."""
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise StackingError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ValueError as error:
        raise StackingError(
            f"{path} is damaged, or holds Python objects, which are never loaded. Save the "
            "predictions with np.save(path, np.asarray(predictions, dtype=float))."
        ) from error
    if array.dtype.kind not in "biuf":
        raise StackingError(f"{path} has the dtype {array.dtype}. Save an array of numbers.")
    if array.ndim not in (1, 2) or not array.size:
        raise StackingError(
            f"{path} has the shape {array.shape}. Save one row per table row, with the shape "
            "(rows,) or (rows, columns), after averaging any folds or seeds."
        )
    return array.astype(np.float64)


def read_oof_array(path: Path, labels: BlendLabels) -> list[np.ndarray]:
    """Return each target's predictions, from an array of all training rows or the scored ones."""
    array = load_array(path)
    scored_count = len(labels.source_rows)
    if len(array) == labels.table_row_count:
        row_indices = labels.source_rows
    elif len(array) == scored_count:
        row_indices = labels.source_rows.argsort().argsort()
    else:
        expected = f"{labels.table_row_count:,} rows"
        if scored_count != labels.table_row_count:
            expected += f", of which {scored_count:,} are scored"
        raise StackingError(
            f"{path} has {len(array):,} rows (shape {array.shape}), but the training table has "
            f"{expected}. Save one prediction per training row in the table's order, and pass "
            "that table as --truth."
        )
    return _split_by_target(array, row_indices, labels.scorer, path)


def read_test_array(
    path: Path, row_count: int, reference_name: str, scorer: Scorer
) -> list[np.ndarray]:
    """Return each target's predictions, from an array with the rows of `reference_name`."""
    array = load_array(path)
    if len(array) != row_count:
        raise StackingError(
            f"{path} has {len(array):,} rows (shape {array.shape}), but {reference_name} has "
            f"{row_count:,}. Save one prediction per test row, in the test file's order."
        )
    return _split_by_target(array, np.arange(row_count), scorer, path)


def _split_by_target(
    array: np.ndarray, row_indices: np.ndarray, scorer: Scorer, path: Path
) -> list[np.ndarray]:
    """Validate the rows at `row_indices`, and return a vector or class matrix per target."""
    targets = scorer.targets
    matrix = array[row_indices].reshape(len(row_indices), -1)
    has_both_classes = len(targets) == 1 and targets[0].task == "binary" and matrix.shape[1] == 2
    widths = [len(target.classes) if target.task == "multiclass" else 1 for target in targets]
    if has_both_classes:
        widths = [2]
    if matrix.shape[1] != sum(widths):
        raise StackingError(
            f"{path} has the shape {array.shape}. Save an array with {sum(widths)} column(s): "
            f"{_describe_columns(targets)}."
        )
    predictions = []
    for target, block in zip(targets, np.hsplit(matrix, np.cumsum(widths)[:-1]), strict=True):
        is_invalid = ~np.isfinite(block).all(axis=1)
        requirement = "finite numbers"
        if block.shape[1] > 1:
            sum_errors = np.abs(np.nan_to_num(block, posinf=0, neginf=0).sum(axis=1) - 1)
            is_invalid |= (block < 0).any(axis=1) | (sum_errors > _PROBABILITY_SUM_TOLERANCE)
            requirement = "class probabilities that add up to 1"
        elif target.classes and not scorer.metric.blend_on_ranks:
            is_invalid |= (block[:, 0] < 0) | (block[:, 0] > 1)
            requirement = "probabilities"
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise StackingError(
                f"{path} has {format_values(block[index].tolist())} at row index "
                f"{row_indices[index]}, and {is_invalid.sum():,} invalid row(s) in all. "
                f"Save {requirement} for {target.name!r}."
            )
        predictions.append(_select_class_columns(block, target))
    return predictions


def _select_class_columns(block: np.ndarray, target: Target) -> np.ndarray:
    """Return the matrix of a multiclass `target`, or else the vector of values or of class 1."""
    if target.task == "multiclass":
        return block
    if block.shape[1] == 1:
        return block[:, 0]
    sorted_labels = list(get_sorted_categories(pl.Series(target.labels)).values())
    return block[:, sorted_labels.index(target.labels[1])]


def _describe_columns(targets: Sequence[Target]) -> str:
    descriptions = []
    for target in targets:
        if target.task == "multiclass":
            class_names = format_values(target.classes)
            descriptions.append(f"one per class of {target.name!r} ({class_names})")
        else:
            descriptions.append(f"one for {target.name!r}")
    return ", then ".join(descriptions)
