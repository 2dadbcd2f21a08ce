"""Plots of a stage's feature importance and partial dependence."""

from collections.abc import Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stacking.analysis.feature_effects import build_dependence_table, select_important_features
from stacking.analysis.importance import compute_feature_importance
from stacking.plots.figure import FULL_WIDTH_INCHES, apply_style, plot_bars, shorten_label
from stacking.stacks.model import Model


@apply_style
def importance(model: Model, stage: str, most: int = 12) -> Figure:
    """Plot a stage's feature importance.

    Parameters
    ----------
    model
        A fitted model.
    stage
        The name of a stage.
    most
        The maximum number of features to show.
    """
    table = compute_feature_importance(model, stage).head(most)
    return plot_bars(table["column"].to_list(), 100 * table["share"], "feature importance (%)")


@apply_style
def effects(model: Model, stage: str, columns: Sequence[str] | None = None) -> Figure:
    """Plot partial dependence: a stage's mean prediction as one column varies.

    Parameters
    ----------
    model
        A fitted model.
    stage
        The name of a stage.
    columns
        The inputs to vary. The default is the three most important features.
    """
    if columns is None:
        columns = select_important_features(model, stage, compute_feature_importance(model, stage))
    return plot_dependence(build_dependence_table(model, stage, columns))


@apply_style
def plot_dependence(table: pl.DataFrame) -> Figure:
    """Plot a table from `build_dependence_table`."""
    column_tables = table.partition_by("column")
    figure = Figure(figsize=(FULL_WIDTH_INCHES, 2.9), layout="tight")
    figure.subplots(1, max(len(column_tables), 1), sharey=True)
    for axes, column_table in zip(figure.axes, column_tables, strict=False):
        _draw_partial_dependence(axes, column_table)
    figure.axes[0].set_ylabel("mean prediction")
    if classes := table["class"].drop_nulls().unique(maintain_order=True).to_list():
        labels = [shorten_label(name, 12) for name in classes]
        last_axes = figure.axes[-1]
        last_axes.legend(last_axes.lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _draw_partial_dependence(axes: Axes, table: pl.DataFrame) -> None:
    class_count = table["class"].n_unique()
    means = table["mean"].to_numpy().reshape(-1, class_count)
    grid = table.gather_every(class_count)
    axes.set_title(shorten_label(table["column"][0], 36))
    axes.locator_params(nbins=5)
    if grid["level"].count():
        axes.plot(range(len(grid)), means, "o")
        labels = [shorten_label(level, 12) for level in grid["level"]]
        axes.set_xticks(range(len(grid)), labels, rotation=35, ha="right")
    else:
        axes.plot(grid["value"].to_numpy(), means, ".-")
