"""The decision whether a column of strings holds numbers, dates or categories."""

from collections.abc import Callable

import polars as pl

from stacking.tables.dates import parse_dates
from stacking.tables.parsing import ParseCandidates, parse_numbers

# Among numbers and dates these are never typing errors, so one occurrence suffices.
COMMON_PLACEHOLDERS = ("unknown", "missing", "not available", "undefined", "n.a.", "--", "–", "—")  # noqa: RUF001

_DATE_PATTERN = r"^\s*(?:[A-Za-z]{3,9},? +)?\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{2,4}|^\s*\d{8}T\d{6}"
# A diagnosis such as V56 or E888.9, or an invoice such as C536379.
_CODE_PATTERN = r"^[A-Za-z]{1,3}-?\d[\w.]*$"
_SAMPLE_SIZE = 2000
_MAX_PLACEHOLDER_COUNT = 6
_MAX_CATEGORICAL_DISTINCT_COUNT = 30
_MIN_QUANTITY_DISTINCT_COUNT = 20
_MIN_CODE_CELL_COUNT = 3
_MIN_VARIED_DISTINCT_COUNT = 10
_MIN_VARIED_FRACTION = 0.005

type _Parser = Callable[..., ParseCandidates]


def parse_as_inferred_type(column: pl.Series) -> tuple[ParseCandidates, tuple[str, ...]] | None:
    """Parse `column` as dates or numbers, or return None if it is text.

    Also return the words that were read as missing values. Cells that remain unparsed are errors.
    """
    stride = max(1, column.count() // _SAMPLE_SIZE)
    sample = column.drop_nulls().gather_every(stride)
    parsers: list[_Parser] = [parse_numbers]
    if sample.str.contains(_DATE_PATTERN).sum() > sample.str.contains(r"\d").sum() / 2:
        parsers = [parse_dates, parse_numbers]
    for parse_text in parsers:
        candidates = parse_text(sample)
        if not _may_have_type(candidates):
            continue
        if len(sample) < len(column):
            candidates = parse_text(column)
        placeholders = _find_placeholders(candidates)
        if placeholders:
            candidates = parse_text(column, placeholders)
        if _is_mostly_parsed(candidates):
            return candidates, placeholders
    return None


def _may_have_type(sample: ParseCandidates) -> bool:
    """Return whether the whole column is worth parsing, given a parsed `sample`."""
    unparsed_cells = _get_unparsed_cells(sample)
    if len(unparsed_cells) <= len(sample.text) / 2:
        return True
    has_few_words = unparsed_cells.str.to_lowercase().n_unique() <= _MAX_PLACEHOLDER_COUNT
    return has_few_words and _is_quantity(sample.select_values().drop_nulls())


def _find_placeholders(candidates: ParseCandidates) -> tuple[str, ...]:
    """Return the few repeated words that stand for missing values, in lowercase."""
    unparsed_cells = _get_unparsed_cells(candidates)
    if unparsed_cells.is_empty():
        return ()
    values = candidates.select_values().drop_nulls()
    # Beside a few numbers, such as 1, 2 and 3, a frequent word is one more category.
    if not (candidates.is_temporal or _is_quantity(values) or _is_rare(unparsed_cells, values)):
        return ()
    words = unparsed_cells.filter(~unparsed_cells.str.contains(r"\d")).str.to_lowercase()
    if words.n_unique() > _MAX_PLACEHOLDER_COUNT:
        return ()
    is_placeholder = words.is_duplicated() | words.is_in(COMMON_PLACEHOLDERS)
    return tuple(words.filter(is_placeholder).unique().sort())


def _is_mostly_parsed(candidates: ParseCandidates) -> bool:
    """Return whether any unparsed cells are data errors, and not categories such as "2+"."""
    unparsed_cells = _get_unparsed_cells(candidates)
    if unparsed_cells.is_empty():
        return candidates.text.count() > 0
    values = candidates.select_values().drop_nulls()
    if len(unparsed_cells) > len(values) / 10:
        return False
    if not candidates.is_temporal and _are_codes(unparsed_cells, len(values)):
        return False
    return _is_rare(unparsed_cells, values) or values.n_unique() > _MAX_CATEGORICAL_DISTINCT_COUNT


def _are_codes(unparsed_cells: pl.Series, number_count: int) -> bool:
    """Return whether the non-numbers are too regular, or too many and varied, to be errors."""
    if unparsed_cells.str.contains(_CODE_PATTERN).all():
        return len(unparsed_cells) >= _MIN_CODE_CELL_COUNT
    # A cell such as 1,5 among decimal points is a number in another format.
    labels = unparsed_cells.filter(unparsed_cells.str.contains(r"[^\d.,\s]"))
    is_frequent = len(labels) >= _MIN_VARIED_FRACTION * number_count
    return is_frequent and labels.n_unique() >= _MIN_VARIED_DISTINCT_COUNT


def _is_quantity(values: pl.Series) -> bool:
    """Return whether `values` are too varied to be categories."""
    distinct_count = values.n_unique()
    return distinct_count >= _MIN_QUANTITY_DISTINCT_COUNT or distinct_count > max(
        5, len(values) / 2
    )


def _is_rare(unparsed_cells: pl.Series, values: pl.Series) -> bool:
    return len(unparsed_cells) <= max(1, len(values) / 1000)


def _get_unparsed_cells(candidates: ParseCandidates) -> pl.Series:
    return candidates.text.gather(candidates.find_unparsed_rows())
