"""A fitted join of a related table, and applying it to rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.related.aggregates import Aggregate
from stacking.related.aggregation import compute_aggregates
from stacking.related.links import CUTOFF_COLUMN, INDEX_COLUMN, Links, RelatedLinker
from stacking.related.spec import Related, RelatedTables
from stacking.serialization.registry import storable
from stacking.tables.column_names import LINE_COLUMN, has_column, match_column_names
from stacking.tables.schema import Schema

# Below this probability, chance does not explain that no key of the new rows has a related row.
_MAX_P_VALUE = 0.001


@storable
@dataclass(frozen=True, kw_only=True)
class RelatedJoin:
    """A fitted `Related`, which holds no related row.

    Without `aggregates`, the table is one-to-one and adds the columns of `schema`. `order_name` is
    the date column that orders a key's rows, if the spec has no time. `matched_fraction` is that of
    the training keys which have a related row.
    """

    linker: RelatedLinker
    schema: Schema
    aggregates: tuple[Aggregate, ...]
    order_name: str | None
    matched_fraction: float

    @property
    def spec(self) -> Related:
        return self.linker.spec

    @property
    def required_names(self) -> list[str]:
        """The columns that the related table must have."""
        return [*self.spec.table_link_names, *self.schema.column_types]

    @property
    def aggregate_sources(self) -> dict[str, tuple[str, ...]]:
        """The qualified names of the columns behind each aggregate, by its qualified name."""
        qualify_name = self.spec.qualify_name
        return {
            qualify_name(aggregate.name): tuple(map(qualify_name, aggregate.source_names))
            for aggregate in self.aggregates
        }

    def apply(
        self, rows: pl.DataFrame, table: pl.DataFrame, source_name: str, allow_unmatched: bool
    ) -> pl.DataFrame:
        """Return the added columns for `rows`, from the unparsed related `table`."""
        spec = self.spec
        links = self.linker.link_rows(rows, table, source_name)
        is_unexpected = (1 - self.matched_fraction) ** links.key_count < _MAX_P_VALUE
        if not links.matched_key_count and is_unexpected and len(rows) > 1 and not allow_unmatched:
            raise StackingError(
                f"{source_name} has no value of the key {format_values(spec.key_names)} that "
                f"matches a row of the related table {spec.name!r}, but "
                f"{self.matched_fraction:.0%} of the training keys do. Pass a related table that "
                "covers these rows. If they have no related rows, predict with --allow-unusable "
                "(allow_unusable=True in Python)."
            )
        names = list(self.schema.column_types)
        table = match_column_names(table, names, spec.source_name, "which the model uses")
        typed_table = self.schema.apply(gather_events(table, names, links), spec.source_name)
        return self.compute_columns(typed_table, links)

    def compute_columns(self, table: pl.DataFrame, links: Links) -> pl.DataFrame:
        """Return the added columns. `table` has the typed rows of `links.events`."""
        if not self.aggregates:
            columns = self._gather_single_rows(table, links)
        else:
            if self.order_name:
                order = pl.DataFrame([links.events[CUTOFF_COLUMN], table[self.order_name]])
                table = table[
                    order.select(pl.arg_sort_by(order.columns, maintain_order=True)).to_series()
                ]
            columns = compute_aggregates(self.aggregates, table, links)
        return columns.rename(self.spec.qualify_name)

    def _gather_single_rows(self, table: pl.DataFrame, links: Links) -> pl.DataFrame:
        event_cutoffs = links.events[CUTOFF_COLUMN]
        if duplicate_count := len(event_cutoffs) - event_cutoffs.n_unique():
            raise StackingError(
                f"{self.spec.source_name} repeats its key "
                f"{format_values(self.spec.foreign_key_names)} in {duplicate_count:,} row(s), but "
                "had one row per key in training. Remove the duplicates."
            )
        indices = links.row_cutoffs.to_frame().join(
            event_cutoffs.to_frame().with_row_index(),
            on=CUTOFF_COLUMN,
            how="left",
            maintain_order="left",
        )
        return table.select(pl.col(list(self.schema.column_types)).gather(indices["index"]))


def gather_events(table: pl.DataFrame, names: Sequence[str], links: Links) -> pl.DataFrame:
    """Return the columns `names` of `table` at `links.events`, with line numbers for messages."""
    indices = links.events[INDEX_COLUMN]
    # A table without lines gets its row numbers, since the rows are reordered here.
    lines = table[LINE_COLUMN].gather(indices) if LINE_COLUMN in table.columns else indices + 1
    return pl.DataFrame(
        [*(table[name].gather(indices) for name in names), lines.alias(LINE_COLUMN)]
    )


def match_related_tables(joins: Sequence[RelatedJoin], tables: RelatedTables) -> RelatedTables:
    """Return the table of each join by its name: the one of that name, or else with its columns."""
    known_names = {join.spec.name for join in joins}
    unknown_tables = {name: table for name, table in tables.items() if name not in known_names}
    matched_tables = {name: table for name, table in tables.items() if name in known_names}
    for join in joins:
        if join.spec.name in matched_tables:
            continue
        candidate_names = [
            name
            for name, table in unknown_tables.items()
            if all(has_column(table, column_name) for column_name in join.required_names)
        ]
        if len(candidate_names) != 1:
            raise StackingError(
                f"The model needs the related table {join.spec.name!r}, with the columns "
                f"{format_values(join.required_names, 12)}. Pass a file of that name with "
                f"--related (related={{{join.spec.name!r}: table}} in Python)."
            )
        matched_tables[join.spec.name] = unknown_tables.pop(candidate_names[0])
    return matched_tables


def join_related_tables(
    joins: Sequence[RelatedJoin],
    rows: pl.DataFrame,
    tables: RelatedTables,
    source_name: str,
    allow_unmatched: bool = False,
) -> pl.DataFrame:
    """Return `rows` with the columns that `joins` add from `tables`."""
    tables = match_related_tables(joins, tables)
    for join in joins:
        table = tables[join.spec.name]
        if not table.width:  # an empty list of records
            table = pl.DataFrame(schema=dict.fromkeys(join.required_names, pl.String))
        columns = join.apply(rows, table, source_name, allow_unmatched)
        rows = rows.with_columns(columns)
    return rows
