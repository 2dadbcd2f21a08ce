"""Finding the related rows that each row of the main table may read."""

from dataclasses import dataclass

import polars as pl

from stacking.related.keys import KEY_COLUMN, assign_key_codes, build_type_error, is_integer_key
from stacking.related.spec import Related
from stacking.serialization.registry import storable
from stacking.tables.column_names import LINE_COLUMN, match_column_names
from stacking.tables.parsing import ParseOptions
from stacking.tables.schema import Schema, infer_types

TIME_COLUMN = "\0time"
CUTOFF_COLUMN = "\0cutoff"
INDEX_COLUMN = "\0index"
_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True, kw_only=True)
class Links:
    """The assignment of related rows to cutoffs, which are the main table's distinct key and time.

    `cutoffs` is sorted by key and time, and `row_cutoffs` has each main row's index in it. `events`
    has the index, key, time and cutoff of each related row that precedes a cutoff of its key. Its
    cutoff is the first such one, and the key's later cutoffs read it too.
    """

    cutoffs: pl.DataFrame
    row_cutoffs: pl.Series
    events: pl.DataFrame
    key_count: int
    matched_key_count: int


@storable
@dataclass(frozen=True, kw_only=True)
class RelatedLinker:
    """The formats of the key and time columns in both tables. The schemas hold the parsed ones."""

    spec: Related
    row_schema: Schema
    table_schema: Schema
    integer_key_names: tuple[str, ...]

    @classmethod
    def fit(
        cls, spec: Related, rows: pl.DataFrame, table: pl.DataFrame, parse_options: ParseOptions
    ) -> RelatedLinker:
        """Infer the formats. `parse_options` are those of the main table `rows`."""
        rows, table = _select_link_columns(spec, rows, table, "The table")
        parsed_pairs = []
        integer_key_names = []
        for row_name, table_name in zip(spec.row_link_names, spec.table_link_names, strict=True):
            pair = (rows[row_name], table[table_name])
            if row_name == spec.time or any(column.dtype.is_temporal() for column in pair):
                parsed_pairs.append((row_name, table_name))
            elif any(map(is_integer_key, pair)):
                integer_key_names.append(row_name)
        row_schema = _infer_schema(rows, [name for name, _ in parsed_pairs], "The table")
        if not any(rows[name].dtype == pl.String for name, _ in parsed_pairs):
            row_schema = Schema.from_table(rows.select(*row_schema.column_types), parse_options)
        table_schema = _infer_schema(table, [name for _, name in parsed_pairs], spec.source_name)
        for row_name, table_name in parsed_pairs:
            types = {row_schema.column_types[row_name], table_schema.column_types[table_name]}
            if types not in ({"date"}, {"number"}):
                role = "time" if row_name == spec.time else "key"
                raise build_type_error(role, rows[row_name], table[table_name], spec.source_name)
        return cls(
            spec=spec,
            row_schema=row_schema,
            table_schema=table_schema,
            integer_key_names=tuple(integer_key_names),
        )

    def link_rows(self, rows: pl.DataFrame, table: pl.DataFrame, source_name: str) -> Links:
        """Assign the rows of the related `table` to the cutoffs of `rows`."""
        spec = self.spec
        rows, table = _select_link_columns(spec, rows, table, source_name)
        rows = self.row_schema.apply(rows, source_name)
        table = self.table_schema.apply(table, spec.source_name)
        row_keys, table_keys = assign_key_codes(
            [rows[name] for name in spec.key_names],
            [table[name] for name in spec.foreign_key_names],
            spec.source_name,
            self.integer_key_names,
        )
        row_times = pl.ones(len(rows), eager=True)
        event_times = pl.zeros(len(table), eager=True)
        if spec.time:
            row_times, event_times = _to_times(rows[spec.time], table[spec.table_link_names[-1]])

        link_names = [KEY_COLUMN, TIME_COLUMN]
        row_links = pl.DataFrame({KEY_COLUMN: row_keys, TIME_COLUMN: row_times})
        cutoffs = row_links.drop_nulls().unique().sort(link_names).with_row_index(CUTOFF_COLUMN)
        row_cutoffs = row_links.join(cutoffs, on=link_names, how="left", maintain_order="left")
        events = (
            pl.LazyFrame({KEY_COLUMN: table_keys, TIME_COLUMN: event_times})
            .with_row_index(INDEX_COLUMN)
            .drop_nulls()
            .sort(*link_names, INDEX_COLUMN)
            .join_asof(
                cutoffs.lazy(),
                on=TIME_COLUMN,
                by=KEY_COLUMN,
                strategy="forward",
                allow_exact_matches=False,
                check_sortedness=False,
            )
            .drop_nulls(CUTOFF_COLUMN)
            .collect(engine="in-memory")
        )
        return Links(
            cutoffs=cutoffs,
            row_cutoffs=row_cutoffs[CUTOFF_COLUMN],
            events=events,
            key_count=row_keys.drop_nulls().n_unique(),
            matched_key_count=table_keys.drop_nulls().n_unique(),
        )


def to_numbers(column: pl.Series) -> pl.Series:
    """Return `column` as floats, with dates in days since 1970 and infinite values as null."""
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us") / _MICROSECONDS_PER_DAY
    values = column.to_physical().cast(pl.Float64)
    return values.set(values.is_infinite(), None)


def _to_times(row_times: pl.Series, event_times: pl.Series) -> tuple[pl.Series, pl.Series]:
    if event_times.dtype == pl.Date:
        # An event without a time of day may be later than a row of the same day.
        row_times = row_times.cast(pl.Date)
    return to_numbers(row_times), to_numbers(event_times)


def _select_link_columns(
    spec: Related, rows: pl.DataFrame, table: pl.DataFrame, source_name: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    purpose = f"which joins the related table {spec.name!r}"
    rows = match_column_names(rows, spec.row_link_names, source_name, purpose)
    purpose = "which joins it to the main table"
    return rows, match_column_names(table, spec.table_link_names, spec.source_name, purpose)


def _infer_schema(table: pl.DataFrame, names: list[str], source_name: str) -> Schema:
    cells = table.select(name for name in table.columns if name in (*names, LINE_COLUMN))
    parsed, parse_options = infer_types(cells, source_name)
    return Schema.from_table(parsed.select(names), parse_options)
