"""The choice between two readings of a column: decimal marks, the date order and the century."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.tables.dates import (
    DEFAULT_CENTURY_START,
    find_short_years,
    infer_century_start,
    parse_dates,
)
from stacking.tables.format_evidence import CellLocator, FormatEvidence
from stacking.tables.parsing import ParseCandidates, ParseOptions


def resolve_short_years(candidates: ParseCandidates, locate_cell: CellLocator) -> ParseCandidates:
    """Parse the dates again if their two-digit years do not belong to the default century."""
    text = candidates.text
    short_years = find_short_years(text)
    century_start = infer_century_start(set(short_years.drop_nulls().unique()), text.name)
    if century_start is None:
        row_index = (short_years < DEFAULT_CENTURY_START % 100).fill_null(False).arg_true()[0]
        year = short_years[row_index]
        raise StackingError(
            f"{locate_cell(text.name, row_index)}, which is "
            f"ambiguous: the year could be {1900 + year} or {2000 + year}. Write the column with "
            "four-digit years."
        )
    if century_start == DEFAULT_CENTURY_START:
        return candidates
    return parse_dates(text, century_start=century_start)


def resolve_formats(
    candidates_by_name: Mapping[str, ParseCandidates],
    training_options: ParseOptions,
    locate_cell: CellLocator,
) -> tuple[list[pl.Series], ParseOptions]:
    """Return the parsed columns, and the formats that `choose_formats` chose for them."""
    evidence_by_name = {
        name: FormatEvidence.from_candidates(name, candidates, locate_cell)
        for name, candidates in candidates_by_name.items()
    }
    options = choose_formats(evidence_by_name, training_options)
    parsed_columns = [
        candidates_by_name[name].select_values(uses_alternative).alias(name)
        for name, uses_alternative in options.column_formats
    ]
    return parsed_columns, options


def choose_formats(
    evidence_by_name: Mapping[str, FormatEvidence], training_options: ParseOptions
) -> ParseOptions:
    """Return each column's format. Raise if a cell does not fit it, or if it is ambiguous.

    A column whose cells fit both formats keeps its format from `training_options`, unless another
    column shows that this file is written differently. Otherwise it follows the other columns.
    """
    training_formats = dict(training_options.column_formats)
    file_formats = {}
    column_formats = []
    for is_temporal in (False, True):
        group = {
            name: evidence
            for name, evidence in evidence_by_name.items()
            if evidence.is_temporal == is_temporal
        }
        file_format = _find_common_preference(group.values())
        is_reformatted = file_format is not None and any(
            evidence.prefers_alternative == file_format
            and training_formats.get(name) == (not file_format)
            for name, evidence in group.items()
        )
        if file_format is None:
            file_format = training_options.get_file_format(is_temporal)
        file_formats[is_temporal] = file_format

        for name, evidence in group.items():
            _check_all_cells_parsed(evidence)
            uses_alternative = evidence.prefers_alternative
            if uses_alternative is None and not is_reformatted:
                uses_alternative = training_formats.get(name)
            if uses_alternative is None and evidence.ambiguous.count:
                had_integers = name in training_formats
                _check_format_unambiguous(evidence, file_format, had_integers)
                uses_alternative = bool(file_format)
            column_formats.append((name, uses_alternative))
    return ParseOptions(
        decimal_comma=file_formats[False],
        day_first=file_formats[True],
        column_formats=tuple(column_formats),
    )


def _find_common_preference(all_evidence: Iterable[FormatEvidence]) -> bool | None:
    """Return whether the columns agree on the alternative or the default format.

    The result is None if they disagree, or if none has a preference.
    """
    preferences = {evidence.prefers_alternative for evidence in all_evidence}
    preferences.discard(None)
    return preferences.pop() if len(preferences) == 1 else None


def _check_all_cells_parsed(evidence: FormatEvidence) -> None:
    unparsed = evidence.unparsed
    if not unparsed.count:
        return
    if evidence.is_temporal:
        expected_values = "dates"
    elif evidence.first_cells.default_values.dtype == pl.Boolean:
        expected_values = "true or false"
    else:
        expected_values = "numbers"
    raise StackingError(
        f"{unparsed.first_location}, but the column holds {expected_values} "
        f"({unparsed.count:,} such cell(s)). Correct or empty them, or fit without the column."
    )


def _check_format_unambiguous(
    evidence: FormatEvidence, file_format: bool | None, had_integers: bool
) -> None:
    """Raise `StackingError` unless `file_format` or convention settles the ambiguous cells."""
    cells = evidence.first_ambiguous_cells
    if evidence.is_temporal:
        is_ambiguous = file_format is None
        remedy = "Write the column as year-month-day"
    elif cells.text.str.contains(",").any():
        is_ambiguous = file_format is None
        remedy = "Write the column with a decimal point and no thousands separator"
    else:
        # The point in 1.234 is a decimal point, unless something suggests integers.
        if file_format is None and had_integers:
            is_ambiguous = True
        else:
            is_ambiguous = not file_format and _resembles_grouped_integers(evidence)
        remedy = "Remove the thousands separators, or write the decimals with four digits"
    if is_ambiguous:
        raise StackingError(
            f"{evidence.ambiguous.first_location}, which is ambiguous: it could be "
            f"{cells.default_values[0]} or {cells.alternative_values[0]}. {remedy}."
        )


def _resembles_grouped_integers(evidence: FormatEvidence) -> bool:
    """Return whether a column mixes integers such as 950 with numbers such as 1.200."""
    values = evidence.first_cells.default_values
    has_point = evidence.first_cells.text.str.contains(".", literal=True)
    integers = values.filter(~has_point & (values > 0))
    if integers.is_empty():
        return False
    decimals = evidence.first_ambiguous_cells
    # A program that writes 950 without decimals would not pad 1.2 with zeros.
    if decimals.text.str.contains(r"\.\d\d0").any():
        return True
    return bool(np.median(integers) > 10 * np.median(decimals.default_values.abs()))
