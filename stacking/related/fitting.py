"""Fitting the join of a related table. It reads only the related rows that training rows see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from stacking.audit.ids import is_id_column
from stacking.core.errors import StackingError, format_values
from stacking.related.aggregates import MAX_AGGREGATE_COUNT, plan_aggregates
from stacking.related.join import RelatedJoin, gather_events
from stacking.related.links import CUTOFF_COLUMN, Links, RelatedLinker
from stacking.related.spec import Related, RelatedTables
from stacking.tables.column_names import LINE_COLUMN, find_column_name, normalise_name
from stacking.tables.free_text import is_free_text
from stacking.tables.parsing import ParseOptions
from stacking.tables.schema import Schema, infer_types

_MIN_ID_DISTINCT_FRACTION = 0.9


@dataclass(frozen=True)
class JoinResult:
    """The training rows with the added columns, the fitted joins, and notes for the user."""

    table: pl.DataFrame
    joins: tuple[RelatedJoin, ...]
    notes: list[str]


def fit_joins(
    specs: Sequence[Related],
    rows: pl.DataFrame,
    tables: RelatedTables,
    outcomes: Sequence[str],
    parse_options: ParseOptions,
) -> JoinResult:
    """Join `tables` to the training `rows`. Columns that are named like `outcomes` are not read."""
    expected_names = [spec.name for spec in specs]
    if sorted(expected_names) != sorted(tables):
        raise StackingError(
            f"The stack declares the related tables {expected_names}, but `related` has "
            f"{list(tables)}. Pass one table for each Related(...) in the stack's `related`."
        )
    joins = []
    notes: list[str] = []
    for spec in specs:
        table = tables[spec.name]
        linker = RelatedLinker.fit(spec, rows, table, parse_options)
        join, columns, join_notes = _fit_join(linker, rows, table, outcomes)
        if conflicting_names := [name for name in columns.columns if name in rows.columns]:
            raise StackingError(
                f"{spec.source_name} adds the column {format_values(conflicting_names)}, which the "
                "main table has too. Rename the column or the related table."
            )
        rows = rows.with_columns(columns)
        joins.append(join)
        notes += join_notes
    return JoinResult(rows, tuple(joins), notes)


def _fit_join(
    linker: RelatedLinker, rows: pl.DataFrame, table: pl.DataFrame, outcomes: Sequence[str]
) -> tuple[RelatedJoin, pl.DataFrame, list[str]]:
    spec = linker.spec
    links = linker.link_rows(rows, table, "The table")
    _check_links(spec, links, rows, table)
    ignored_names = _find_columns(spec, table, [*spec.table_link_names, *spec.ignore])
    categorical_names = _find_columns(spec, table, spec.categorical)
    names = [name for name in table.columns if name not in (*ignored_names, LINE_COLUMN)]
    outcome_keys = set(map(normalise_name, outcomes))
    outcome_names = [name for name in names if normalise_name(name) in outcome_keys]
    names = [name for name in names if name not in outcome_names]
    typed_table, parse_options = infer_types(
        gather_events(table, names, links), spec.source_name, text_columns=categorical_names
    )
    Schema.from_table(typed_table)  # rejects nested data types before they are audited

    keys = table.select(_find_columns(spec, table, spec.foreign_key_names)).drop_nulls()
    is_aggregated = bool(spec.time) or _has_repeated_keys(keys, links)
    protected_names = {*categorical_names, *_find_columns(spec, table, spec.keep)}
    names_by_reason = {"it has the name of an outcome": outcome_names}
    for name in [name for name in names if name not in protected_names]:
        if reason := _get_exclusion_reason(typed_table[name], is_aggregated):
            names_by_reason.setdefault(reason, []).append(name)
            names.remove(name)
    values = typed_table.select(names)
    date_names = values.select(pl.col(pl.Date), pl.col(pl.Datetime)).columns
    aggregates = []
    # A table without other columns still tells whether a key occurs in it.
    if is_aggregated or not names:
        aggregates = plan_aggregates(values, categorical_names, has_time=bool(spec.time))
    join = RelatedJoin(
        linker=linker,
        schema=Schema.from_table(values, parse_options),
        aggregates=tuple(aggregates),
        order_name=date_names[0] if date_names and not spec.time else None,
        matched_fraction=links.matched_key_count / links.key_count,
    )
    columns = join.compute_columns(typed_table, links)
    if aggregates:
        join, columns = _drop_redundant_aggregates(join, columns)
    notes = [_describe_join(join, columns.width, len(aggregates) == MAX_AGGREGATE_COUNT)]
    notes += [
        f"Left out {format_values([spec.qualify_name(name) for name in names], 8)}: {reason}."
        for reason, names in names_by_reason.items()
        if names
    ]
    return join, columns, notes


def _find_columns(spec: Related, table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    return [
        find_column_name(name, table.columns, spec.source_name, "which was named") for name in names
    ]


def _has_repeated_keys(keys: pl.DataFrame, links: Links) -> bool:
    """Return whether any key repeats. One of the test rows counts, since they are joined too."""
    return links.events[CUTOFF_COLUMN].n_unique() < len(links.events) or keys.n_unique() < len(keys)


def _check_links(spec: Related, links: Links, rows: pl.DataFrame, table: pl.DataFrame) -> None:
    if not links.matched_key_count:
        row_key = rows[find_column_name(spec.key_names[0], rows.columns, "The table", "")]
        table_key = table[_find_columns(spec, table, spec.foreign_key_names)[0]]
        row_examples, table_examples = (
            format_values(key.drop_nulls().unique(maintain_order=True).head(3).cast(pl.String))
            for key in (row_key, table_key)
        )
        raise StackingError(
            f"{spec.source_name} has no value of the key {format_values(spec.foreign_key_names)} "
            f"that matches a training row: it has {table_examples}, and the main table has "
            f"{row_examples}. Pass a table that covers the training rows and any test rows, or "
            "another --related-key."
        )
    if links.events.is_empty():
        raise StackingError(
            f"{spec.source_name} has no row whose {spec.table_link_names[-1]!r} is before the "
            f"{spec.time!r} of a training row with its key. Pass another --related-time."
        )


def _get_exclusion_reason(column: pl.Series, is_aggregated: bool) -> str | None:
    distinct_count = column.n_unique()
    if distinct_count < 2:
        return "the same in every row"
    if is_free_text(column):
        return "free text is not aggregated" if is_aggregated else None
    if distinct_count > _MIN_ID_DISTINCT_FRACTION * len(column) and is_id_column(column):
        return "nearly every row has its own value, like an ID"
    return None


def _drop_redundant_aggregates(
    join: RelatedJoin, columns: pl.DataFrame
) -> tuple[RelatedJoin, pl.DataFrame]:
    """Drop the aggregates that are constant or equal to an earlier one, except the row count."""
    indices_by_hash: dict[int, int] = {}
    for index, column in enumerate(columns):
        if not index or column.n_unique() > 1:
            indices_by_hash.setdefault(hash(column.hash().to_numpy().tobytes()), index)
    indices = list(indices_by_hash.values())
    aggregates = tuple(join.aggregates[index] for index in indices)
    return replace(join, aggregates=aggregates), columns[:, indices]


def _describe_join(join: RelatedJoin, column_count: int, is_at_limit: bool) -> str:
    spec = join.spec
    note = (
        f"{spec.source_name} is joined on {format_values(spec.key_names)}, and matches "
        f"{join.matched_fraction:.0%} of the keys. It adds {column_count} "
    )
    if not join.aggregates:
        return f"{note}column(s)."
    note += "aggregate(s)"
    if is_at_limit:
        note += f", from the first {MAX_AGGREGATE_COUNT} candidates,"
    if spec.time:
        return f"{note} of the rows whose {spec.table_link_names[-1]!r} is before {spec.time!r}."
    return f"{note} of all its rows. If some are recorded after the outcome, pass --related-time."
