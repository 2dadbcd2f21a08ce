"""Detection of ID columns, from their names and values. No label is read."""

import re

import numpy as np
import polars as pl

from stacking.audit.name_semantics import NameKind, classify_name, is_named_like_time, split_words

_ID_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|unnamed)([\W_]|$))|[a-z](Id|ID)$|^ID[A-Za-z]|^column 1$"
)
# These mark an ID only as the last word: `invoice_no` is one, and `no_of_views` is not.
_ID_SUFFIX_WORDS = frozenset({"key", "no", "nr"})
# These mark an ID only without other words: `row_index` is one, and `price_index` is not.
_ROW_NUMBER_WORDS = frozenset({"idx", "index", "row"})
_NUMBER_WORDS = frozenset({"nbr", "num", "number", "ref", "reference"})
# Nouns for records that are numbered, as in `invoice_number`.
_RECORD_NOUNS = frozenset(
    """
    application booking claim document entry invoice order receipt record registration row sample
    sequence serial ticket transaction
    """.split()  # noqa: SIM905
)
_MEASUREMENT_WORDS = frozenset(
    """
    age altitude amount amt area balance bytes capacity cost count created depth distance duration
    elapsed elevation height income km length mileage minutes of population price quantity revenue
    salary sales score season seconds size speed sqft temperature total updated views volume weight
    """.split()  # noqa: SIM905
)
_YEAR_RANGE = (1700, 2100)
_MAX_DUPLICATE_FRACTION = 0.05
# With fewer values than this, only the column's name can show that it is an ID.
_MIN_VALUE_COUNT = 20
# A counter ascends or descends in this fraction of the rows. It may restart, as with each label.
_MIN_MONOTONE_FRACTION = 0.9
# For a normal distribution, this ratio of the gaps in the outer deciles to all gaps is about 3.
_MAX_TAIL_GAP_RATIO = 2


def is_named_like_id(name: str) -> bool:
    """Return whether `name` is a conventional name of an ID or index column."""
    if _ID_NAME_PATTERN.search(name) or classify_name(name) is NameKind.SUBJECT_ID:
        return True
    words = split_words(name)
    if not words:
        return False
    if words[-1] in _ID_SUFFIX_WORDS or _ROW_NUMBER_WORDS.issuperset(words):
        return True
    is_number = words[-1] in _NUMBER_WORDS | _ROW_NUMBER_WORDS
    return is_number and len(words) > 1 and words[-2] in _RECORD_NOUNS


def is_id_column(column: pl.Series) -> bool:
    """Return whether `column` holds nearly unique strings, or integers that are no measurements."""
    has_id_name = is_named_like_id(column.name)
    values = column.drop_nulls()
    value_count = len(values)
    duplicate_count = value_count - values.n_unique()
    if duplicate_count >= _MAX_DUPLICATE_FRACTION * value_count:
        return False
    if not has_id_name and value_count < _MIN_VALUE_COUNT:
        return False
    if values.dtype == pl.String:
        return True
    if not is_integer_valued(values):
        return False
    if has_id_name or classify_name(column.name) is NameKind.SUBJECT:
        return True
    if _is_measurement(values):
        return False

    numbers = values.to_numpy().astype(np.float64)
    gaps = np.diff(np.sort(numbers))
    is_evenly_spaced = bool((gaps == gaps[0]).all())
    # Random measurements have exponential gaps, whose mean is the median divided by log 2.
    mean_gap = max(float(np.median(gaps)) / np.log(2), 1)
    expected_duplicate_count = value_count / (2 * mean_gap)
    lacks_duplicates = bool(expected_duplicate_count > 10 + 5 * duplicate_count)
    return is_evenly_spaced or lacks_duplicates or _is_counter(numbers, gaps)


def is_key_feature(column: pl.Series, key_width: int) -> bool:
    """Return whether `column`, one of `key_width` columns that identify rows, is also a feature.

    A time, a measurement or a category is one. A number or string that only names a row is not.
    """
    if column.dtype.is_temporal():
        return True
    is_only_key = key_width == 1
    has_id_name = is_named_like_id(column.name)
    if has_id_name and is_only_key and classify_name(column.name) is not NameKind.CATEGORY_ID:
        return False
    is_unnamed_number = column.dtype.is_numeric() and not has_id_name
    if is_unnamed_number and (_is_measurement(column) or not is_integer_valued(column)):
        return True
    max_distinct_fraction = 0.5 if is_only_key else 1 - _MAX_DUPLICATE_FRACTION
    return column.n_unique() <= max_distinct_fraction * len(column)


def is_integer_valued(column: pl.Series) -> bool:
    """Return whether `column` is numeric and has no fractional value."""
    return column.dtype.is_integer() or (column.dtype.is_float() and (column % 1 == 0).all())


def _is_measurement(column: pl.Series) -> bool:
    """Return whether the numeric `column` is named like a time or a quantity, or holds years."""
    if is_named_like_time(column.name):
        return True
    if not _MEASUREMENT_WORDS.isdisjoint(split_words(column.name)):
        return True
    first_year, last_year = _YEAR_RANGE
    return column.is_between(first_year, last_year).all()


def _is_counter(numbers: np.ndarray, sorted_gaps: np.ndarray) -> bool:
    """Return whether `numbers` follow the row order, and are evenly spread like a counter's.

    A file may be sorted by a measurement too, but then the gaps widen towards the extremes.
    """
    steps = np.diff(numbers)
    if max(np.mean(steps > 0), np.mean(steps < 0)) < _MIN_MONOTONE_FRACTION:
        return False
    decile_size = max(len(sorted_gaps) // 10, 10)
    tail_gap = max(np.median(sorted_gaps[:decile_size]), np.median(sorted_gaps[-decile_size:]))
    return bool(tail_gap <= _MAX_TAIL_GAP_RATIO * np.median(sorted_gaps))
