"""Plots of the tables that benchmarks and searches return. Each shows the table's first metric."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from stacking.analysis.benchmark import POOLED_FOLD
from stacking.plots.figure import (
    BAR_HEIGHT_INCHES,
    COLOURS,
    FULL_WIDTH_INCHES,
    GREY,
    apply_style,
    create_figure,
    plot_bars,
    shorten_label,
)

_MAX_PATH_COUNT = 8
_MAX_BAR_COUNT = 20
_MIN_SECONDS = 0.01  # a logarithmic axis cannot show 0


@apply_style
def benchmark_boxes(scores: pl.DataFrame) -> Figure:
    """Plot the distribution over folds of each benchmark candidate's score.

    Parameters
    ----------
    scores
        The `scores` of a `benchmark` result.
    """
    table, metric = _select_first_metric(scores)
    label_columns = [
        name for name in ("learner", "encoding", "weight") if scores[name].n_unique() > 1
    ]
    is_single_fold = pl.col("fold").str.contains(r"^\d")
    candidates = (
        table.filter(is_single_fold)
        .with_columns(label=pl.concat_str(label_columns or ["learner"], separator=" / "))
        .partition_by("label")
    )
    height = 0.9 + BAR_HEIGHT_INCHES * max(len(candidates), 4)
    figure, axes = create_figure(metric, width=FULL_WIDTH_INCHES, height=height)
    axes.boxplot(
        [candidate["score"].drop_nans().to_numpy() for candidate in candidates],
        orientation="horizontal",
        whis=(0, 100),
        medianprops={"color": COLOURS[0], "linewidth": 2},
        boxprops={"color": GREY},
        whiskerprops={"color": GREY},
        capprops={"color": GREY},
    )
    labels = [shorten_label(candidate["label"][0], 60) for candidate in candidates]
    axes.set_yticks(range(1, len(candidates) + 1), labels)
    axes.invert_yaxis()
    return figure


@apply_style
def error_against_time(scores: pl.DataFrame) -> Figure:
    """Plot each benchmark candidate's pooled score against its CPU time.

    Parameters
    ----------
    scores
        The `scores` of a `benchmark` result.
    """
    table, metric = _select_first_metric(scores)
    points = table.filter(pl.col("fold") == POOLED_FOLD).select(
        series="learner", x=pl.col("seconds").clip(_MIN_SECONDS), y="score"
    )
    return _plot_series(points, "CPU seconds", metric, line_format="o")


@apply_style
def learning_curves(table: pl.DataFrame) -> Figure:
    """Plot each learner's score against the fraction of rows that it is trained on.

    Parameters
    ----------
    table
        The result of `learning_curve`.
    """
    scores, metric = _select_first_metric(table)
    points = scores.select(series="learner", x="share", y="score")
    return _plot_series(points, "fraction of the rows", metric, line_format="o-", log_x=False)


@apply_style
def tree_curves(table: pl.DataFrame) -> Figure:
    """Plot each learner's score against its number of trees.

    Parameters
    ----------
    table
        One result of `tree_curve`, or several concatenated.
    """
    points = table.select(series="learner", x="trees", y="score")
    return _plot_series(points, "trees", table["metric"][0], line_format=".-")


@apply_style
def penalty_paths(table: pl.DataFrame) -> Figure:
    """Plot the coefficients of the first eight terms against the penalty.

    Parameters
    ----------
    table
        The result of `penalty_path`.
    """
    first_terms = table["term"].unique(maintain_order=True).head(_MAX_PATH_COUNT)
    paths = table.filter(pl.col("term").is_in(first_terms.implode()))
    points = paths.select(series="term", x="penalty", y="estimate")
    return _plot_series(points, "penalty", "coefficient", line_format="-")


@apply_style
def selection_frequencies(table: pl.DataFrame) -> Figure:
    """Plot the selection frequencies of the first 20 columns.

    Parameters
    ----------
    table
        The result of `stability_selection`.
    """
    rows = table.head(_MAX_BAR_COUNT)
    return plot_bars(rows["column"].to_list(), 100 * rows["frequency"], "selection frequency (%)")


def _select_first_metric(scores: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    metric = scores["metric"][0]
    return scores.filter(pl.col("metric") == metric), metric


def _plot_series(
    points: pl.DataFrame, x_label: str, y_label: str, *, line_format: str, log_x: bool = True
) -> Figure:
    """Plot the columns `x` and `y` of `points`, with one line per value of `series`."""
    figure, axes = create_figure(x_label, y_label, width=5.2, height=3)
    lines = []
    labels = []
    for series in points.partition_by("series"):
        lines += axes.plot(series["x"], series["y"], line_format)
        labels.append(shorten_label(series["series"][0], 22))
    if log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
