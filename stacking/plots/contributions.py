"""Plots of the contributions of input columns to predictions."""

import numpy as np
from matplotlib.figure import Figure

from stacking.analysis.contributions import ContributionSummary, RowExplanation
from stacking.core.formatting import format_value
from stacking.plots.figure import (
    BAR_HEIGHT_INCHES,
    COLOURS,
    GREY,
    apply_style,
    create_figure,
    plot_bars,
    shorten_label,
)


@apply_style
def plot_mean_contributions(summary: ContributionSummary, max_column_count: int = 12) -> Figure:
    """Plot the columns with the largest mean absolute contribution."""
    table = summary.table.head(max_column_count)
    return plot_bars(
        table["column"].to_list(), table["mean_absolute_contribution"], "mean absolute contribution"
    )


@apply_style
def plot_row_contributions(row: RowExplanation, max_column_count: int = 8) -> Figure:
    """Plot a waterfall from the base value to a row's prediction, with the largest steps first."""
    labels, steps = list_largest_contributions(row, max_column_count)
    height = 1.1 + BAR_HEIGHT_INCHES * max(len(steps), 3)
    figure, axes = create_figure(shorten_label(row.output_name), height=height)
    axes.use_sticky_edges = False
    starts = row.base_value + np.cumsum(steps) - steps
    colours = [COLOURS[1] if step > 0 else COLOURS[0] for step in steps]
    axes.barh(range(len(steps)), steps, left=starts, height=0.7, color=colours)
    axes.axvline(row.base_value, color=GREY, linewidth=1, linestyle=":")
    axes.axvline(row.prediction, color=GREY, linewidth=1)
    axes.set_yticks(range(len(steps)), labels)
    axes.invert_yaxis()
    axes.set_title(
        f"Row {row.source_row + 1:,}: from {format_value(row.base_value)} "
        f"to {format_value(row.prediction)}"
    )
    return figure


def list_largest_contributions(
    row: RowExplanation, max_column_count: int = 8
) -> tuple[list[str], list[float]]:
    """Return the labels and values of the largest contributions, and then the sum of the rest."""
    shown = row.table.head(max_column_count)
    labels = [
        shorten_label(name, 22) + ("" if value is None else f" = {shorten_label(value, 14)}")
        for name, value in shown.select("column", "value").rows()
    ]
    steps = shown["contribution"].to_list()
    other_contributions = row.table["contribution"][max_column_count:]
    if len(other_contributions):
        labels.append(f"{len(other_contributions)} other column(s)")
        steps.append(other_contributions.sum())
    return labels, steps
