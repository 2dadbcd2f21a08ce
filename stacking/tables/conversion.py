"""Conversion between the caller's pandas or polars tables and the library's polars tables."""

import re
import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import polars as pl
import polars.selectors as cs

from stacking.core.errors import StackingError, format_values
from stacking.tables.records import Records, convert_records, is_records, to_records

if TYPE_CHECKING:
    import pandas as pd

type Table = pl.DataFrame | pd.DataFrame

_PLAIN_DTYPES = (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Boolean, pl.String)


def is_pandas_frame(value: object) -> TypeGuard[pd.DataFrame]:
    """Return whether `value` is a pandas DataFrame, without importing pandas."""
    frame_type = getattr(sys.modules.get("pandas"), "DataFrame", None)
    return frame_type is not None and isinstance(value, frame_type)


def to_polars(table: Table) -> pl.DataFrame:
    """Convert to polars: categories as strings, NaN as null, times in UTC, durations in seconds."""
    if is_pandas_frame(table):
        table = _convert_from_pandas(table)
    if not isinstance(table, pl.DataFrame):
        raise StackingError(f"Expected a pandas or polars DataFrame, not {type(table).__name__}.")
    check_column_names(table.columns)
    if len(table) == 1 and _is_normalised_row(table):
        return table.clone()
    return table.with_columns(
        cs.by_dtype(pl.Categorical, pl.Null).cast(pl.String),
        cs.enum().cast(pl.String),
        cs.decimal().cast(pl.Float64),
        cs.float().fill_nan(None),
        cs.duration().dt.total_microseconds() / 1e6,
        cs.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.replace_time_zone(None),
    )


def convert_new_rows(rows: Table | Records, decimal_comma: bool = False) -> pl.DataFrame:
    """Convert the rows to predict, which may also be records, as `to_polars` does."""
    if is_records(rows):
        return to_polars(convert_records(rows, decimal_comma))
    if not (isinstance(rows, pl.DataFrame) or is_pandas_frame(rows)):
        raise StackingError(
            "Expected a pandas or polars DataFrame, a dict, or a list that has only dicts, not "
            f"{type(rows).__name__}."
        )
    return to_polars(rows)


def _is_normalised_row(table: pl.DataFrame) -> bool:
    """Return whether `to_polars` can skip its query, which takes longer than predicting a row."""
    has_plain_types = all(type(dtype) in _PLAIN_DTYPES for dtype in table.dtypes)
    return has_plain_types and not any(value != value for value in table.row(0))  # NaN


def check_column_names(names: list[str]) -> None:
    """Raise `StackingError` if polars would read one of `names` as a pattern."""
    pattern_names = [name for name in names if re.fullmatch(r"\*|\^.*\$", name)]
    if pattern_names:
        raise StackingError(
            f"polars reads the column name {format_values(pattern_names)} as a pattern. Rename it."
        )


def _convert_from_pandas(table: pd.DataFrame) -> pl.DataFrame:
    import pandas as pd
    from pyarrow import ArrowException

    if len(table) == 1 and (row := _convert_plain_row(table)) is not None:
        return row
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        duplicate_names = table.columns[table.columns.duplicated()]
        raise StackingError(
            f"The table has two columns called {format_values(duplicate_names)}. Rename one."
        )
    # Arrow rejects a mix of strings and numbers, and reads numeric categories as numbers.
    string_columns = [
        name
        for name, column in table.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
        or pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    ]
    for name, dtype in table.dtypes.items():
        if isinstance(dtype, pd.SparseDtype):
            table[name] = table[name].sparse.to_dense()
        elif isinstance(dtype, pd.PeriodDtype):
            table[name] = table[name].dt.to_timestamp()
    try:
        return pl.from_pandas(table.astype(dict.fromkeys(string_columns, "string")))
    except (ArrowException, pl.exceptions.PolarsError) as error:
        raise StackingError(
            f"A column has an unsupported data type. Convert or drop it: {error}"
        ) from error


def _convert_plain_row(table: pd.DataFrame) -> pl.DataFrame | None:
    """Convert one row of numbers and strings without Arrow, or return None for any other row."""
    import pandas as pd

    columns = {}
    values = table.to_numpy(dtype=object)[0]
    for name, dtype, value in zip(table.columns.tolist(), table.dtypes, values, strict=True):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            columns[str(name)] = pl.Series(np.array([value], dtype), nan_to_null=True)
        elif isinstance(value, str):
            columns[str(name)] = pl.Series([value], dtype=pl.String)
        elif isinstance(dtype, pd.StringDtype | pd.CategoricalDtype) and pd.isna(value):
            columns[str(name)] = pl.Series([None], dtype=pl.String)
        else:
            return None
    has_duplicate_names = len(columns) < len(values)
    return None if has_duplicate_names else pl.DataFrame(columns)


def to_input_frame_type(
    input_table: Table | Records, result: pl.DataFrame, row_indices: Any = slice(None)
) -> Table:
    """Convert `result` to the library of `input_table`, or to records if that is records.

    A pandas result gets the index of `input_table` at `row_indices`, if their lengths are equal.
    """
    if isinstance(input_table, pl.DataFrame):
        return result
    if not is_pandas_frame(input_table):
        return to_records(result, input_table)
    import pandas as pd

    index = input_table.index[row_indices]
    if len(result) == len(index) == 1 and all(dtype == pl.Float64 for dtype in result.dtypes):
        return pd.DataFrame(result.to_numpy(writable=True), index, result.columns)
    frame = result.to_pandas()
    return frame.set_axis(index) if len(frame) == len(index) else frame


def flatten_structs(table: pl.DataFrame) -> pl.DataFrame:
    """Unnest each struct column, such as class probabilities, into NAME_FIELD columns."""
    return table.unnest(cs.struct(), separator="_")


def sample_row_indices(row_count: int, max_count: int = 20_000) -> np.ndarray:
    """Return up to `max_count` distinct row indices, in a random order with a fixed seed."""
    return np.random.default_rng(0).permutation(row_count)[:max_count]
