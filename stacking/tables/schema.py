"""Column types: inferred from the training table, and applied to every later table."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import polars as pl

from stacking.core.errors import StackingError
from stacking.serialization.registry import storable
from stacking.tables.ambiguity import choose_formats, resolve_formats, resolve_short_years
from stacking.tables.batches import Batches, enumerate_batches, take_first_rows
from stacking.tables.column_names import LINE_COLUMN, match_column_names
from stacking.tables.dates import (
    DEFAULT_CENTURY_START,
    compute_century_start,
    parse_dates,
)
from stacking.tables.format_evidence import FormatEvidence
from stacking.tables.parsing import (
    ParseCandidates,
    ParseOptions,
    parse_booleans,
    parse_formatted_numbers,
    parse_numbers,
    replace_missing_markers,
)
from stacking.tables.sparse import is_sparse_column
from stacking.tables.type_inference import COMMON_PLACEHOLDERS, parse_as_inferred_type

ColumnType = Literal["number", "date", "flag", "text", "sparse"]


@storable
@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, with their types and the training file's formats.

    `century_starts` pairs each date column with the earliest year that two digits can stand for.
    """

    column_types: Mapping[str, ColumnType]
    parse_options: ParseOptions = ParseOptions()  # noqa: RUF009
    century_starts: tuple[tuple[str, int], ...] = ()

    @classmethod
    def from_table(cls, table: pl.DataFrame, parse_options: ParseOptions | None = None) -> Schema:
        """Build the schema of `table` from its data types, without parsing any text."""
        column_types = {column.name: _get_column_type(column) for column in table}
        century_starts = tuple(
            (column.name, compute_century_start(column))
            for column in table
            if column.dtype in (pl.Date, pl.Datetime)
        )
        return cls(column_types, parse_options or ParseOptions(), century_starts)

    def apply(self, table: pl.DataFrame, source_name: str = "The table") -> pl.DataFrame:
        """Give the schema's columns in `table` their names and types. Others are unchanged."""
        table = self._match_names(table, source_name)
        text_columns = []
        candidates_by_name = {}
        for name in self._list_mistyped_names(table):
            text = table[name].cast(pl.String)
            if self.column_types[name] == "text":
                text_columns.append(text)
            else:
                candidates_by_name[name] = self._parse_with_boolean_fallback(text)
        if not text_columns and not candidates_by_name:
            return table
        locate_cell = partial(format_cell_location, table, source_name=source_name)
        parsed_columns, _ = resolve_formats(candidates_by_name, self.parse_options, locate_cell)
        return table.with_columns(*text_columns, *parsed_columns)

    def resolve_batch_formats(self, batches: Batches, source_name: str) -> Schema:
        """Return a schema that parses each batch as `apply` would parse all of them together.

        It raises the error that `apply` would raise on all of them.
        """

        def collect_evidence(
            names: Sequence[str], parse_text: Callable[[pl.Series], ParseCandidates]
        ) -> dict[str, FormatEvidence]:
            totals: dict[str, FormatEvidence] = {}
            for row_offset, batch in enumerate_batches(batches if names else ()):
                table = self._match_names(batch, source_name)
                locate_cell = partial(
                    format_cell_location, table, source_name=source_name, row_offset=row_offset
                )
                for name in names:
                    candidates = parse_text(table[name].cast(pl.String))
                    evidence = FormatEvidence.from_candidates(name, candidates, locate_cell)
                    totals[name] = totals[name] + evidence if name in totals else evidence
            return totals

        first_row = self._match_names(take_first_rows(batches, 1), source_name)
        mistyped_names = self._list_mistyped_names(first_row)
        names = [name for name in mistyped_names if self.column_types[name] != "text"]
        evidence_by_name = collect_evidence(names, self._parse_column)
        failed_names = [
            name
            for name in names
            if self.column_types[name] == "number" and evidence_by_name[name].unparsed.count
        ]
        booleans = collect_evidence(
            failed_names, lambda text: parse_booleans(self._remove_markers(text))
        )
        evidence_by_name |= booleans
        # A batch that a cast can parse does not show which cells the other format could parse.
        evidence_by_name |= collect_evidence(
            [name for name in failed_names if booleans[name].unparsed.count],
            lambda text: parse_formatted_numbers(self._remove_markers(text)),
        )
        options = choose_formats(evidence_by_name, self.parse_options)
        options = replace(options, placeholders=self.parse_options.placeholders)
        return replace(self, parse_options=options)

    def _match_names(self, table: pl.DataFrame, source_name: str) -> pl.DataFrame:
        return match_column_names(table, self.column_types, source_name, "which the model uses")

    def _list_mistyped_names(self, table: pl.DataFrame) -> list[str]:
        types = self.column_types
        return [name for name in types if _get_column_type(table[name]) != types[name]]

    def _get_placeholders(self, name: str) -> tuple[str, ...]:
        return (*dict(self.parse_options.placeholders).get(name, ()), *COMMON_PLACEHOLDERS)

    def _remove_markers(self, text: pl.Series) -> pl.Series:
        return replace_missing_markers(text, self._get_placeholders(text.name))

    def _parse_column(self, text: pl.Series) -> ParseCandidates:
        column_type = self.column_types[text.name]
        if column_type == "flag":
            return parse_booleans(text)
        placeholders = self._get_placeholders(text.name)
        if column_type == "date":
            century_start = dict(self.century_starts).get(text.name, DEFAULT_CENTURY_START)
            return parse_dates(text, placeholders, century_start)
        return parse_numbers(text, placeholders)

    def _parse_with_boolean_fallback(self, text: pl.Series) -> ParseCandidates:
        candidates = self._parse_column(text)
        if self.column_types[text.name] != "number" or candidates.find_unparsed_rows().is_empty():
            return candidates
        # A column of 1 and 0 in the training file may hold true and false in another file.
        booleans = parse_booleans(candidates.text)
        if not booleans.find_unparsed_rows().is_empty():
            return candidates
        digits = booleans.default_values.cast(pl.Int64)
        return ParseCandidates(booleans.text, digits, digits)


