"""Checks that runs can be compared or blended: their validation schemes and test row orders."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.core.hashing import compute_hash
from stacking.runs.saved_run import SavedRun
from stacking.tables.column_names import LINE_COLUMN, normalise_name
from stacking.tables.row_ids import drop_id_cells

# A run may split the groups of another run across its folds in at most this fraction of the rows.
_MAX_SPLIT_ROW_FRACTION = 0.02
_MAX_HASHED_COLUMN_COUNT = 32
_HASH_LENGTH = 8
_SCHEME_DESCRIPTIONS = {
    "random": "random folds",
    "grouped": "grouped folds",
    "duplicates": "folds that keep duplicates together",
    "time": "folds forward in time",
    "column": "predefined folds",
}


def check_same_validation(reference: SavedRun, run: SavedRun) -> None:
    """Raise if the scores of the two runs estimate different things."""
    if not _has_equivalent_folds(reference, run):
        raise StackingError(
            f"{reference.directory} has {_describe_scheme(reference.validation)}, but "
            f"{run.directory} has {_describe_scheme(run.validation)}, so their scores are not "
            "comparable. Fit both with the same --group, --time, --fold or --validation."
        )


def _has_equivalent_folds(reference: SavedRun, run: SavedRun) -> bool:
    first = reference.validation
    second = run.validation
    schemes = {first["scheme"], second["scheme"]}
    if "time" in schemes:
        # Released runs do not record their columns.
        has_columns = first["columns"] and second["columns"]
        return len(schemes) == 1 and (not has_columns or first["columns"] == second["columns"])
    row_indices = run.match_rows(reference)
    first_fold = reference.fold
    second_fold = run.fold[row_indices]
    if "column" in schemes:
        has_same_folds = not _compute_split_fraction(first_fold, second_fold)
        return has_same_folds or len(schemes) == 1
    split_fraction = max(
        _compute_split_fraction(reference.group_ids, second_fold),
        _compute_split_fraction(run.group_ids[row_indices], first_fold),
    )
    return split_fraction <= _MAX_SPLIT_ROW_FRACTION


def _compute_split_fraction(group_ids: np.ndarray, fold: np.ndarray) -> float:
    """Return the fraction of the rows whose group is in more than one fold."""
    table = pl.DataFrame({"group": group_ids, "fold": fold})
    is_split = pl.col("fold").min().over("group") != pl.col("fold").max().over("group")
    return table.select(is_split.mean()).item()


def _describe_scheme(validation: Mapping[str, Any]) -> str:
    description = _SCHEME_DESCRIPTIONS[validation["scheme"]]
    if validation["columns"]:
        return f"{description} (by {format_values(validation['columns'])})"
    if validation["scheme"] in ("grouped", "duplicates"):
        return f"{description} ({validation['groups']:,} groups)"
    return description


def hash_test_columns(test: pl.DataFrame) -> dict[str, str]:
    """Hash the first non-constant columns as "SORTED:ORDERED", whatever the file's format."""
    hashes = {}
    for column in drop_id_cells(test).drop(LINE_COLUMN, strict=False)[:, :_MAX_HASHED_COLUMN_COUNT]:
        if column.dtype.is_nested():
            continue
        values = np.nan_to_num(_to_numbers(column).cast(pl.Float32).to_numpy(), nan=-np.inf)
        sorted_values = np.sort(values)
        if sorted_values[0] != sorted_values[-1]:
            sorted_hash = compute_hash(sorted_values)[:_HASH_LENGTH]
            ordered_hash = compute_hash(values)[:_HASH_LENGTH]
            hashes[normalise_name(column.name)] = f"{sorted_hash}:{ordered_hash}"
    return hashes


def _to_numbers(column: pl.Series) -> pl.Series:
    """Return the numbers that `column` holds or spells, or else the rank of each text."""
    if column.dtype.is_numeric():
        return column
    text = column.cast(pl.String)
    distinct_values = text.drop_nulls().unique()
    if distinct_values.cast(pl.Float64, strict=False).has_nulls():
        return text.cast(pl.Enum(distinct_values.sort())).to_physical()
    return text.cast(pl.Float64)


def check_same_test_order(runs: Sequence[SavedRun]) -> None:
    """Raise unless the test rows of `runs` are known to correspond by position."""
    reference, *other_runs = runs
    for run in other_runs:
        if not _has_same_test_order(reference, run):
            raise StackingError(
                f"{reference.directory} and {run.directory} have test files with different rows or "
                "row orders, and no IDs to match them by. Fit both with the same --test file, or "
                "with --id."
            )


def _has_same_test_order(reference: SavedRun, run: SavedRun) -> bool:
    first_hashes = reference.scores.get("test_columns", {})
    second_hashes = run.scores.get("test_columns", {})
    pairs = [
        (value, second_hashes[name])
        for name, value in first_hashes.items()
        if name in second_hashes
    ]
    if any(
        first != second and first[:_HASH_LENGTH] == second[:_HASH_LENGTH] for first, second in pairs
    ):
        return False
    if any(first == second for first, second in pairs):
        return True
    return _get_test_file_hash(reference) == _get_test_file_hash(run)


def _get_test_file_hash(run: SavedRun) -> str:
    """Return the hash of the second input file, which follows the training file."""
    file_hashes = list(run.scores["data"].values())
    return file_hashes[min(1, len(file_hashes) - 1)]
