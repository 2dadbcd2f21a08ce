"""Row IDs of one or several columns. An ID of several columns is a struct series."""

from collections.abc import Iterable, Sequence

import polars as pl

from stacking.tables.column_names import has_column, match_column_names

# An ID column that is also a feature is parsed, so a copy with this prefix keeps its input text.
_CELL_COLUMN_PREFIX = "\0id:"


def to_id_names(id_setting: str | Sequence[str] | None) -> list[str]:
    """Return the column names in an `id` parameter, which may be one name, a list or None."""
    if not id_setting:
        return []
    return [id_setting] if isinstance(id_setting, str) else list(dict.fromkeys(id_setting))


def to_id_setting(names: Sequence[str]) -> str | list[str] | None:
    """Return the simplest `id` parameter for the column `names`."""
    if len(names) > 1:
        return list(names)
    return names[0] if names else None


def join_id_names(names: Sequence[str]) -> str:
    """Return the name of the series that `pack_ids` builds from the columns `names`."""
    return ", ".join(names)


def pack_ids(columns: pl.DataFrame) -> pl.Series:
    """Return the only one of `columns`, or else a struct of all."""
    if columns.width == 1:
        return columns.to_series()
    return columns.to_struct(join_id_names(columns.columns))


def unpack_ids(ids: pl.Series) -> pl.DataFrame:
    """Return the columns of `ids`. This is the inverse of `pack_ids`."""
    return ids.struct.unnest() if ids.dtype == pl.Struct else ids.to_frame()


def add_missing_id_columns(
    table: pl.DataFrame, id_names: Iterable[str], test: pl.DataFrame | None
) -> pl.DataFrame:
    """Add the row index to `table` under each of `id_names` that only `test` has."""
    for name in id_names:
        if test is not None and has_column(test, name) and not has_column(table, name):
            table = table.with_row_index(name)
    return table


def preserve_id_cells(
    table: pl.DataFrame, id_names: Sequence[str], parsed_names: Iterable[str], source_name: str
) -> pl.DataFrame:
    """Give the ID columns of `table` their exact names, and copy those among `parsed_names`."""
    id_names = [name for name in id_names if has_column(table, name)]
    table = match_column_names(table, id_names, source_name, "which holds the IDs")
    copies = [
        table[name].alias(_CELL_COLUMN_PREFIX + name) for name in parsed_names if name in id_names
    ]
    return table.with_columns(copies) if copies else table


def drop_id_cells(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` without the copies that `preserve_id_cells` added."""
    return rows.drop(name for name in rows.columns if name.startswith(_CELL_COLUMN_PREFIX))


def select_id_cells(rows: pl.DataFrame, id_names: Sequence[str]) -> pl.DataFrame:
    """Return the ID columns that `rows` has, with the values that `preserve_id_cells` received."""
    return pl.DataFrame(
        rows.get_column(_CELL_COLUMN_PREFIX + name, default=rows[name]).alias(name)
        for name in id_names
        if name in rows.columns
    )
