"""The plot of a GLM stage's relativities."""

import polars as pl
from matplotlib.figure import Figure

from stacking.analysis.binning import get_natural_sort_key
from stacking.analysis.rating import rating_table
from stacking.core.errors import StackingError, format_values
from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.plots.figure import COLOURS, shorten_label
from stacking.plots.level_chart import (
    ChartBand,
    ChartSeries,
    LevelChart,
    count_observed_levels,
    plot_level_chart,
    select_largest_levels,
    shorten_levels,
)
from stacking.stacks.model import Model

# An interval that ends above this multiple of every relativity is clipped.
_MAX_INTERVAL_MULTIPLE = 1.5


def relativities(model: Model, stage: str, factor: str) -> Figure:
    """Plot a factor's relativities with their 95% intervals, over bars of exposure.

    Parameters
    ----------
    model
        A fitted or loaded model.
    stage
        The name of a stage that has a `rating_table`.
    factor
        The name of a banded or categorical factor of that stage.
    """
    tables = {table["factor"][0]: table for table in split_by_factor(rating_table(model, stage))}
    if factor not in tables:
        raise StackingError(
            f"Stage {stage!r} has no relativities by level of {factor!r}. It has them for "
            f"{format_values(tables) or 'no factor'}."
        )
    chart = build_relativity_chart(
        tables[factor],
        is_ordered=any(column.name == factor and not column.levels for column in model.columns),
        objective_name=model.fold_states[0][stage].objective.kind,
        x_label=shorten_label(factor, 50),
    )
    return plot_level_chart(chart)


def split_by_factor(table: pl.DataFrame) -> list[pl.DataFrame]:
    """Return the observed levels of each stage and factor of a rating table, except slopes."""
    is_slope = (pl.col("level") == "(per unit)").any().over("stage", "factor")
    levels = table.filter(pl.col("level").is_not_null(), pl.col("exposure") > 0, ~is_slope)
    return levels.partition_by("stage", "factor")


def build_relativity_chart(
    table: pl.DataFrame, *, is_ordered: bool, objective_name: str | None, x_label: str = ""
) -> LevelChart:
    """Return the chart of one table from `split_by_factor`."""
    table = select_largest_levels(table)
    if not is_ordered:
        keys = [(level == MISSING_LEVEL, get_natural_sort_key(level)) for level in table["level"]]
        table = table[sorted(range(len(table)), key=keys.__getitem__)]
    exposure, relativity, lower, upper = (
        table[name].cast(pl.Float64).to_numpy()
        for name in ("exposure", "relativity", "lower", "upper")
    )
    series = ChartSeries(
        name="relativity",
        values=relativity,
        colour=COLOURS[0],
        connected_count=count_observed_levels(table) if is_ordered else 0,
    )
    # A thin level of an unpenalised GLM can have an interval up to the largest float.
    max_value = _MAX_INTERVAL_MULTIPLE * max(1, relativity.max())
    return LevelChart(
        labels=shorten_levels(table["level"]),
        series=[series],
        band=ChartBand(name="95% interval", lower=lower, upper=upper),
        x_label=x_label,
        y_label="relativity",
        max_value=max_value,
        reference_value=1,
        bar_heights=exposure,
        bar_name="claims" if objective_name == "gamma" else "exposure",
    )
