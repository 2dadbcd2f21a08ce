"""The selection of the report's figures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.figure import Figure

from stacking import plots
from stacking.analysis.actual_expected import compute_lift_table, select_frequency_totals
from stacking.plots.feature_effects import plot_dependence
from stacking.plots.figure import FULL_WIDTH_INCHES, render_svg
from stacking.plots.level_chart import MAX_LEVEL_COUNT, LevelChart, format_compact
from stacking.plots.scores import plot_fold_scores
from stacking.plots.totals import (
    build_double_lift_chart,
    build_factor_chart,
    build_lift_chart,
    build_period_score_chart,
    build_totals_chart,
)
from stacking.report.bar_svg import render_bar_svg
from stacking.report.content import ReportContent
from stacking.report.level_svg import render_level_svg
from stacking.scoring.predictions import OutputKind, infer_output_kind
from stacking.scoring.results import Score

_MAX_FACTOR_COUNT = 20
# The study tables that are shown as plots: the table's name, the title and the plot function.
_STUDY_PLOTS: list[tuple[str, str, Callable[[pl.DataFrame], Figure]]] = [
    ("benchmark", "Scores per fold", plots.benchmark_boxes),
    ("benchmark", "Error against time", plots.error_against_time),
    ("learning_curves", "Learning curves", plots.learning_curves),
    ("tree_curves", "Error against the number of trees", plots.tree_curves),
    ("penalty_path", "Penalty path", plots.penalty_paths),
    ("selection", "Selection frequencies", plots.selection_frequencies),
]
PLOTTED_TABLE_NAMES = frozenset(table_name for table_name, _, _ in _STUDY_PLOTS)


@dataclass(frozen=True)
class ReportFigure:
    """A figure that is rendered for the template."""

    title: str
    svg: Markup
    is_full_width: bool


def render_figure(title: str, figure: Figure | LevelChart) -> ReportFigure:
    if isinstance(figure, LevelChart):
        return ReportFigure(title, render_level_svg(figure), figure.is_full_width)
    # Matplotlib escapes the text that it writes into an SVG.
    svg = Markup(render_svg(figure))
    return ReportFigure(title, svg, is_full_width=figure.get_figwidth() >= FULL_WIDTH_INCHES)


def render_prediction_figures(content: ReportContent) -> list[ReportFigure]:
    """Render the plots of predictions against outcomes that suit the first target's task."""
    evaluation = content.evaluation
    scored = evaluation.scored
    target = scored.scorer.targets[0]
    metric = scored.scorer.metric
    output_kind = infer_output_kind(scored.raw_predictions[0])
    figures: dict[str, Figure | LevelChart] = {}
    if target.task == "binary" and output_kind is not OutputKind.LABEL:
        if {0, 1} <= set(np.unique(scored.scorer.truths[0])):  # new rows may have one class
            figures["ROC curve"] = plots.roc(scored)
        figures["Calibration"] = plots.calibration(scored)
        figures["Cost against the threshold"] = plots.cost_curve(scored, metric.costs or (1, 1))
    if target.task == "multiclass" and output_kind is OutputKind.CLASS_PROBABILITIES:
        figures["Calibration of the most probable class"] = plots.calibration(scored)
    if target.task in ("multiclass", "change") or metric.reads == "label":
        figures["Confusion matrix"] = plots.confusion(scored)
    tables = content.evaluation_tables
    if "lift" in tables:
        figures["Lift"] = build_lift_chart(tables["lift"], evaluation)
    elif not target.classes:
        figures["Actual against expected"] = build_lift_chart(
            compute_lift_table(evaluation), evaluation
        )
    if "double_lift" in tables:
        title = f"Double lift against {evaluation.baseline_name}"
        figures[title] = build_double_lift_chart(tables["double_lift"], evaluation)
    if target.task in ("count", "amount"):
        figures["Lorenz curve"] = plots.lorenz(scored)
    if len(content.scores["folds"]) > 1:
        figures["Scores per fold"] = plot_fold_scores(_to_score(content.scores))
    return [render_figure(title, figure) for title, figure in figures.items()]


def _to_score(scores: Mapping[str, Any]) -> Score:
    return Score(**{field.name: scores[field.name] for field in fields(Score)})


