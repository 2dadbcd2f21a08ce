"""The column by whose periods a report shows a model's performance."""

import polars as pl

from stacking.core.errors import StackingError
from stacking.stacks.config import StackConfig
from stacking.tables.schema import infer_types

_SAMPLE_ROW_COUNT = 100


def find_time_column(stack: StackConfig, table: pl.DataFrame) -> pl.Series | None:
    """Return the time column of the folds, or else the first column of dates that is no outcome."""
    if name := stack.folds.time:
        return table.get_column(name, default=None)
    for name, dtype in table.schema.items():
        if name in stack.outcomes:
            continue
        if dtype in (pl.Date, pl.Datetime):
            return table[name]
        # Ignored columns are not parsed, and a tariff ignores dates by default.
        is_unparsed = dtype == pl.String and name in stack.ignore
        if is_unparsed and (dates := _parse_dates(table[name])) is not None:
            return dates
    return None


def _parse_dates(text: pl.Series) -> pl.Series | None:
    """Return `text` as dates, or None if it holds other values or dates of an ambiguous format."""
    if not text.drop_nulls().head(_SAMPLE_ROW_COUNT).str.contains(r"^\s*\d+[-/.]\w+[-/.]\d").any():
        return None
    try:
        column = infer_types(text.to_frame())[0].to_series()
    except StackingError:
        return None
    return column if column.dtype in (pl.Date, pl.Datetime) else None
