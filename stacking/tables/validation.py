"""Checks of columns and expressions: numeric, non-negative and row-wise."""

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.tables.batches import Batches, enumerate_batches
from stacking.tables.format_evidence import CellCount
from stacking.tables.row_dependence import depends_on_other_rows
from stacking.tables.schema import Schema, format_cell_location

_RESULT_COLUMN = "\0result"


def to_expression(column: str | pl.Expr) -> pl.Expr:
    """Return `column` as an expression. A string is a column name."""
    return pl.col(column) if isinstance(column, str) else column


def evaluate_row_wise(table: pl.DataFrame, column: str | pl.Expr, source_name: str) -> pl.Series:
    """Evaluate `column` on `table`, and reject an expression that reads other rows.

    Those rows may be in other folds. `source_name` is the subject of the error message.
    """
    expression = to_expression(column)
    values = table.with_columns(expression.alias(_RESULT_COLUMN))[_RESULT_COLUMN]
    if len(table) > 1 and depends_on_other_rows(table, expression):
        raise StackingError(
            f"{source_name} depends on other rows, so it would leak across folds. Use an "
            "expression that reads one row at a time; Rescale and Balanced fit totals inside the "
            "folds."
        )
    return values.alias(expression.meta.output_name())


def get_non_negative_column(
    table: pl.DataFrame, name: str, role: str, source_name: str = "The table"
) -> np.ndarray:
    """Return column `name` as floats, and reject negative, infinite and missing values.

    `role` describes the column in the error message, as in "a weight".
    """
    check_non_negative_batches([table], name, role, source_name)
    return get_numeric_column(table, name, source_name)


def check_non_negative_batches(batches: Batches, name: str, role: str, source_name: str) -> None:
    """Raise the error of `get_non_negative_column` for the rows of all `batches`."""
    invalid = CellCount()
    for row_offset, batch in enumerate_batches(batches):
        values = get_numeric_column(batch, name, source_name)
        rows = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
        if len(rows):
            location = format_cell_location(batch, name, int(rows[0]), source_name, row_offset)
            invalid += CellCount(len(rows), location)
    if invalid.count:
        raise StackingError(
            f"{invalid.first_location}, but {role} must be a number of 0 or more "
            f"({invalid.count:,} such row(s)). Correct or remove them."
        )


def get_numeric_column(
    table: pl.DataFrame, name: str, source_name: str = "The table"
) -> np.ndarray:
    """Return column `name` as floats, with text parsed and NaN for a missing value."""
    if table[name].dtype not in (pl.Boolean, pl.Float64):
        table = Schema({name: "number"}).apply(table, source_name)
    return table[name].cast(pl.Float64).to_numpy()
