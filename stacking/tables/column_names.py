"""Case-insensitive matching of column names, and generation of unique names."""

import re
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from stacking.core.errors import StackingError, build_missing_column_error
from stacking.tables.categories import normalise_unicode

# A table read from a text file carries each row's line number under this name, for messages.
LINE_COLUMN = "\0line"
_NUMERIC_TEXT_PATTERN = re.compile(r"\s*[+-]?[.,]?\d[\d.,:/ -]*(?:[eE][+-]?\d+)?")


def match_column_names(
    table: pl.DataFrame, names: Iterable[str], source_name: str, purpose: str
) -> pl.DataFrame:
    """Rename columns of `table` to `names`, ignoring letter case and surrounding whitespace.

    A name without a match raises the error of `build_missing_column_error`.
    """
    names = list(names)
    exact_matches = set(names) & set(table.columns)
    renames = {
        find_column_name(name, table.columns, source_name, purpose, exact_matches): name
        for name in names
        if name not in exact_matches
    }
    return table.rename(renames) if renames else table


def find_column_name(
    name: str,
    columns: Iterable[str],
    source_name: str,
    purpose: str,
    reserved_names: Collection[str] = (),
) -> str:
    """Return the exact match of `name` in `columns`, or else its only case-insensitive match.

    `reserved_names` never match. Without a match, raise the error of `build_missing_column_error`.
    """
    columns = [column for column in columns if column != LINE_COLUMN]
    matches = [
        column
        for column in columns
        if normalise_name(column) == normalise_name(name) and column not in reserved_names
    ]
    if name in matches:
        return name
    if len(matches) == 1:
        return matches[0]
    error = build_missing_column_error(name, columns, source_name, purpose, reserved_names)
    if not is_numeric_text(name) and sum(map(is_numeric_text, columns)) > len(columns) / 4:
        raise StackingError(f"{error} If these are values, the header row seems to be missing.")
    raise error


def is_numeric_text(text: str) -> bool:
    """Return whether `text` resembles a number, a numeric date or a time, rather than a name."""
    return _NUMERIC_TEXT_PATTERN.fullmatch(text) is not None


def has_column(table: pl.DataFrame, name: str) -> bool:
    """Return whether `table` has `name`, ignoring letter case and surrounding whitespace."""
    columns = table.columns
    return name in columns or normalise_name(name) in map(normalise_name, columns)


def normalise_name(name: str) -> str:
    """Case-fold `name`, normalise its accents and spaces, and strip surrounding whitespace."""
    return normalise_unicode(name).strip().casefold()


def make_unique_name(name: str, reserved_names: Sequence[str]) -> str:
    """Append underscores to `name` until it is not in `reserved_names`."""
    while name in reserved_names:
        name += "_"
    return name
