"""Reading a blend member's prediction files, and matching their rows by ID."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.ensembling.blend import to_blend_input
from stacking.runs.blend_inputs import BlendLabels, BlendMember, build_row_numbers, is_array_path
from stacking.runs.id_matching import match_ids, normalise_ids
from stacking.runs.intervals import list_bound_names
from stacking.runs.prediction_arrays import load_array, read_oof_array, read_test_array
from stacking.runs.run_compatibility import check_same_test_order
from stacking.runs.sample_keys import find_unnamed_id_column
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.tables.column_names import (
    LINE_COLUMN,
    find_column_name,
    has_column,
    match_column_names,
    normalise_name,
)
from stacking.tables.reading import read_cells
from stacking.tables.row_ids import pack_ids
from stacking.tables.schema import format_cell_location
from stacking.tables.validation import get_numeric_column

# The last two are the names under which the unnamed index column of pandas is read.
_NON_PREDICTION_COLUMNS = (LINE_COLUMN, "fold", "column 1", "unnamed: 0")

# One member's predictions: an array for each target.
type MemberPredictions = list[np.ndarray]


def read_oof_predictions(
    member: BlendMember, id_names: Sequence[str], labels: BlendLabels
) -> MemberPredictions:
    """Return the out-of-fold predictions of `member`, in the row order of `labels`."""
    if is_array_path(member.oof_path):
        return read_oof_array(member.oof_path, labels)
    if member.run is None or labels.reference_run is None:
        return _read_oof_file(member.oof_path, id_names, labels)
    columns = member.run.align_predictions(
        labels.reference_run, labels.metric_setting
    ).raw_predictions
    return [
        to_blend_input(column, target)
        for target, column in zip(labels.scorer.targets, columns, strict=True)
    ]


def _read_oof_file(path: Path, id_names: Sequence[str], labels: BlendLabels) -> MemberPredictions:
    source_name = str(path)
    scorer = labels.scorer
    ids, table = _read_ids_and_values(path, id_names)
    is_labelled = ~normalise_ids(ids).is_in(labels.unlabelled_ids).fill_null(False)
    row_indices = match_ids(labels.ids, ids.filter(is_labelled), "The labels", source_name)
    table = table.filter(is_labelled)[row_indices]
    for target, y_true in zip(scorer.targets, scorer.truths, strict=True):
        table = _drop_label_column(table, target, y_true, source_name)
    return [_parse_predictions(table, target, scorer, source_name) for target in scorer.targets]


def _drop_label_column(
    table: pl.DataFrame, target: Target, y_true: np.ndarray, source_name: str
) -> pl.DataFrame:
    """Drop the column named after `target` if it holds `y_true` and not the predictions."""
    if len(_index_candidate_columns(table)) < 2 or not has_column(table, target.name):
        return table
    renamed = match_column_names(table, [target.name], source_name, "which is the target")
    if np.allclose(target.encode_labels(renamed, source_name), y_true, equal_nan=True):
        return renamed.drop(target.name)
    return table


def read_test_predictions(
    members: Sequence[BlendMember],
    id_names: Sequence[str],
    scorer: Scorer,
    sample_path: Path | None,
) -> tuple[pl.Series, list[MemberPredictions]]:
    """Return the test IDs, and each member's predictions in their order.

    The IDs are those of the first run, or else of the first table, or else of the sample. Arrays
    must have that order.
    """
    paths = [member.test_path for member in members if member.test_path]
    table_members = [
        member for member, path in zip(members, paths, strict=True) if not is_array_path(path)
    ]
    table_predictions: list[MemberPredictions] = []
    if table_members:
        ids, reference_name, table_predictions = _read_test_tables(table_members, id_names, scorer)
    elif sample_path:
        ids = _read_sample_ids(sample_path, id_names, scorer.targets)
        reference_name = str(sample_path)
    else:
        ids = build_row_numbers(len(load_array(paths[0])))
        reference_name = str(paths[0])
    predictions = []
    for path in paths:
        if is_array_path(path):
            predictions.append(read_test_array(path, len(ids), reference_name, scorer))
        else:
            predictions.append(table_predictions.pop(0))
    return ids, predictions


def _read_sample_ids(path: Path, id_names: Sequence[str], targets: Sequence[Target]) -> pl.Series:
    sample = read_cells(path).drop(LINE_COLUMN, strict=False)
    id_keys = set(map(normalise_name, id_names))
    names = [name for name in sample.columns if normalise_name(name) in id_keys]
    if names:
        return pack_ids(sample.select(names))
    name = find_unnamed_id_column(sample, {normalise_name(target.name) for target in targets})
    return sample[name] if name else build_row_numbers(len(sample))


def _read_test_tables(
    members: Sequence[BlendMember], id_names: Sequence[str], scorer: Scorer
) -> tuple[pl.Series, str, list[MemberPredictions]]:
    """Return the IDs and file name of the first run or else member, and all predictions.

    If a run has no IDs, the rows of all runs are matched by position.
    """
    member_ids = []
    tables = []
    for member in members:
        assert member.test_path is not None
        member_id_names = member.run.id_columns if member.run else id_names
        ids, table = _read_ids_and_values(member.test_path, member_id_names, bool(member.run))
        member_ids.append(ids)
        tables.append(table)
    has_run_without_ids = any(
        member.run and ids.name != member.run.id_name
        for member, ids in zip(members, member_ids, strict=True)
    )
    if has_run_without_ids:
        check_same_test_order([member.run for member in members if member.run])
    reference_index = next((index for index, member in enumerate(members) if member.run), 0)
    reference_ids = member_ids[reference_index]
    reference_name = str(members[reference_index].test_path)
    predictions = []
    for member, ids, table in zip(members, member_ids, tables, strict=True):
        is_positional = has_run_without_ids and member.run and len(ids) == len(reference_ids)
        if not is_positional:
            table = table[match_ids(reference_ids, ids, reference_name, str(member.test_path))]
        predictions.append(
            [_parse_predictions(table, target, scorer, member.name) for target in scorer.targets]
        )
    return reference_ids, reference_name, predictions


def _read_ids_and_values(
    path: Path, id_names: Sequence[str], is_from_run: bool = False
) -> tuple[pl.Series, pl.DataFrame]:
    """Return a file's IDs and its other columns. A run's IDs may be row numbers."""
    table = read_cells(path)
    if is_from_run and table.columns[0] not in id_names:
        id_names = table.columns[:1]
    purpose = "which matches rows across the members"
    id_names = [find_column_name(name, table.columns, str(path), purpose) for name in id_names]
    return pack_ids(table.select(id_names)), table.drop(id_names)


def _index_candidate_columns(table: pl.DataFrame) -> dict[str, str]:
    """Return the columns that could hold predictions, by normalised name."""
    return {
        normalise_name(column.name): column.name
        for column in table
        if column.count() and normalise_name(column.name) not in _NON_PREDICTION_COLUMNS
    }


def _find_prediction_columns(
    table: pl.DataFrame, target: Target, is_only_target: bool, source_name: str
) -> list[str]:
    """Return a column for each class of a multiclass `target`, and otherwise one column."""
    bound_names = set(map(normalise_name, list_bound_names([target])))
    table = table.drop(name for name in table.columns if normalise_name(name) in bound_names)
    candidates = _index_candidate_columns(table)
    class_columns = []
    for prefixed_name, label in zip(target.class_columns, target.classes, strict=True):
        name = candidates.get(normalise_name(prefixed_name), candidates.get(normalise_name(label)))
        if name:
            class_columns.append(name)
    has_all_classes = bool(target.classes) and len(class_columns) == len(target.classes)
    if has_all_classes and target.task == "multiclass":
        return class_columns
    if has_all_classes and target.task == "binary":
        return class_columns[1:]
    if target.task == "multiclass":
        requirement = "a column named after each class"
    else:
        names = [
            name
            for key, name in candidates.items()
            if is_only_target or key == normalise_name(target.name)
        ]
        if len(names) == 1:
            return names
        requirement = "one column"
    raise StackingError(
        f"{source_name} has {format_values(candidates.values(), 8)}. Besides the ID it needs "
        f"{requirement} for {target.name!r}."
    )


def _parse_predictions(
    table: pl.DataFrame, target: Target, scorer: Scorer, source_name: str
) -> np.ndarray:
    """Return the validated predictions for `target`: a matrix if multiclass, else a vector."""
    names = _find_prediction_columns(table, target, len(scorer.targets) == 1, source_name)
    values = np.column_stack([get_numeric_column(table, name, source_name) for name in names])
    is_invalid = ~np.isfinite(values)
    requirement = "a number"
    # AUC depends only on ranks, so it accepts any scale.
    if target.classes and not scorer.metric.blend_on_ranks:
        is_invalid |= (values < 0) | (values > 1)
        requirement = "a probability"
    if is_invalid.any():
        row_index, column_index = np.argwhere(is_invalid)[0]
        location = format_cell_location(table, names[column_index], int(row_index), source_name)
        raise StackingError(f"{location}, which is not {requirement}. Correct the file.")
    return values if target.task == "multiclass" else values[:, 0]
