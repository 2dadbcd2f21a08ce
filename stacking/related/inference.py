"""Inferring the key and the time that join a related table."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from stacking.audit.ids import is_integer_valued, is_named_like_id
from stacking.core.errors import StackingError, format_values
from stacking.related.links import RelatedLinker
from stacking.related.spec import Related, RelatedTables
from stacking.tables.column_names import LINE_COLUMN, has_column, normalise_name
from stacking.tables.parsing import ParseOptions
from stacking.tables.type_inference import parse_as_inferred_type

_MIN_MATCHED_FRACTION = 0.9
_TYPE_SAMPLE_SIZE = 2000

# A column of the main table, and its counterpart in the related table.
type _Pair = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class JoinOptions:
    """What the user named. Each of `keys` and `times` is "COLUMN" or "MAIN=RELATED"."""

    keys: Sequence[str]
    times: Sequence[str]
    fold_time: str | None
    outcomes: Sequence[str]
    parse_options: ParseOptions


def infer_specs(rows: pl.DataFrame, tables: RelatedTables, options: JoinOptions) -> list[Related]:
    """Return a `Related` for each of `tables`. A table without a named key gets an inferred one."""
    _check_named_columns(rows, tables, options)
    specs = []
    for name, table in tables.items():
        key_pairs = [pair for key in options.keys if (pair := _find_pair(key, rows, table))]
        time_pair = _find_time_pair(name, rows, table, options)
        key_pairs = key_pairs or _infer_key_pairs(name, rows, table, time_pair, options)
        specs.append(_build_spec(name, key_pairs, time_pair))
    if options.times and not any(spec.time for spec in specs):
        raise StackingError(
            f"--related-time is {format_values(options.times)}, which no related table has. "
            "Name both time columns, as in --related-time MAIN=RELATED."
        )
    return specs


def _check_named_columns(rows: pl.DataFrame, tables: RelatedTables, options: JoinOptions) -> None:
    if not tables and (options.keys or options.times):
        raise StackingError("--related-key and --related-time need a table. Pass --related too.")
    for key in options.keys:
        if not any(_find_pair(key, rows, table) for table in tables.values()):
            raise StackingError(
                f"--related-key is {key!r}, which the main table shares with no related table. "
                "Name a column of both, or two columns as in --related-key MAIN=RELATED."
            )
    for time in options.times:
        is_paired = any(_find_pair(time, rows, table) for table in tables.values())
        if not is_paired and not any(has_column(table, time) for table in (rows, *tables.values())):
            raise StackingError(
                f"--related-time is {time!r}, which no table has. Name a time column, or two as in "
                "--related-time MAIN=RELATED."
            )


def _build_spec(name: str, key_pairs: Sequence[_Pair], time_pair: _Pair | None = None) -> Related:
    key_names = [row_name for row_name, _ in dict.fromkeys(key_pairs)]
    foreign_names = [table_name for _, table_name in dict.fromkeys(key_pairs)]
    time, event_time = time_pair or (None, None)
    return Related(
        name,
        key_names,
        foreign_key=None if foreign_names == key_names else foreign_names,
        time=time,
        event_time=None if event_time == time else event_time,
    )


def find_optional_column(table: pl.DataFrame, name: str) -> str | None:
    """Return the column of `table` that matches `name` case-insensitively, if there is one."""
    matches = [column for column in table.columns if normalise_name(column) == normalise_name(name)]
    return name if name in matches else next(iter(matches), None)


def _find_pair(setting: str, rows: pl.DataFrame, table: pl.DataFrame) -> _Pair | None:
    row_setting = table_setting = setting
    if "=" in setting and not has_column(rows, setting):
        row_setting, _, table_setting = setting.partition("=")
    row_name = find_optional_column(rows, row_setting)
    table_name = find_optional_column(table, table_setting)
    return (row_name, table_name) if row_name and table_name else None


def _find_time_pair(
    name: str, rows: pl.DataFrame, table: pl.DataFrame, options: JoinOptions
) -> _Pair | None:
    """Return the time columns. If only one side is named, the other is its only date column."""
    for setting in options.times:
        if pair := _find_pair(setting, rows, table):
            return pair
    row_names = [match for time in options.times if (match := find_optional_column(rows, time))]
    table_names = [match for time in options.times if (match := find_optional_column(table, time))]
    if table_names:
        row_names = row_names or list(filter(None, [options.fold_time])) or _list_dates(rows)
        if len(row_names) != 1:
            raise StackingError(
                f"The related table {name!r} has the time {table_names[0]!r}, but the main table "
                f"does not. Name its time column, as in --related-time MAIN={table_names[0]}."
            )
        return row_names[0], table_names[0]
    date_names = _list_dates(table) if row_names else []
    if len(date_names) == 1 and not _has_unique_shared_column(rows, table):
        return row_names[0], date_names[0]
    return None


def _has_unique_shared_column(rows: pl.DataFrame, table: pl.DataFrame) -> bool:
    shared_names = [name for name in table.columns if has_column(rows, name)]
    return any(_is_unique(table, [name]) for name in shared_names if name != LINE_COLUMN)


def _list_dates(table: pl.DataFrame) -> list[str]:
    return [column.name for column in table if _is_date(column)]


def _is_date(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime)
    inferred = parse_as_inferred_type(column.drop_nulls().head(_TYPE_SAMPLE_SIZE))
    return inferred is not None and inferred[0].is_temporal


def _is_unique(table: pl.DataFrame, names: Sequence[str]) -> bool:
    return table.select(names).n_unique() == len(table)


def _infer_key_pairs(
    name: str,
    rows: pl.DataFrame,
    table: pl.DataFrame,
    time_pair: _Pair | None,
    options: JoinOptions,
) -> list[_Pair]:
    """Return the shared columns that identify rows. Raise if there is none, or if they conflict."""
    excluded_names = {LINE_COLUMN, *options.outcomes, *(time_pair or ())}
    shared_pairs = [
        pair
        for column in rows
        if column.name not in excluded_names
        and (not column.dtype.is_float() or is_integer_valued(column))
        and (pair := _find_pair(column.name, rows, table))
    ]
    if not shared_pairs:
        table_names = [column for column in table.columns if column != LINE_COLUMN]
        raise StackingError(
            f"The related table {name!r} shares no key column with the main table. Its columns are "
            f"{format_values(table_names, 12)}. Name the key, as in --related-key MAIN=RELATED."
        )
    if len(shared_pairs) == 1:
        return shared_pairs

    def count_matches(pairs: Sequence[_Pair]) -> tuple[float, int]:
        """Return the fraction of the main table's keys that match, and the matching table rows."""
        linker = RelatedLinker.fit(_build_spec(name, pairs), rows, table, options.parse_options)
        links = linker.link_rows(rows, table, "The table")
        return links.matched_key_count / max(links.key_count, 1), len(links.events)

    non_date_pairs = [pair for pair in shared_pairs if not _is_date(rows[pair[0]])]
    id_pairs = [
        pair for pair in non_date_pairs if is_named_like_id(pair[0]) or _is_unique(rows, [pair[0]])
    ]
    unique_pairs = [pair for pair in id_pairs or shared_pairs if _is_unique(table, [pair[1]])]
    # A table such as each store's daily weather has one row per combination of the shared columns.
    is_composite = not unique_pairs and _is_unique(table, [pair[1] for pair in shared_pairs])
    if is_composite and not time_pair and count_matches(shared_pairs)[0] >= _MIN_MATCHED_FRACTION:
        return shared_pairs
    candidates = id_pairs or unique_pairs or non_date_pairs or shared_pairs
    if len(candidates) == 1:
        return candidates
    single_count = min(count_matches([pair])[1] for pair in candidates)
    if count_matches(candidates)[1] < _MIN_MATCHED_FRACTION * single_count:
        raise StackingError(
            f"The related table {name!r} shares {format_values(pair[0] for pair in candidates)} "
            "with the main table, and they match different rows. Name the key with --related-key."
        )
    return candidates
