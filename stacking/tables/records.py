"""Records: rows as dicts of scalars by column name, such as parsed JSON."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, TypeIs

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.tables.column_names import normalise_name
from stacking.tables.parsing import GROUPED_THOUSANDS_PATTERN

type Record = Mapping[str, Any]
type Records = Record | Sequence[Record]

_MAX_INTEGER = 2**63 - 1
_DTYPES = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}


def is_records(value: object) -> TypeIs[Records]:
    """Return whether `value` is one record, or a list or tuple of records."""
    if isinstance(value, list | tuple):
        return all(isinstance(item, Mapping) for item in value)
    return isinstance(value, Mapping)


def convert_records(records: Records, decimal_comma: bool = False) -> pl.DataFrame:
    """Return a row per record. None, NaN, a blank string and an absent key are missing values.

    A column of mixed types becomes text, in which floats are written with `decimal_comma`.

    >>> convert_records([{"a": 1, "b": "x"}, {"a": "2,5"}]).rows()
    [('1', 'x'), ('2,5', None)]
    """
    rows = [records] if isinstance(records, Mapping) else records
    values_by_name = _collect_values(rows)
    return pl.DataFrame(
        {
            _replace_surrogates(name): _build_column(values, decimal_comma)
            for name, values in values_by_name.items()
        }
    )


def to_records(table: pl.DataFrame, input_records: Records) -> Records:
    """Return the rows of `table` as one dict if `input_records` is one, and otherwise as a list."""
    if not isinstance(input_records, Mapping):
        return table.to_dicts()
    if len(table) != 1:
        raise StackingError(
            f"The stack's `reshape` turns the record into {len(table):,} rows. Pass a list of "
            "records, to get a list of results."
        )
    return table.row(0, named=True)


def _collect_values(rows: Sequence[Record]) -> dict[str, list[Any]]:
    """Return each column's values. Keys that match as column names do share a column."""
    keys_by_name = defaultdict(list)
    for key in dict.fromkeys(key for row in rows for key in row):
        keys_by_name[normalise_name(str(key))].append(key)
    values_by_name = {}
    for keys in keys_by_name.values():
        # Spellings that occur together in a record are different columns.
        if len(keys) > 1 and all(len(row.keys() & keys) <= 1 for row in rows):
            values = [next((row[key] for key in keys if key in row), None) for row in rows]
            values_by_name[str(keys[0])] = list(map(_to_scalar, values))
            continue
        for key in keys:
            values_by_name[str(key)] = [_to_scalar(row.get(key)) for row in rows]
    return values_by_name


def _to_scalar(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")  # `item` gives integer nanoseconds
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        # Database drivers return integer IDs and keys as decimals, which a float would round.
        is_integer = value.is_finite() and value == value.to_integral_value()
        value = int(value) if is_integer else float(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str):
        return _replace_surrogates(value) if value.strip() else None
    if isinstance(value, int) and abs(value) > _MAX_INTEGER:
        return str(value)
    return value


def _replace_surrogates(text: str) -> str:
    """Replace the unpaired surrogates that JSON allows, as in a truncated emoji, by "?"."""
    return text.encode(errors="replace").decode()


def _build_column(values: list[Any], decimal_comma: bool) -> pl.Series:
    """Return a typed column, or if the types are mixed, a text column for the schema to parse."""
    value_types = {type(value) for value in values if value is not None}
    if value_types == {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if len(value_types) == 1:
        value_type = value_types.pop()
        if value_type in _DTYPES:
            return pl.Series(values, dtype=_DTYPES[value_type])
        if value_type in (date, time, timedelta):
            return pl.Series(values)
    if any(
        isinstance(value, Mapping | list | tuple | set | bytes | np.ndarray) for value in values
    ):
        # The schema rejects this type by name, unless the model does not read the column.
        return pl.Series(values, dtype=pl.Object)
    return pl.Series([_format_scalar(value, decimal_comma) for value in values], dtype=pl.String)


def _format_scalar(value: Any, decimal_comma: bool) -> str | None:
    if value is None:
        return None
    text = str(value)
    if not isinstance(value, float):
        return text
    if re.match(GROUPED_THOUSANDS_PATTERN, text):
        text += "0"  # so that its decimal mark cannot be read as a thousands separator
    # Another decimal mark than the training file's would change how the strings are parsed.
    return text.replace(".", ",") if decimal_comma else text
