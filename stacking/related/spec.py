"""`Related`: the declaration of a related table."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import polars as pl

from stacking.core.errors import StackingError
from stacking.serialization.registry import storable
from stacking.tables.conversion import Table, convert_new_rows
from stacking.tables.records import Records

type RelatedTables = Mapping[str, pl.DataFrame]


@storable
@dataclass(frozen=True)
class Related:
    """A table that is joined to the rows by a key. `fit` and `predict` receive it as `related`.

    If it has one row per key, each of its columns is added as "NAME.COLUMN". Otherwise, or with
    `time`, up to 500 aggregates such as "NAME.COLUMN mean" are added. A column that has the name
    of an outcome is never read.

    Parameters
    ----------
    name
        The table's name in `related`, and the prefix of the added columns.
    key
        The column, or a list of columns, of the main table to join on.
    foreign_key
        The names of `key` in the related table, if they differ.
    time
        The main table's time column. A row then reads only the related rows strictly before it.
    event_time
        The name of `time` in the related table, if it differs.
    ignore
        Columns of the related table that are not read.
    keep
        Columns of the related table that are read even if they resemble an ID.
    categorical
        Columns of the related table that are not parsed, such as numeric codes.
    """

    name: str
    key: str | Sequence[str]
    _: KW_ONLY
    foreign_key: str | Sequence[str] | None = None
    time: str | None = None
    event_time: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.key_names or len(self.key_names) != len(self.foreign_key_names):
            raise StackingError(
                f"Related({self.name!r}) has key={self.key!r} and "
                f"foreign_key={self.foreign_key!r}. Pass one or more columns, as many in each."
            )
        if self.event_time and not self.time:
            raise StackingError(
                f"Related({self.name!r}) has event_time={self.event_time!r} but no `time`. "
                "Pass the main table's time column as `time`."
            )
        for parameter in ("ignore", "keep", "categorical"):
            if not isinstance(getattr(self, parameter), list | tuple):
                raise StackingError(f"Related({self.name!r}) needs a list for `{parameter}`.")

    @property
    def key_names(self) -> list[str]:
        """The key columns of the main table."""
        return to_name_list(self.key)

    @property
    def foreign_key_names(self) -> list[str]:
        """The key columns of the related table."""
        return to_name_list(self.foreign_key or self.key)

    @property
    def row_link_names(self) -> list[str]:
        """The main table's key columns, followed by its time column if there is one."""
        return [*self.key_names, *to_name_list(self.time)]

    @property
    def table_link_names(self) -> list[str]:
        """The related table's key columns, followed by its time column if there is one."""
        return [*self.foreign_key_names, *to_name_list(self.event_time or self.time)]

    @property
    def source_name(self) -> str:
        """The table's name at the start of a message."""
        return f"The related table {self.name!r}"

    def qualify_name(self, column_name: str) -> str:
        """Return the name that `column_name` of the related table has in the main table."""
        return f"{self.name}.{column_name}"


def to_name_list(names: str | Sequence[str] | None) -> list[str]:
    """Return the column names in a parameter that may be one name, a list or None."""
    return [names] if isinstance(names, str) else list(names or ())


def to_related_tables(related: Mapping[str, Table | Records] | None) -> RelatedTables:
    """Validate a `related` argument, and convert its tables to polars."""
    if related is None:
        return {}
    if not isinstance(related, Mapping):
        raise StackingError(
            f"`related` is a {type(related).__name__}. Pass a dictionary of tables by name, such "
            "as related={'orders': orders}."
        )
    return {name: convert_new_rows(table) for name, table in related.items()}
