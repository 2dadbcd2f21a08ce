"""What a column's cells show about its format, in a form that adds up over batches of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from stacking.tables.parsing import ParseCandidates

# Formats a cell's location and value for an error, from its column name and row index.
type CellLocator = Callable[[str, int], str]

_SAMPLE_SIZE = 10_000


@dataclass(frozen=True)
class CellCount:
    """A number of cells, and the location of the first."""

    count: int = 0
    first_location: str = ""

    @classmethod
    def from_mask(cls, mask: pl.Series, name: str, locate_cell: CellLocator) -> CellCount:
        count = int(mask.sum())
        return cls(count, locate_cell(name, mask.arg_max() or 0)) if count else cls()

    def __add__(self, later: CellCount) -> CellCount:
        return CellCount(self.count + later.count, self.first_location or later.first_location)


@dataclass(frozen=True, kw_only=True)
class FormatEvidence:
    """The cells that each format of `ParseCandidates` cannot parse, and those that both can.

    The ambiguous cells are counted only where both formats parse every cell.
    """

    default_failures: CellCount
    alternative_failures: CellCount
    ambiguous: CellCount
    first_cells: ParseCandidates
    first_ambiguous_cells: ParseCandidates

    @classmethod
    def from_candidates(
        cls, name: str, candidates: ParseCandidates, locate_cell: CellLocator
    ) -> FormatEvidence:
        def count_failures(values: pl.Series) -> CellCount:
            if values.null_count() == candidates.text.null_count():
                return CellCount()
            is_failure = candidates.text.is_not_null() & values.is_null()
            return CellCount.from_mask(is_failure, name, locate_cell)

        default_failures = count_failures(candidates.default_values)
        alternative_failures = count_failures(candidates.alternative_values)
        ambiguous_rows = pl.Series(dtype=pl.UInt32)
        has_two_readings = candidates.default_values is not candidates.alternative_values
        if has_two_readings and not (default_failures.count or alternative_failures.count):
            ambiguous_rows = candidates.find_ambiguous_rows()
        ambiguous = CellCount()
        if len(ambiguous_rows):
            ambiguous = CellCount(len(ambiguous_rows), locate_cell(name, ambiguous_rows[0]))
        return cls(
            default_failures=default_failures,
            alternative_failures=alternative_failures,
            ambiguous=ambiguous,
            first_cells=_take_cells(candidates, slice(_SAMPLE_SIZE)),
            first_ambiguous_cells=_take_cells(candidates, ambiguous_rows.head(_SAMPLE_SIZE)),
        )

    @property
    def is_temporal(self) -> bool:
        return self.first_cells.is_temporal

    @property
    def prefers_alternative(self) -> bool | None:
        """Whether the alternative format parses more cells than the default, or None for a tie."""
        difference = self.default_failures.count - self.alternative_failures.count
        return None if difference == 0 else difference > 0

    @property
    def unparsed(self) -> CellCount:
        """The cells that the better format cannot parse."""
        return self.alternative_failures if self.prefers_alternative else self.default_failures

    def __add__(self, later: FormatEvidence) -> FormatEvidence:
        return FormatEvidence(
            default_failures=self.default_failures + later.default_failures,
            alternative_failures=self.alternative_failures + later.alternative_failures,
            ambiguous=self.ambiguous + later.ambiguous,
            first_cells=_extend_sample(self.first_cells, later.first_cells),
            first_ambiguous_cells=_extend_sample(
                self.first_ambiguous_cells, later.first_ambiguous_cells
            ),
        )


def _take_cells(cells: ParseCandidates, rows: slice | pl.Series) -> ParseCandidates:
    return ParseCandidates(
        cells.text[rows], cells.default_values[rows], cells.alternative_values[rows]
    )


def _extend_sample(sample: ParseCandidates, later: ParseCandidates) -> ParseCandidates:
    if len(sample.text) == _SAMPLE_SIZE or later.text.is_empty():
        return sample

    def concatenate(first: pl.Series, second: pl.Series) -> pl.Series:
        # One batch may have integers, and another floats.
        frames = [first.to_frame("cell"), second.to_frame("cell")]
        return pl.concat(frames, how="vertical_relaxed").to_series().head(_SAMPLE_SIZE)

    return ParseCandidates(
        concatenate(sample.text, later.text),
        concatenate(sample.default_values, later.default_values),
        concatenate(sample.alternative_values, later.alternative_values),
    )
