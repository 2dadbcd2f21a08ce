"""The exception that invalid input raises, and the shared parts of its messages."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches


class StackingError(ValueError):
    """An error in the input. The message gives the location, the cause and the remedy."""


def format_values(values: Iterable[object], max_count: int = 5) -> str:
    """Quote the first `max_count` values, and count the rest.

    >>> format_values("abc", max_count=2)
    "'a', 'b' and 1 more"
    """
    values = list(values)
    quoted_values = ", ".join(repr(value) for value in values[:max_count])
    if len(values) <= max_count:
        return quoted_values
    return f"{quoted_values} and {len(values) - max_count:,} more"


def build_missing_column_error(
    name: str,
    available_columns: Sequence[str],
    source_name: str,
    purpose: str,
    reserved_names: Collection[str] = (),
) -> StackingError:
    """Build the error for a missing column, with the closest name outside `reserved_names`.

    `source_name` is the subject of the message, such as "The table". `purpose` is a clause that
    says why the column is required, such as "which the model uses".
    """
    columns_by_lowercase_name = {
        column.lower(): column for column in available_columns if column not in reserved_names
    }
    close_matches = get_close_matches(name.lower(), columns_by_lowercase_name, n=1, cutoff=0.7)
    if close_matches:
        suggestion = f"It has {columns_by_lowercase_name[close_matches[0]]!r}: did you mean that?"
    else:
        suggestion = f"Its columns are {format_values(available_columns, 8)}."
    return StackingError(f"{source_name} has no column {name!r}, {purpose}. {suggestion}")
