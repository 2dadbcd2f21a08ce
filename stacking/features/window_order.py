"""The row order of windows such as those of `History`."""

import polars as pl

from stacking.core.errors import StackingError
from stacking.tables.row_dependence import find_window_order_columns

# Digit sequences up to this length are compared as numbers.
_DIGIT_COUNT = 24


def evaluate_feature_expression(table: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    """Return `table` with `expression`, whose windows sort text with its numbers in numeric order.

    An ID is read as text so that it is written back unchanged, but 2 must precede 12.
    """
    sort_keys = []
    for name in find_window_order_columns(expression):
        if table[name].has_nulls():
            raise StackingError(
                f"Column {name!r} orders the rows of a History or window feature, but is empty in "
                f"{table[name].null_count():,} row(s). Fill it in, or remove those rows."
            )
        if table[name].dtype == pl.String:
            padded = pl.col(name).str.replace_all(r"\d+", "0" * _DIGIT_COUNT + "${0}")
            sort_keys.append(padded.str.replace_all(rf"0*(\d{{{_DIGIT_COUNT}}})", "${1}"))
    if not sort_keys:
        return table.with_columns(expression)
    return table.with_columns(table.with_columns(sort_keys).select(expression))
