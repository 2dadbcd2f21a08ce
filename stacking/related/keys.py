"""Matching the key values of two tables, whose data types may differ."""

from collections.abc import Sequence

import polars as pl

from stacking.audit.ids import is_integer_valued
from stacking.core.errors import StackingError
from stacking.tables.categories import normalise_categories

KEY_COLUMN = "\0key"


def is_integer_key(column: pl.Series) -> bool:
    """Return whether `column` holds integers, to which the other table's text is converted."""
    return column.count() > 0 and is_integer_valued(column)


def assign_key_codes(
    row_keys: Sequence[pl.Series],
    table_keys: Sequence[pl.Series],
    source_name: str,
    integer_names: Sequence[str] = (),
) -> tuple[pl.Series, pl.Series]:
    """Number the distinct `row_keys`, and return the code of each row of both tables.

    The code is null for a missing key, and for one that is not in `row_keys`. The `row_keys` in
    `integer_names` are compared as integers, even if both tables hold text.
    """
    row_columns = {}
    table_columns = {}
    for row_key, table_key in zip(row_keys, table_keys, strict=True):
        name = row_key.name
        is_integer = name in integer_names or is_integer_key(row_key) or is_integer_key(table_key)
        row_columns[name] = _normalise_key(row_key, is_integer)
        table_columns[name] = _normalise_key(table_key, is_integer)
        is_comparable = row_columns[name].dtype == table_columns[name].dtype and bool(
            row_columns[name].count()
        ) == bool(table_columns[name].count())
        if not is_comparable and row_key.count() and table_key.count():
            raise build_type_error("key", row_key, table_key, source_name)
    names = list(row_columns)
    rows = pl.LazyFrame(row_columns)
    codes = rows.drop_nulls().unique(maintain_order=True).with_row_index(KEY_COLUMN)
    row_codes, table_codes = (
        frame.join(codes, on=names, how="left", maintain_order="left").select(KEY_COLUMN).collect()
        for frame in (rows, pl.LazyFrame(table_columns))
    )
    return row_codes.to_series(), table_codes.to_series()


def build_type_error(
    role: str, row_column: pl.Series, table_column: pl.Series, source_name: str
) -> StackingError:
    """Return the error for a key or a time whose values cannot be compared across the tables."""
    return StackingError(
        f"{source_name} has another type in its {role} {table_column.name!r} "
        f"({_describe_values(table_column)}) than the main table has in {row_column.name!r} "
        f"({_describe_values(row_column)}). Convert one of them, or pass another --related-{role}."
    )


def _describe_values(column: pl.Series) -> str:
    examples = column.drop_nulls().head(1).cast(pl.String)
    return f"{column.dtype}, such as {examples.item()!r}" if len(examples) else "empty"


def _normalise_key(column: pl.Series, is_integer: bool) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us"))
    if not is_integer:
        return normalise_categories(column)
    if not is_integer_key(column):
        column = normalise_categories(column)
    return column.cast(pl.Int128, strict=False)
