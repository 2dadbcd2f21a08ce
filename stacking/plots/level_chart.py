"""`LevelChart`: values by level over bars of exposure, and its Matplotlib figure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.plots.figure import (
    FULL_WIDTH_INCHES,
    GREY,
    HALF_WIDTH_INCHES,
    apply_style,
    shorten_label,
)

MAX_LEVEL_COUNT = 30
_MAX_LABEL_LENGTH = 22
_MAX_HALF_WIDTH_LEVEL_COUNT = 14
_AXIS_PADDING_FRACTION = 0.07


@dataclass(frozen=True, eq=False, kw_only=True)
class ChartSeries:
    """One value per level. A line joins the first `connected_count` values."""

    name: str
    values: np.ndarray
    colour: str
    connected_count: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class ChartBand:
    """One interval per level, around the first series."""

    name: str
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelChart:
    """The data of a chart by level. Values above `max_value` are clipped and marked."""

    labels: Sequence[str]
    series: Sequence[ChartSeries]
    y_label: str
    bar_heights: np.ndarray
    bar_name: str
    bar_labels: Sequence[str] = ()
    band: ChartBand | None = None
    x_label: str = ""
    max_value: float = np.inf
    reference_value: float | None = None

    @property
    def is_full_width(self) -> bool:
        return len(self.labels) > _MAX_HALF_WIDTH_LEVEL_COUNT

    def compute_y_limits(self) -> tuple[float, float]:
        """Return the lower and the upper end of the value axis."""
        arrays = [series.values for series in self.series]
        if self.band is not None:
            arrays += [self.band.lower, self.band.upper]
        if self.reference_value is not None:
            arrays.append(np.array([self.reference_value]))
        values = np.concatenate(arrays)
        values = np.minimum(values[np.isfinite(values)], self.max_value)
        if not len(values):
            return 0, 1
        lower = float(values.min())
        upper = float(values.max())
        if np.isclose(lower, upper, rtol=1e-9, atol=0):
            padding = _AXIS_PADDING_FRACTION * (abs(upper) or 1)
        else:
            padding = _AXIS_PADDING_FRACTION * (upper - lower)
        return lower - padding, upper + padding


def select_largest_levels(table: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `table` with the most exposure that a chart can show, in their order."""
    return table.filter(pl.col("exposure").rank("ordinal", descending=True) <= MAX_LEVEL_COUNT)


def shorten_levels(levels: Iterable[str]) -> list[str]:
    return [shorten_label(level, _MAX_LABEL_LENGTH) for level in levels]


def count_observed_levels(table: pl.DataFrame) -> int:
    """Return the number of levels before that of the missing values, which comes last."""
    return int((table["level"] != MISSING_LEVEL).sum())


def format_compact(value: float, digit_count: int = 4) -> str:
    """Format a number in few characters.

    >>> format_compact(0.25), format_compact(1500), format_compact(12_345, 2), format_compact(2e6)
    ('0.25', '1500', '12k', '2M')
    """
    value = float(f"{value:.{digit_count}g}") + 0.0
    for suffix, unit, minimum in (("G", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
        if abs(value) >= minimum:
            return f"{value / unit:g}{suffix}"
    return f"{value:g}"


@apply_style
def plot_level_chart(chart: LevelChart) -> Figure:
    """Return `chart` as a figure, with the values in its first axes and the bars in its second."""
    width = FULL_WIDTH_INCHES if chart.is_full_width else HALF_WIDTH_INCHES
    figure = Figure(figsize=(width, 3.8), layout="constrained")
    axes, bar_axes = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    x = np.arange(len(chart.labels))
    bottom, top = chart.compute_y_limits()
    for series in chart.series:
        axes.plot(x, series.values, "o", color=series.colour, markersize=4, label=series.name)
    for series in chart.series:
        axes.plot(series.values[: series.connected_count], color=series.colour)
        for index in np.flatnonzero(series.values > top):
            text = f"▲\n{format_compact(series.values[index], 2)}"
            axes.text(index, top, text, color=series.colour, size=7, ha="center", va="top")
    if band := chart.band:
        heights = np.minimum(band.upper, top) - band.lower
        colour = chart.series[0].colour
        axes.bar(x, heights, bottom=band.lower, color=colour, alpha=0.2, label=band.name)
    if chart.reference_value is not None:
        axes.axhline(chart.reference_value, color=GREY, linestyle=":")
    axes.set(ylim=(bottom, top), ylabel=chart.y_label)
    axes.legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=0.8, fontsize=8)

    bars = bar_axes.bar(x, chart.bar_heights, color=GREY, alpha=0.45)
    if chart.bar_labels:
        bar_axes.bar_label(bars, chart.bar_labels, size=7)
    bar_axes.set(xlabel=chart.x_label, ylabel=chart.bar_name)
    bar_axes.set_xticks(x, chart.labels, rotation=40, ha="right", rotation_mode="anchor")
    return figure