def render_period_figures(content: ReportContent) -> list[ReportFigure]:
    """Render the scores by period, and for claims actual against expected."""
    table = content.evaluation_tables.get("periods")
    if table is None:
        return []
    evaluation = content.evaluation
    figures = [render_figure("Scores", build_period_score_chart(table, evaluation))]
    if evaluation.has_claims:
        figures.insert(
            0, render_figure("Actual against expected", build_totals_chart(table, evaluation))
        )
    return figures


def render_factor_figures(content: ReportContent) -> dict[str, list[ReportFigure]]:
    """Render actual against expected by factor, by the heading of the quantity."""
    table = content.evaluation_tables.get("actual_expected")
    if table is None:
        return {}
    tables = {"Actual against expected by factor": table}
    # Large claims hide in the amounts what the counts show clearly.
    if "claims_expected" in table.columns:
        tables["Claim frequency: actual against expected"] = select_frequency_totals(table)
    return {heading: _render_factors(table, content) for heading, table in tables.items()}


def _render_factors(table: pl.DataFrame, content: ReportContent) -> list[ReportFigure]:
    """Render the requested factors, or else those that fit worst."""
    factor_tables = table.partition_by("factor")
    if not content.factor_names:
        factor_tables = [table for table in factor_tables if len(table) > 1]
        factor_tables.sort(key=_compute_misfit, reverse=True)
        factor_tables = factor_tables[:_MAX_FACTOR_COUNT]
    return [
        render_figure(
            format_level_title(table["factor"][0], len(table)),
            build_factor_chart(table, content.evaluation),
        )
        for table in factor_tables
    ]


def format_level_title(factor_name: str, level_count: int) -> str:
    """Return the title of a chart by level, which says if the chart omits levels."""
    if level_count <= MAX_LEVEL_COUNT:
        return factor_name
    return f"{factor_name}: the {MAX_LEVEL_COUNT} levels with the most exposure"


def _compute_misfit(table: pl.DataFrame) -> float:
    """Return the exposure-weighted mean of the squared deviations, in widths of the band."""
    band_width = pl.col("expected_upper") - pl.col("expected_lower")
    squared_deviation = ((pl.col("actual") - pl.col("expected")) / band_width) ** 2
    weighted = (squared_deviation * pl.col("exposure")).filter(band_width > 0)
    return table.select(weighted.sum() / pl.sum("exposure")).item()


def render_study_figures(tables: Mapping[str, pl.DataFrame]) -> list[ReportFigure]:
    """Render the plots of those `tables` that have one."""
    return [
        render_figure(title, plot_table(tables[table_name]))
        for table_name, title, plot_table in _STUDY_PLOTS
        if table_name in tables
    ]


def render_importance_figures(model_tables: Mapping[str, pl.DataFrame]) -> list[ReportFigure]:
    """Render the stages' feature importance, and the first stage's partial dependence."""
    if "importance" not in model_tables:
        return []
    figures = [
        _render_bars(table["stage"][0], table["column"], table["share"], "{:.1%}".format)
        for table in model_tables["importance"].partition_by("stage")
    ]
    if len(dependence := model_tables["dependence"]):
        title = f"Partial dependence of {dependence['stage'][0]}"
        figures.append(render_figure(title, plot_dependence(dependence)))
    return figures


def render_contribution_figures(model_tables: Mapping[str, pl.DataFrame]) -> list[ReportFigure]:
    """Render the mean absolute contributions, and the contributions of single rows."""
    if "contributions" not in model_tables:
        return []
    summary = model_tables["contributions"]
    title = f"Mean absolute contribution to {summary['target'][0]}, in {summary['rows'][0]} rows"
    format_contribution = partial(format_compact, digit_count=3)
    means = summary["mean_absolute_contribution"]
    return [
        _render_bars(title, summary["column"], means, format_contribution),
        *(
            _render_bars(row["title"][0], row["label"], row["contribution"], format_contribution)
            for row in model_tables["row_contributions"].partition_by("title")
        ),
    ]


def _render_bars(
    title: str, labels: pl.Series, values: pl.Series, format_number: Callable[[float], str]
) -> ReportFigure:
    svg = render_bar_svg(labels.to_list(), values.to_list(), list(map(format_number, values)))
    return ReportFigure(title, svg, is_full_width=False)
