"""The plot of the cost of transparency."""

import polars as pl
from matplotlib.figure import Figure

from stacking.plots.figure import (
    BAR_HEIGHT_INCHES,
    COLOURS,
    FULL_WIDTH_INCHES,
    GREY,
    TEXT_COLOUR,
    apply_style,
    create_figure,
    shorten_label,
)

_INTERVAL_Z_SCORE = 1.96


@apply_style
def transparency_cost(table: pl.DataFrame) -> Figure:
    """Plot the boosted model's lift over the tariff, in total and by term, with 95% intervals.

    Parameters
    ----------
    table
        The result of `compute_transparency_cost`.
    """
    figure, axes = create_figure(
        "lift over the tariff, with its 95% interval",
        width=FULL_WIDTH_INCHES,
        height=0.8 + BAR_HEIGHT_INCHES * max(len(table), 3),
    )
    positions = range(len(table))
    axes.barh(
        positions,
        table["lift"].to_numpy(),
        height=0.7,
        xerr=_INTERVAL_Z_SCORE * table["lift_se"].to_numpy(),
        color=[COLOURS[1], *[COLOURS[0]] * (len(table) - 1)],
        error_kw={"ecolor": TEXT_COLOUR, "elinewidth": 1},
    )
    axes.axvline(0, color=GREY, linewidth=1)
    axes.set_yticks(positions, [shorten_label(term, 44) for term in table["term"]])
    axes.invert_yaxis()
    return figure
