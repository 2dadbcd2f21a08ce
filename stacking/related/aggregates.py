"""Selecting the aggregates of a one-to-many table from its column types, up to a limit."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl

from stacking.audit.ids import is_integer_valued, is_named_like_id
from stacking.serialization.registry import storable
from stacking.tables.categories import normalise_categories

MAX_AGGREGATE_COUNT = 500
_MAX_LEVEL_COUNT = 20
_MAX_DISCRETE_VALUE_COUNT = 10
# Trees overfit the codes of a category with more levels.
_MAX_LAST_LEVEL_COUNT = 100
_NUMERIC_FUNCTIONS = ("mean", "last", "sum", "max", "min", "std", "first")


@storable
@dataclass(frozen=True)
class Aggregate:
    """A `function` of `column` over a row's related rows, or those whose `category` is `level`."""

    function: str
    column: str | None = None
    category: str | None = None
    level: str | None = None

    @property
    def name(self) -> str:
        name = f"{self.column or 'row'} {self.function}"
        return f"{name} where {self.category}={self.level}" if self.category else name

    @property
    def source_names(self) -> list[str]:
        """The columns of the related table that it reads."""
        return [name for name in (self.column, self.category) if name]


def plan_aggregates(
    table: pl.DataFrame, categorical_names: Collection[str], has_time: bool
) -> list[Aggregate]:
    """Return the aggregates of the typed `table` in order of priority, and at most the limit."""
    numeric_names = []
    date_names = []
    levels_by_name = {}
    category_aggregates = []
    for column in table:
        is_code = is_integer_valued(column) and is_named_like_id(column.name)
        if column.dtype in (pl.Date, pl.Datetime):
            date_names.append(column.name)
        elif column.dtype == pl.String or is_code or column.name in categorical_names:
            levels_by_name[column.name] = _find_frequent_levels(column)
            category_aggregates.append(Aggregate("distinct count", column.name))
            if column.n_unique() <= _MAX_LAST_LEVEL_COUNT:
                category_aggregates.append(Aggregate("last category", column.name))
        else:
            numeric_names.append(column.name)
            if is_integer_valued(column) and 2 < column.n_unique() <= _MAX_DISCRETE_VALUE_COUNT:
                levels_by_name[column.name] = _find_frequent_levels(column)

    aggregates = [Aggregate("count")]
    if has_time:
        aggregates += [Aggregate("time since last"), Aggregate("time since first")]
    aggregates += [Aggregate(name, date) for date in date_names for name in ("max", "min", "range")]
    aggregates += [Aggregate("mean", name) for name in numeric_names]
    aggregates += category_aggregates
    aggregates += [
        Aggregate(function, name) for function in _NUMERIC_FUNCTIONS[1:] for name in numeric_names
    ]
    aggregates += [
        Aggregate("missing count", column.name) for column in table if column.has_nulls()
    ]
    levels = list(_interleave_levels(levels_by_name))
    for function in ("count", "fraction"):
        aggregates += [Aggregate(function, None, category, level) for category, level in levels]
    for category, level in levels[:MAX_AGGREGATE_COUNT]:
        aggregates += [
            Aggregate(function, name, category, level)
            for name in numeric_names
            for function in ("sum", "mean")
            if name != category
        ]
    return aggregates[:MAX_AGGREGATE_COUNT]


def _find_frequent_levels(column: pl.Series) -> list[str]:
    counts = column.rename("level").value_counts()
    counts = counts.with_columns(normalise_categories(counts["level"])).drop_nulls()
    levels = counts.sort("count", "level", descending=[True, False])["level"]
    return levels.unique(maintain_order=True).head(_MAX_LEVEL_COUNT).to_list()


def _interleave_levels(levels_by_name: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Yield each column's most frequent level, then each one's second, and so on."""
    for rank in range(_MAX_LEVEL_COUNT):
        for name, levels in levels_by_name.items():
            if rank < len(levels):
                yield name, levels[rank]
