"""Detection of a row of totals, which spreadsheets put below or above the data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.tables.batches import Batches, take_first_rows, take_last_rows
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.parsing import parse_formatted_numbers, parse_numbers, replace_missing_markers

_LABEL_PATTERN = (
    r"(?i)\b(?:(?:sub)?tota(?:ls?|al|le|ux)|sum(?:me|ma|a)?|som(?:me|a)?|(?:ins)?gesamt\w*|overall)"
    r"\b|итого|合計|合计"
)
# Footnotes may follow the totals.
_TRAILING_ROW_COUNT = 5
_MAX_CHECKED_COLUMN_COUNT = 30
_PREFIX_ROW_COUNT = 1000
# Totals of rounded values are inexact.
_LABELLED_TOLERANCE = 2e-3
_UNLABELLED_TOLERANCE = 1e-6
_MIN_UNLABELLED_TERM_COUNT = 8


def check_no_total_row(batches: Batches, file_name: str) -> None:
    """Raise `StackingError` if a row at either end of a table holds the sums of the other rows."""
    head = take_first_rows(batches, _PREFIX_ROW_COUNT + 2)
    if len(head) < 3:
        return
    trailing_rows = take_last_rows(batches, min(_TRAILING_ROW_COUNT, len(head) - 1))
    for index, row in enumerate(pl.concat([trailing_rows.reverse(), head[:1]]).iter_slices(1)):
        values = row.drop(LINE_COLUMN).row(0, named=True)
        cells = {name: str(value) for name, value in values.items() if value is not None}
        is_label = pl.Series(cells.values(), dtype=pl.String).str.contains(_LABEL_PATTERN)
        summed_names = []
        if is_label.any():
            summed_names = _find_labelled_sums(batches, row, cells, is_label.arg_true()[0])
        elif index == 0:
            summed_names = _find_unlabelled_sums(batches, row, cells, head)
        if summed_names:
            raise StackingError(
                f"{file_name}, line {row[LINE_COLUMN][0]}: this row holds the total of "
                f"{format_values(summed_names)} over the other rows. Delete the row."
            )


def _find_labelled_sums(
    batches: Batches, row: pl.DataFrame, cells: dict[str, str], label_index: int
) -> list[str]:
    """Return the columns in which `row` sums all rows that have no label such as "Total"."""
    labels = pl.col(list(cells)[label_index])
    is_data_row = ~labels.str.contains(_LABEL_PATTERN).fill_null(False)
    return _find_summed_names(
        row.select(_select_numeric_names(cells)),
        (batch.filter(is_data_row) for batch in batches),
        tolerance=_LABELLED_TOLERANCE,
        min_term_count=2,
    )


def _find_unlabelled_sums(
    batches: Batches, last_row: pl.DataFrame, cells: dict[str, str], head: pl.DataFrame
) -> list[str]:
    """Return the columns in which `last_row` is the sum, if they are too many for chance."""
    numeric_names = _select_numeric_names(cells)
    names = numeric_names
    if len(head) > _PREFIX_ROW_COUNT + 1:
        prefix = head[:_PREFIX_ROW_COUNT]
        names = [name for name in names if not _is_ordinary_value(last_row[name], prefix[name])]
    if len(names) < len(numeric_names) / 2:
        return []
    is_earlier = pl.col(LINE_COLUMN) < last_row[LINE_COLUMN][0]
    summed_names = _find_summed_names(
        last_row.select(names),
        (batch.filter(is_earlier) for batch in batches),
        tolerance=_UNLABELLED_TOLERANCE,
        min_term_count=_MIN_UNLABELLED_TERM_COUNT,
    )
    return summed_names if len(summed_names) >= len(numeric_names) / 2 else []


def _select_numeric_names(cells: dict[str, str]) -> list[str]:
    numbers = parse_numbers(pl.Series(cells.values(), dtype=pl.String))
    is_number = numbers.default_values.is_not_null() | numbers.alternative_values.is_not_null()
    names = (name for name, is_numeric in zip(cells, is_number, strict=True) if is_numeric)
    return list(islice(names, _MAX_CHECKED_COLUMN_COUNT))


def _is_ordinary_value(cell: pl.Series, sample: pl.Series) -> bool:
    """Return whether `cell` is too small to be a total, which saves parsing a long column."""
    values = parse_numbers(pl.concat([cell, sample]).cast(pl.String)).select_values()
    magnitudes = values.fill_null(0).abs().to_numpy()
    return magnitudes[0] <= 2 * magnitudes[1:].max()


@dataclass
class _RunningSum:
    """The sum of a column's cells in one number format, and how many of them it could use."""

    value: float = 0.0
    term_count: int = 0  # of the non-zero terms
    null_count: int = 0

    def add_terms(self, terms: pl.Series) -> None:
        self.value += float(terms.cast(pl.Float64).sum())
        self.term_count += int((terms != 0).sum())
        self.null_count += terms.null_count()


def _find_summed_names(
    totals: pl.DataFrame, batches: Iterable[pl.DataFrame], tolerance: float, min_term_count: int
) -> list[str]:
    """Return the columns whose cell in `totals` is the sum of `batches`, in the better format."""
    if not totals.width:
        return []
    sums_by_name = {name: (_RunningSum(), _RunningSum()) for name in totals.columns}
    for batch in batches:
        for name, (default_sum, alternative_sum) in sums_by_name.items():
            # The total is parsed with the terms, since it may be the only cell with a separator.
            numbers = parse_numbers(pl.concat([totals[name], batch[name]]).cast(pl.String))
            default_sum.add_terms(numbers.default_values[1:])
            alternative_sum.add_terms(numbers.alternative_values[1:])

    summed_names = []
    for name, sums in sums_by_name.items():
        numbers = parse_formatted_numbers(replace_missing_markers(totals[name].cast(pl.String)))
        readings = (numbers.default_values[0], numbers.alternative_values[0])
        min_null_count = min(running_sum.null_count for running_sum in sums)
        for total, running_sum in zip(readings, sums, strict=True):
            if not total or not math.isfinite(total) or running_sum.null_count > min_null_count:
                continue
            is_sum = math.isclose(total, running_sum.value, rel_tol=tolerance)
            if is_sum and running_sum.term_count >= min_term_count:
                summed_names.append(name)
                break
    return summed_names
