"""Matching a sample submission's columns to predictions, and its rows to the test rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.runs.id_matching import match_ids
from stacking.runs.sample_keys import (
    are_row_numbers,
    find_joined_id,
    find_unnamed_id_column,
    is_fractional,
)
from stacking.runs.submission_check import check_submission, holds_zeros_and_ones
from stacking.scoring.metrics import Metric
from stacking.scoring.targets import Target
from stacking.stacks.submission import (
    ColumnSource,
    SubmissionFormat,
    get_indicator_column_name,
    get_label_column_name,
)
from stacking.tables.categories import encode_categories
from stacking.tables.column_names import LINE_COLUMN, normalise_name
from stacking.tables.row_ids import pack_ids, unpack_ids

_SOURCE_NAMES = ("The sample", "the test file")


@dataclass(frozen=True, kw_only=True)
class SampleSubmission:
    """A sample submission, matched to the test rows."""

    table: pl.DataFrame
    submission_format: SubmissionFormat
    id_columns: Sequence[str]
    test_row_indices: np.ndarray  # for each row of `table`

    def align_submission(self, submission: pl.DataFrame) -> pl.DataFrame:
        """Reorder `submission` from the test file's row order to the sample's, and validate it."""
        aligned = submission[self.test_row_indices].with_columns(self.table.select(self.id_columns))
        aligned = aligned.select(self.table.columns)
        label_columns = [column.name for column in aligned if not column.dtype.is_float()]
        check_submission(
            aligned,
            self.table,
            "The submission",
            id_columns=self.id_columns,
            label_columns=label_columns,
            allows_probabilities=True,
        )
        return aligned


def match_sample(
    sample: pl.DataFrame,
    targets: Sequence[Target],
    output_columns: Sequence[str],
    test_ids: pl.Series | None,
    test_row_count: int,
    metric: Metric | None,
) -> SampleSubmission:
    """Match the columns of `sample` to `output_columns` or classes, and its rows to `test_ids`.

    Without `test_ids`, rows are matched by position. `metric` is None if the user named none.
    """
    sample = sample.drop(LINE_COLUMN, strict=False)
    source_columns = _index_source_columns(targets, output_columns)
    test_keys = pl.DataFrame() if test_ids is None else unpack_ids(test_ids)
    id_sources, test_row_indices = _match_rows(sample, test_keys, source_columns)
    if test_row_indices is None:
        if len(sample) != test_row_count:
            raise StackingError(
                f"The sample has {len(sample):,} rows, but the test file has {test_row_count:,}. "
                "Pass a --sample and a --test with the same rows."
            )
        test_row_indices = np.arange(test_row_count)

    value_columns = [name for name in sample.columns if name not in id_sources]
    value_sources = _match_value_columns(value_columns, targets, source_columns, output_columns)
    sources = id_sources | {
        name: _resolve_label_source(source, sample[name], targets, metric)
        for name, source in value_sources.items()
    }
    return SampleSubmission(
        table=sample,
        submission_format={name: sources[name] for name in sample.columns},
        id_columns=list(id_sources),
        test_row_indices=test_row_indices,
    )


def _index_source_columns(
    targets: Sequence[Target], output_columns: Sequence[str]
) -> dict[str, str]:
    """Map each normalised name that a sample may use to the prediction column that it means."""
    targets = [target for target in targets if not target.current]
    source_columns = {}
    if targets:
        # A class without a prefix belongs to the first target.
        for label, name in zip(targets[0].classes, targets[0].class_columns, strict=True):
            source_columns[normalise_name(label)] = name
    class_columns = [name for target in targets for name in target.class_columns]
    for name in [*class_columns, *output_columns]:
        source_columns[normalise_name(name)] = name
    return source_columns


def _match_rows(
    sample: pl.DataFrame, test_keys: pl.DataFrame, source_columns: dict[str, str]
) -> tuple[dict[str, ColumnSource], np.ndarray | None]:
    """Return the source of each ID column of `sample`, and each row's index in the test file.

    The indices are None if rows are matched by position.
    """
    key_names = {normalise_name(name): name for name in test_keys.columns}
    named_sources = {
        name: key_names[normalise_name(name)]
        for name in sample.columns
        if normalise_name(name) in key_names
    }
    if named_sources:
        sample_ids = pack_ids(sample.select(*named_sources))
        test_ids = pack_ids(test_keys.select(*named_sources.values()))
        return dict(named_sources), match_ids(sample_ids, test_ids, *_SOURCE_NAMES)

    id_name = find_unnamed_id_column(sample, source_columns)
    if id_name is None:
        return {}, None
    sample_ids = sample[id_name]
    if test_keys.width == 1:
        test_ids = test_keys.to_series()
        return {id_name: test_ids.name}, match_ids(sample_ids, test_ids, *_SOURCE_NAMES)
    joined_id = find_joined_id(sample_ids, test_keys)
    if joined_id:
        test_ids = joined_id.build_column(test_keys)
        source = (joined_id.columns, joined_id.separator)
        return {id_name: source}, match_ids(sample_ids, test_ids, *_SOURCE_NAMES)
    if are_row_numbers(sample_ids):
        return {id_name: int(sample_ids.cast(pl.Int64)[0])}, None
    raise StackingError(
        f"The sample's column {id_name!r} ({format_values(sample_ids, 2)}) matches no column of "
        "the test file, and no columns joined by a separator. Check that both files have the same "
        f"rows, add {id_name!r} to the test file, or remove --sample."
    )


def _match_value_columns(
    value_columns: Sequence[str],
    targets: Sequence[Target],
    source_columns: dict[str, str],
    output_columns: Sequence[str],
) -> dict[str, str]:
    """Map each of a sample's `value_columns` to its prediction column."""
    if not value_columns:
        raise StackingError(
            f"The sample submission has only IDs. Add {format_values(output_columns)} to it, or "
            "remove --sample."
        )
    sources = {
        name: source_columns[normalise_name(name)]
        for name in value_columns
        if normalise_name(name) in source_columns
    }
    unmatched = [name for name in value_columns if name not in sources]
    if not unmatched:
        return sources
    if len(value_columns) == len(output_columns) == 1:
        return {value_columns[0]: output_columns[0]}
    if targets and not targets[0].current:
        sources |= _match_class_columns(unmatched, targets[0])
    if len(sources) < len(value_columns):
        valid_names = dict.fromkeys(source_columns.values())
        raise StackingError(
            f"The sample submission has {format_values(unmatched)}, which matches no target or "
            f"class. Rename its columns to {format_values(valid_names, 8)}, or remove --sample."
        )
    return sources


