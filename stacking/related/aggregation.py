"""Computing aggregates in time and memory that are linear in the related rows.

Each related row is summarised once, at its first cutoff. A key's summaries are then accumulated
over its cutoffs, so that no row is repeated for each main row that reads it.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched

import polars as pl

from stacking.related.aggregates import Aggregate
from stacking.related.keys import KEY_COLUMN
from stacking.related.links import CUTOFF_COLUMN, TIME_COLUMN, Links, to_numbers
from stacking.tables.categories import encode_categories, normalise_categories

# The related rows times the aggregates of one query, which bounds its memory.
_MAX_BATCH_VALUE_COUNT = 20_000_000
_CATEGORY_FUNCTIONS = ("distinct count", "last category", "missing count")
_ADDITIVE_FUNCTIONS = ("count", "sum", "distinct count", "missing count")


@dataclass
class _Query:
    """The expressions of one query. Each method returns a statistic of all rows up to a cutoff."""

    is_cumulative: bool
    inputs: list[pl.Expr] = field(default_factory=list)
    summaries: list[pl.Expr] = field(default_factory=list)

    def add_sum(self, values: pl.Expr) -> pl.Expr:
        sums = self._add_summary(values, pl.Expr.sum).fill_null(0)
        return self._accumulate(sums, sums.cum_sum())

    def add_min(self, values: pl.Expr) -> pl.Expr:
        minimums = self._add_summary(values, pl.Expr.min)
        return self._accumulate(minimums, minimums.cum_min().forward_fill())

    def add_max(self, values: pl.Expr) -> pl.Expr:
        maximums = self._add_summary(values, pl.Expr.max)
        return self._accumulate(maximums, maximums.cum_max().forward_fill())

    def add_last(self, values: pl.Expr) -> pl.Expr:
        lasts = self._add_summary(values, lambda column: column.last(ignore_nulls=True))
        return self._accumulate(lasts, lasts.forward_fill())

    def add_first(self, values: pl.Expr) -> pl.Expr:
        firsts = self._add_summary(values, lambda column: column.first(ignore_nulls=True))
        earliest = pl.when(firsts.cum_count() > 0).then(firsts.first(ignore_nulls=True))
        return self._accumulate(firsts, earliest)

    def _add_summary(self, values: pl.Expr, summarise: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        name = str(len(self.inputs))
        self.inputs.append(values.alias(name))
        self.summaries.append(summarise(pl.col(name)))
        return pl.col(name)

    def _accumulate(self, summary: pl.Expr, cumulative: pl.Expr) -> pl.Expr:
        return cumulative.over(KEY_COLUMN) if self.is_cumulative else summary


def compute_aggregates(
    aggregates: Sequence[Aggregate], table: pl.DataFrame, links: Links
) -> pl.DataFrame:
    """Return `aggregates` for each main row. `table` has the typed rows of `links.events`."""
    levels_by_name: dict[str, list[str]] = defaultdict(list)
    for aggregate in aggregates:
        if aggregate.category and aggregate.level:
            levels = levels_by_name[aggregate.category]
            if aggregate.level not in levels:
                levels.append(aggregate.level)
    events = links.events.with_columns(**_encode_events(aggregates, table, levels_by_name))
    is_cumulative = links.cutoffs[KEY_COLUMN].is_duplicated().any()
    columns = []
    batch_size = max(1, _MAX_BATCH_VALUE_COUNT // max(len(events), 1))
    for batch in batched(aggregates, batch_size, strict=False):
        query = _Query(is_cumulative)
        outputs = [_build_output(aggregate, query, levels_by_name) for aggregate in batch]
        summaries = (
            events.lazy()
            .select(pl.col(CUTOFF_COLUMN).set_sorted(), *query.inputs)
            .group_by(CUTOFF_COLUMN)
            .agg(query.summaries)
        )
        # The streaming engine adds floats in an order that depends on the threads.
        values = (
            links.cutoffs.lazy()
            .join(summaries, on=CUTOFF_COLUMN, how="left", maintain_order="left")
            .select(outputs)
            .collect(engine="in-memory")
        )
        for aggregate, column in zip(batch, values, strict=True):
            column = column.gather(links.row_cutoffs)
            is_additive = aggregate.function in _ADDITIVE_FUNCTIONS
            columns.append(column.fill_null(0) if is_additive else column)
    return pl.DataFrame(columns)


def _encode_events(
    aggregates: Sequence[Aggregate], table: pl.DataFrame, levels_by_name: dict[str, list[str]]
) -> dict[str, pl.Series]:
    """Return the columns that `aggregates` read: as "number", as "raw", and as level "code"."""
    columns = {}
    for aggregate in aggregates:
        if not aggregate.column:
            continue
        if aggregate.function in _CATEGORY_FUNCTIONS:
            columns[f"raw {aggregate.column}"] = table[aggregate.column]
        elif f"number {aggregate.column}" not in columns:
            columns[f"number {aggregate.column}"] = to_numbers(table[aggregate.column])
    for name, levels in levels_by_name.items():
        codes = pl.Series(encode_categories(table[name], tuple(levels)), nan_to_null=True)
        columns[f"code {name}"] = codes.fill_null(-1).cast(pl.Int8)
    return columns


def _build_output(
    aggregate: Aggregate, query: _Query, levels_by_name: dict[str, list[str]]
) -> pl.Expr:
    if aggregate.function == "last category":
        last_values = query.add_last(pl.col(f"raw {aggregate.column}"))
        return normalise_categories(last_values).alias(aggregate.name)
    is_selected = pl.col(CUTOFF_COLUMN).is_not_null()
    values = pl.col(f"number {aggregate.column}")
    if aggregate.category and aggregate.level:
        code = levels_by_name[aggregate.category].index(aggregate.level)
        is_selected = pl.col(f"code {aggregate.category}") == code
        values = pl.when(is_selected).then(values)
    statistic = _build_statistic(aggregate, query, values, is_selected)
    return statistic.cast(pl.Float32).fill_nan(None).alias(aggregate.name)


def _build_statistic(
    aggregate: Aggregate, query: _Query, values: pl.Expr, is_selected: pl.Expr
) -> pl.Expr:
    raw_values = pl.col(f"raw {aggregate.column}")
    time = pl.col(TIME_COLUMN)
    match aggregate.function:
        case "count":
            return query.add_sum(is_selected)
        case "fraction":
            return query.add_sum(is_selected) / query.add_sum(time.is_not_null())
        case "missing count":
            return query.add_sum(raw_values.is_null())
        case "distinct count":
            is_first = pl.struct(KEY_COLUMN, raw_values).is_first_distinct()
            return query.add_sum(is_first & raw_values.is_not_null())
        case "time since last":
            return time - query.add_max(time)
        case "time since first":
            return time - query.add_min(time)
        case "sum":
            return query.add_sum(values)
        case "mean":
            return query.add_sum(values) / query.add_sum(values.is_not_null())
        case "min":
            return query.add_min(values)
        case "max":
            return query.add_max(values)
        case "range":
            return query.add_max(values) - query.add_min(values)
        case "first":
            return query.add_first(values)
        case "last":
            return query.add_last(values)
        case "std":
            # Subtracting the key's first value prevents cancellation in the sum of squares.
            deviations = values - values.first(ignore_nulls=True).over(KEY_COLUMN)
            count = query.add_sum(values.is_not_null()).cast(pl.Float64)
            squares = query.add_sum(deviations**2) - query.add_sum(deviations) ** 2 / count
            return (squares.clip(0) / (count - 1)).sqrt()
    raise ValueError(f"There is no aggregate function {aggregate.function!r}.")
