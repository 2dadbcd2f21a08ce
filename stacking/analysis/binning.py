"""Grouping a column's values into labelled bins."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from stacking.learners.design_matrix import MISSING_LEVEL

OTHER_LEVEL = "(other)"
_MAX_SAMPLE_ROW_COUNT = 50_000
# The tails, such as the youngest drivers, get bins of this fraction of the usual size.
_TAIL_BIN_FRACTION = 0.25
# The calendar periods from the shortest to the longest, each with the format of its label.
_PERIOD_FORMATS = {
    "1h": "%Y-%m-%d %Hh",
    "1d": "%Y-%m-%d",
    "1w": "%Y-%m-%d",
    "1mo": "%Y-%m",
    "1q": "%Y Q%q",
}


@dataclass(frozen=True, eq=False)
class Bins:
    """Each row's bin index, and the labels of the bins. The last bin is for missing values."""

    indices: np.ndarray
    labels: list[str]


def assign_bins(column: pl.Series, quantile_count: int = 10, max_level_count: int = 50) -> Bins:
    """Group the values of `column`.

    Numbers are cut at round values near `quantile_count` quantiles, and dates into calendar
    periods. Up to twice that many distinct values get a bin each. Categories beyond the
    `max_level_count` most frequent ones share a bin.
    """
    if column.dtype in (pl.Date, pl.Datetime):
        return _assign_periods(column, quantile_count)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return _assign_intervals(column.to_physical(), quantile_count)
    return _assign_levels(column.cast(pl.String), max_level_count)


def get_natural_sort_key(text: str) -> list[str | int]:
    """Return a key that orders the digits in `text` by their value.

    >>> sorted(["B10", "B2", "A"], key=get_natural_sort_key)
    ['A', 'B2', 'B10']
    """
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _assign_levels(column: pl.Series, max_level_count: int) -> Bins:
    counts = column.alias("level").drop_nulls().value_counts()
    ranked_levels = counts.sort("count", "level", descending=[True, False])["level"]
    levels = sorted(ranked_levels.head(max_level_count), key=get_natural_sort_key)
    codes = column.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64)
    indices = codes.fill_null(len(levels)) + column.is_null()
    return Bins(indices.to_numpy(), [*levels, OTHER_LEVEL, MISSING_LEVEL])


def _assign_periods(column: pl.Series, quantile_count: int) -> Bins:
    times = column.cast(pl.Datetime) if column.dtype == pl.Date else column
    distinct_times = times.drop_nulls().unique()
    for period, label_format in _PERIOD_FORMATS.items():
        if period == "1h" and not distinct_times.dt.hour().sum():
            continue
        starts = distinct_times.dt.truncate(period).unique().sort()
        if len(starts) <= 2 * quantile_count:
            indices = times.dt.truncate(period).rank("dense").fill_null(len(starts) + 1) - 1
            labels = starts.dt.strftime(label_format).to_list()
            return Bins(indices.cast(pl.Int64).to_numpy(), [*labels, MISSING_LEVEL])
    return _assign_intervals(times.dt.year(), quantile_count)


def _assign_intervals(column: pl.Series, quantile_count: int) -> Bins:
    values = column.cast(pl.Float64).to_numpy()
    is_observed = np.isfinite(values)
    distinct_values = pl.Series(values[is_observed]).unique().to_numpy()
    if len(distinct_values) <= 2 * quantile_count:
        lower_edges = np.sort(distinct_values)
        labels = [_format_number(edge) for edge in lower_edges]
    else:
        is_integer = bool((distinct_values % 1 == 0).all())
        edges = _select_edges(values[is_observed], quantile_count, is_integer)
        lower_edges = np.r_[distinct_values.min(), edges]
        labels = _format_intervals(lower_edges, distinct_values.max(), is_integer)
    indices = np.searchsorted(lower_edges, values, "right") - 1
    indices[~is_observed] = len(lower_edges)
    return Bins(indices, [*labels, MISSING_LEVEL])


def _select_edges(values: np.ndarray, quantile_count: int, is_integer: bool) -> np.ndarray:
    """Return round lower edges of all bins but the first. A frequent value gets its own bin."""
    sample = values[:: 1 + len(values) // _MAX_SAMPLE_ROW_COUNT]
    distinct_values, counts = np.unique(sample, return_counts=True)
    positions = [_TAIL_BIN_FRACTION, *range(1, quantile_count), quantile_count - _TAIL_BIN_FRACTION]
    usual_bin_size = len(sample) / quantile_count
    quantile_indices = np.searchsorted(counts.cumsum(), np.multiply(positions, usual_bin_size))
    edge_indices = np.union1d(quantile_indices + 1, np.flatnonzero(counts > usual_bin_size))
    edges = distinct_values[edge_indices[(edge_indices > 0) & (edge_indices < len(counts))]]

    lower_gaps = np.diff(edges, prepend=distinct_values[0])
    gaps = np.minimum(lower_gaps, np.r_[lower_gaps[1:], np.inf])
    rounded_edges = []
    for edge, gap in zip(edges.tolist(), gaps, strict=True):
        decimal_count = -int(np.floor(np.log10(gap / 2)))
        rounded_edges.append(round(edge, min(decimal_count, 0) if is_integer else decimal_count))
    return np.unique([edge for edge in rounded_edges if edge <= values.max()])


def _format_intervals(lower_edges: np.ndarray, maximum: float, is_integer: bool) -> list[str]:
    if len(lower_edges) == 1:
        return [_format_range(lower_edges[0], maximum)]
    if is_integer:
        bounds = pairwise([*lower_edges, maximum + 1])
        return [_format_range(lower, upper - 1) for lower, upper in bounds]
    return [
        f"< {_format_number(lower_edges[1])}",
        *(_format_range(lower, upper) for lower, upper in pairwise(lower_edges[1:])),
        f"≥ {_format_number(lower_edges[-1])}",
    ]


def _format_range(lower: float, upper: float) -> str:
    if lower == upper:
        return _format_number(lower)
    return f"{_format_number(lower)} to {_format_number(upper)}"


def _format_number(value: float) -> str:
    # A value that was stored in single precision has noise from its eighth digit.
    return f"{value + 0.0:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.7g}"
