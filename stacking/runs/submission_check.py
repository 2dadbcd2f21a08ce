"""Validating a submission against a sample submission."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.runs.directory import SCORES_FILE, SUBMISSION_FILE
from stacking.runs.id_matching import match_ids
from stacking.runs.sample_keys import is_fractional
from stacking.scoring.coverage import get_bound_names
from stacking.scoring.metrics import get_metric
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.reading import read_cells
from stacking.tables.row_ids import pack_ids
from stacking.tables.schema import format_cell_location

# A placeholder of one repeated character, such as 1111111, is a fixed-width code from this length.
_MIN_CODE_LENGTH = 5
_LABEL_REQUIREMENT = "a label, unless --metric names a metric of probabilities, such as auc"


def check_submission_file(path: Path, sample_path: Path, metric: str | None) -> int:
    """Validate the submission at `path` against a sample, and return its number of rows.

    Without `metric`, the submission.csv of a run directory is validated for that run's metric.
    """
    if metric:
        allows_probabilities = get_metric(metric).reads != "label"
    else:
        allows_probabilities = _is_from_run_with_probabilities(path)
    submission = read_cells(path)
    check_submission(
        submission, read_cells(sample_path), path.name, allows_probabilities=allows_probabilities
    )
    return len(submission)


def _is_from_run_with_probabilities(path: Path) -> bool:
    """Return whether `path` is the submission of a run that makes no decision."""
    if path.name != SUBMISSION_FILE:
        return False
    try:
        scores = json.loads(path.with_name(SCORES_FILE).read_bytes())
        return all(entry["answer"] == entry["before_decision"] for entry in scores["targets"])
    except OSError, ValueError, KeyError, TypeError:
        return False


def check_submission(
    submission: pl.DataFrame,
    sample: pl.DataFrame,
    source_name: str,
    *,
    id_columns: Sequence[str] | None = None,
    label_columns: Collection[str] = (),
    allows_probabilities: bool = False,
) -> None:
    """Raise unless `submission` has the header, IDs and row order of `sample`, and valid cells.

    By default, `id_columns` are inferred from `sample`. `label_columns` are checked only for
    missing values. A column in which `sample` has labels must have labels, unless
    `allows_probabilities` is true.
    """
    sample = sample.drop(LINE_COLUMN, strict=False)
    header = submission.drop(LINE_COLUMN, strict=False).columns
    bound_names = [bound for name in sample.columns for bound in get_bound_names(name)]
    if header != sample.columns:
        remedy = "Use the sample's header."
        if [name for name in header if name not in bound_names] == sample.columns:
            remedy = "Remove the bounds of the intervals, or pass the sample to `fit` as --sample."
        raise StackingError(
            f"{source_name} has the columns {format_values(header, 8)}, but the sample has "
            f"{format_values(sample.columns, 8)}. {remedy}"
        )
    if id_columns is None:
        id_columns = _infer_id_columns(sample)
    if id_columns:
        submission_ids = pack_ids(submission.select(id_columns))
        sample_ids = pack_ids(sample.select(id_columns))
        row_order = match_ids(submission_ids, sample_ids, source_name, "the sample")
        if (row_order != np.arange(len(sample))).any():
            raise StackingError(
                f"{source_name} has the sample's IDs in another order. Sort it like the sample."
            )
    if len(submission) != len(sample):
        raise StackingError(
            f"{source_name} has {len(submission):,} rows, but the sample has {len(sample):,}. "
            "Predict every row of the sample once."
        )
    placeholders = sample.drop(id_columns)
    requires_labels = not allows_probabilities and holds_binary_labels(placeholders)
    for name in placeholders.columns:
        text = submission[name].cast(pl.String)
        violations = {"a value": text.is_null()}
        if name not in label_columns:
            violations |= _find_format_violations(text, sample[name].cast(pl.String).drop_nulls())
        if requires_labels:
            violations[_LABEL_REQUIREMENT] = is_fractional(text)
        for requirement, is_invalid in violations.items():
            if is_invalid.any():
                first_row = is_invalid.arg_true()[0]
                location = format_cell_location(submission, name, first_row, source_name)
                raise StackingError(
                    f"{location}, where the sample requires {requirement} "
                    f"({is_invalid.sum():,} such cell(s))."
                )


def holds_zeros_and_ones(cells: pl.Series) -> bool:
    """Return whether `cells` has both 0 and 1, and no other value."""
    return set(normalise_categories(cells.unique())) == {"0", "1"}


def holds_binary_labels(placeholders: pl.DataFrame) -> bool:
    """Return whether a sample's value columns have two labels, and are not one-hot classes."""
    if not placeholders.width or len(placeholders) <= 2:
        return False
    if placeholders.width == 1:
        labels = normalise_categories(placeholders.to_series().unique()).drop_nulls().unique()
        # A longer number is a placeholder for a quantity.
        return len(labels) == 2 and labels.str.contains(r"^[+-]?\d$|^\p{L}").all()
    if not all(holds_zeros_and_ones(column) for column in placeholders):
        return False
    row_sums = placeholders.cast(pl.Float64, strict=False).sum_horizontal()
    return bool((row_sums != 1).any())


def _infer_id_columns(sample: pl.DataFrame) -> list[str]:
    """Return the columns that identify the rows of `sample`: one, or else several leading ones."""
    if sample.width < 2 or sample.height < 2:
        return []
    first_column = sample.to_series(0)
    if first_column.is_unique().all() and not is_fractional(first_column).any():
        return [first_column.name]
    names = [
        column.name
        for column in sample
        if column.n_unique() > 1 and not is_fractional(column).any()
    ]
    leading_names = [name for name in names if name != sample.columns[-1]]
    keys = [leading_names[:count] for count in range(1, len(leading_names) + 1)]
    keys += [[name] for name in names]
    if names and first_column.name not in names:  # the values come before the keys
        keys.append(names)
    for key in keys:
        if sample.select(key).is_unique().all():
            return key
    # A sample may repeat some of its IDs.
    for key in [[first_column.name], *keys]:
        if sample.select(key).n_unique() > sample.height / 2:
            return key
    return []


def _find_format_violations(text: pl.Series, placeholders: pl.Series) -> dict[str, pl.Series]:
    """Map each requirement that `placeholders` imply to a mask of the cells that violate it."""
    violations = {}
    if len(placeholders) and not placeholders.cast(pl.Float64, strict=False).has_nulls():
        is_finite = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
        violations["a finite number"] = ~is_finite
    # Spreadsheets drop the leading zeros of codes.
    if _is_fixed_width_code(placeholders) and not text.str.contains(".", literal=True).any():
        code_length = len(placeholders[0])
        violations[f"{code_length} characters"] = text.str.len_chars() != code_length
    return violations


def _is_fixed_width_code(placeholders: pl.Series) -> bool:
    if placeholders.n_unique() != 1:
        return False
    placeholder = placeholders[0]
    return len(placeholder) >= _MIN_CODE_LENGTH and len(set(placeholder)) == 1
