"""Matching the rows of two tables by ID."""

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import normalise_name
from stacking.tables.row_ids import unpack_ids

_ID_PART_SEPARATOR = " | "


def match_ids(
    expected_ids: pl.Series, actual_ids: pl.Series, expected_source: str, actual_source: str
) -> np.ndarray:
    """Return the index in `actual_ids` of each of `expected_ids`.

    Both must hold the same IDs. `expected_source` and `actual_source` name them in error messages.
    """
    expected_ids = normalise_ids(expected_ids)
    actual_ids = normalise_ids(actual_ids)
    if expected_ids.equals(actual_ids):
        return np.arange(len(actual_ids))
    _check_unique(expected_ids, expected_source)
    _check_unique(actual_ids, actual_source)
    missing_ids = expected_ids.filter(~expected_ids.is_in(actual_ids.implode()))
    unexpected_ids = actual_ids.filter(~actual_ids.is_in(expected_ids.implode()))
    if len(missing_ids) or len(unexpected_ids):
        raise StackingError(
            f"{expected_source} and {actual_source} hold different IDs: "
            f"{_format_ids(missing_ids)} only in the first, and "
            f"{_format_ids(unexpected_ids)} only in the second. Use the same rows in both."
        )
    indexed_ids = actual_ids.to_frame().with_row_index()
    matches = expected_ids.to_frame().join(indexed_ids, "id", maintain_order="left")
    return matches["index"].to_numpy()


def normalise_ids(ids: pl.Series) -> pl.Series:
    """Convert each ID to a string that depends neither on data types nor on the column order."""
    columns = sorted(unpack_ids(ids), key=lambda column: normalise_name(column.name))
    parts = [
        _normalise_timestamps(normalise_categories(column)).fill_null("") for column in columns
    ]
    return pl.select(id=pl.concat_str(parts, separator=_ID_PART_SEPARATOR)).to_series()


def _normalise_timestamps(text: pl.Series) -> pl.Series:
    """Write ISO timestamps with a space, and without zero fractions or a time of midnight."""
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?$", "${1} ${2}")
    return text.str.strip_suffix(" 00:00:00")


def _check_unique(ids: pl.Series, source_name: str) -> None:
    duplicates = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
    if len(duplicates):
        raise StackingError(
            f"Rows cannot be matched. {source_name}: {len(duplicates):,} ID(s) occur more than "
            f"once ({format_values(duplicates, 3)}). Give each row a unique ID."
        )


def _format_ids(ids: pl.Series) -> str:
    return f"{len(ids):,} ({format_values(ids, 3)})" if len(ids) else "0"