def _match_class_columns(names: Sequence[str], target: Target) -> dict[str, str]:
    """Map `names` to class columns, if each is a class with the same prefix and suffix.

    An example is Class_0 and Class_1 for the classes 0 and 1. Without a match the result is empty.
    """
    class_keys = [_to_name_key(label) for label in target.classes]
    class_columns = dict(zip(class_keys, target.class_columns, strict=True))
    if not len(names) == len(class_columns) == len(target.classes):
        return {}
    name_keys = [_to_name_key(name) for name in names]
    for class_key in class_keys:
        for match in re.finditer(re.escape(class_key), name_keys[0]):
            prefix = name_keys[0][: match.start()]
            suffix = name_keys[0][match.end() :]
            columns = {prefix + key + suffix: column for key, column in class_columns.items()}
            if columns.keys() == set(name_keys):
                return {name: columns[key] for name, key in zip(names, name_keys, strict=True)}
    return {}


def _to_name_key(name: str) -> str:
    return re.sub(r"[\s.-]", "_", normalise_name(name))


def _resolve_label_source(
    source: str, placeholders: pl.Series, targets: Sequence[Target], metric: Metric | None
) -> str:
    """Return a column of labels instead of a binary target's, if `placeholders` are labels."""
    target = next((target for target in targets if target.name == source), None)
    if target is None or target.task != "binary":
        return source
    text = placeholders.unique().cast(pl.String)
    if is_fractional(text).any():
        return source
    class_codes = encode_categories(text, target.classes)
    has_only_classes = bool((class_codes >= 0).all())
    has_numbers = text.cast(pl.Float64, strict=False).count() > 0
    if has_only_classes and not has_numbers:
        return get_label_column_name(target)
    if metric is not None and metric.reads != "label":
        return source
    is_numeric = all(re.fullmatch(r"[+-]?[\d.]+", label) for label in target.classes)
    if is_numeric and has_only_classes and np.ptp(class_codes) > 0:
        return get_label_column_name(target)
    return get_indicator_column_name(target) if holds_zeros_and_ones(text) else source
