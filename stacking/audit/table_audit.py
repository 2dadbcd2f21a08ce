"""Checks of a table that may change the stack. None of them reads a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import polars as pl

from stacking.audit.drift import detect_drift
from stacking.audit.ids import is_id_column, is_named_like_id
from stacking.audit.validation_scheme import infer_validation_scheme
from stacking.core.errors import build_missing_column_error, format_values
from stacking.splitting.folds import Folds
from stacking.tables.column_names import LINE_COLUMN, has_column, match_column_names, normalise_name
from stacking.tables.parsing import ParseOptions
from stacking.tables.schema import Schema

_TEST_SOURCE_NAME = "The test file"
_TEST_COLUMN_PURPOSE = "which the training table has"


@dataclass(kw_only=True)
class AuditResult:
    """The columns to ignore, the detected ID column, the folds, and notes for the user."""

    ignore: list[str] = field(default_factory=list)
    id: str | None = None
    folds: Folds
    notes: list[str] = field(default_factory=list)

    def ignore_columns(self, names: Sequence[str], reason: str) -> None:
        """Add `names` to `ignore`, with a note that gives the `reason`."""
        added_names = [name for name in names if name not in self.ignore]
        if added_names:
            self.ignore += added_names
            self.notes.append(f"Left out {format_values(added_names, 8)}: {reason}.")

    def get_remaining_columns(self, names: Sequence[str]) -> list[str]:
        """Return the `names` that are neither ignored nor the ID."""
        excluded_names = {*self.ignore, self.id}
        return [name for name in names if name not in excluded_names]


def audit_table(
    table: pl.DataFrame,
    test: pl.DataFrame | None,
    features: Sequence[str],
    *,
    protected_columns: Sequence[str],
    folds: Folds,
    validation: str,
    detect_id: bool,
    parse_options: ParseOptions,
    unused_columns: Sequence[str],
    unstructured_columns: Sequence[str] = (),
) -> AuditResult:
    """Find the `features` to ignore, the ID column, the validation scheme and any drift.

    The columns in `protected_columns` are never ignored. The `unused_columns` are not features,
    but one of them may be the entity. An ID is chosen only if `detect_id` is true. The
    `unstructured_columns`, free text and sparse columns, are no IDs or entities and have no drift,
    but they distinguish rows that would otherwise be duplicates.
    """
    result = AuditResult(folds=folds)
    optional_features = [name for name in features if name not in protected_columns]
    distinct_counts = _count_distinct_values(table, optional_features)
    constant_columns = [name for name, count in distinct_counts.items() if count < 2]
    result.ignore_columns(constant_columns, "the same in every row")

    id_like_columns = [
        name
        for name, count in distinct_counts.items()
        if count > 0.9 * len(table)
        and name not in unstructured_columns
        and is_id_column(table[name])
    ]
    if detect_id:
        result.id = _select_id_column(table, test, id_like_columns)
    if result.id is not None:
        result.notes.append(f"{result.id!r} is taken as the ID, and is not a feature.")
    result.ignore_columns(
        result.get_remaining_columns(id_like_columns),
        "nearly every row has its own value, like an ID",
    )

    if test is not None:
        names = result.get_remaining_columns(optional_features)
        absent_columns = _find_absent_columns(table, test, names)
        result.ignore_columns(absent_columns, "not in the test file, so not known when predicting")
        names = result.get_remaining_columns(names)
        test = _apply_training_schema(table, test, names, parse_options)
        empty_columns = _find_empty_columns(table, test, names)
        result.ignore_columns(empty_columns, "empty in the test file, so not known when predicting")

    feature_table = table.select(result.get_remaining_columns(features))
    if not feature_table.width:
        return result
    candidates = table.select(*dict.fromkeys([*features, *unused_columns]))
    if test is not None:
        test = _select_test_columns(test, candidates, feature_table.columns, parse_options)
    scheme = infer_validation_scheme(
        folds,
        validation,
        features=feature_table,
        candidates=candidates.drop(unstructured_columns),
        test=test,
        protected_columns=protected_columns,
    )
    result.folds = scheme.folds
    result.notes.append(scheme.note)
    if test is not None:
        # An entity and a time differ in the test rows by design.
        expected_drift = [name for name in (scheme.folds.group, scheme.folds.time) if name]
        result.notes += detect_drift(
            feature_table.drop(*expected_drift, *unstructured_columns, strict=False), test
        )
    return result


def _select_test_columns(
    test: pl.DataFrame,
    candidates: pl.DataFrame,
    feature_names: Sequence[str],
    parse_options: ParseOptions,
) -> pl.DataFrame:
    """Return the `candidates` that `test` has, under their names, with features and dates typed."""
    names = [name for name in candidates.columns if has_column(test, name)]
    test = match_column_names(test, names, _TEST_SOURCE_NAME, _TEST_COLUMN_PURPOSE).select(names)
    typed_names = [
        name for name in names if name in feature_names or candidates[name].dtype.is_temporal()
    ]
    return _apply_training_schema(candidates, test, typed_names, parse_options)


def _count_distinct_values(table: pl.DataFrame, names: Sequence[str]) -> dict[str, int]:
    counts = table.select(pl.col(name).n_unique() for name in names)
    return {column.name: column.item() for column in counts}


def _select_id_column(
    table: pl.DataFrame, test: pl.DataFrame | None, id_like_columns: Sequence[str]
) -> str | None:
    """Return the first ID-like column that has an ID's name or is the table's first column.

    If there is none, return a column with an ID's name and unique values that only `test` has.
    """
    for name in id_like_columns:
        if is_named_like_id(name) or name == table.columns[0]:
            return name
    if test is None:
        return None
    for column in test:
        is_candidate = is_named_like_id(column.name) and not has_column(table, column.name)
        if is_candidate and column.n_unique() == len(column):
            return column.name
    return None


def _find_absent_columns(
    table: pl.DataFrame, test: pl.DataFrame, names: Sequence[str]
) -> list[str]:
    """Return the `names` that `test` lacks. Raise `StackingError` if one looks misspelt there."""
    test_names = set(map(normalise_name, test.columns))
    training_names = set(map(normalise_name, table.columns))
    test_only_columns = [
        name
        for name in test.columns
        if normalise_name(name) not in training_names and name != LINE_COLUMN
    ]
    lowercase_names = [name.lower() for name in test_only_columns]
    absent_columns = [name for name in names if normalise_name(name) not in test_names]
    for name in absent_columns:
        if get_close_matches(name.lower(), lowercase_names, cutoff=0.75):
            raise build_missing_column_error(
                name, test_only_columns, _TEST_SOURCE_NAME, _TEST_COLUMN_PURPOSE
            )
    return absent_columns


def _apply_training_schema(
    table: pl.DataFrame, test: pl.DataFrame, names: Sequence[str], parse_options: ParseOptions
) -> pl.DataFrame:
    """Return `test` with the column `names` spelt and typed as in `table`."""
    test = match_column_names(test, names, _TEST_SOURCE_NAME, _TEST_COLUMN_PURPOSE)
    return Schema.from_table(table.select(names), parse_options).apply(test, _TEST_SOURCE_NAME)


def _find_empty_columns(table: pl.DataFrame, test: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Return the `names` that are entirely missing in `test`, unless that is likely at random."""
    empty_columns = []
    for name in names:
        if test[name].count():
            continue
        missing_fraction = table[name].null_count() / len(table)
        if missing_fraction ** len(test) < 0.01:
            empty_columns.append(name)
    return empty_columns