def infer_types(
    table: pl.DataFrame, source_name: str = "The table", *, text_columns: Collection[str] = ()
) -> tuple[pl.DataFrame, ParseOptions]:
    """Parse the string columns that hold numbers or dates, except those in `text_columns`.

    Return the typed table and the formats that its columns determine.
    """
    candidates_by_name = {}
    placeholders_by_name = {}
    locate_cell = partial(format_cell_location, table, source_name=source_name)
    for column in table:
        if column.dtype != pl.String or column.name in text_columns:
            continue
        inferred = parse_as_inferred_type(column)
        if inferred is None:
            continue
        candidates, placeholders = inferred
        if placeholders:
            placeholders_by_name[column.name] = placeholders
        if candidates.is_temporal:
            candidates = resolve_short_years(candidates, locate_cell)
        candidates_by_name[column.name] = candidates
    parsed_columns, options = resolve_formats(candidates_by_name, ParseOptions(), locate_cell)
    options = replace(options, placeholders=tuple(placeholders_by_name.items()))
    return table.with_columns(parsed_columns), options


def format_cell_location(
    table: pl.DataFrame, column_name: str, row_index: int, source_name: str, row_offset: int = 0
) -> str:
    """Format a cell's source, line or row number, column and value for an error message.

    `row_offset` is the number of rows that precede `table` in its source.
    """
    if LINE_COLUMN in table.columns:
        position = f"line {table[LINE_COLUMN][row_index]}"
    else:
        position = f"row {row_offset + row_index + 1}"
    value = table[column_name][row_index]
    return f"{source_name}, {position}: column {column_name!r} has {value!r}"


def _get_column_type(column: pl.Series) -> ColumnType:
    if column.dtype.is_numeric() or column.dtype == pl.Time:
        return "number"
    if column.dtype.is_temporal():
        return "date"
    if column.dtype == pl.Boolean:
        return "flag"
    if is_sparse_column(column):
        return "sparse"
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise StackingError(
            f"Column {column.name!r} has the unsupported data type {column.dtype}. "
            "Drop it, or split it into columns of numbers or strings."
        )
    return "text"
