"""The report's section on GLMs: the tariff, its relativities and its inference tables."""

from dataclasses import dataclass

import polars as pl

from stacking.plots.relativities import build_relativity_chart, split_by_factor
from stacking.report.content import GLM_TABLE_NAMES, ReportContent
from stacking.report.figures import ReportFigure, format_level_title, render_figure

_MAX_FIGURE_COUNT_PER_STAGE = 30
_RATING_COLUMNS = {"stage", "factor", "level", "exposure", "relativity", "lower", "upper"}
_TABLE_TITLES = {
    "tariff": "Tariff: the final price, with every loading",
    "glm_statistics": "Deviance, dispersion and AIC",
    "drop_one": "Drop-one tests",
    "glm_coefficients": "Coefficients",
    "rating_table": "Relativities of each stage",
}


@dataclass(frozen=True, kw_only=True)
class GLMTable:
    """A table whose column `note` holds the numbers of its `footnotes`."""

    name: str
    title: str
    table: pl.DataFrame
    footnotes: list[str]


def build_glm_table_views(content: ReportContent) -> list[GLMTable]:
    """Return the GLM tables that `content` has, with their repeated notes as footnotes."""
    views = []
    for name in GLM_TABLE_NAMES:
        if name not in content.tables:
            continue
        table = content.tables[name].rename({"scope": "note"}, strict=False)
        footnotes = []
        if "note" in table.columns:
            notes = table["note"].cast(pl.String).replace("", None)
            footnotes = notes.drop_nulls().unique(maintain_order=True).to_list()
            table = table.with_columns(notes.cast(pl.Enum(footnotes)).to_physical() + 1)
        if "p" in table.columns:
            table = table.with_columns(pl.col("p").round_sig_figs(2))
        title = _TABLE_TITLES[name]
        views.append(GLMTable(name=name, title=title, table=table, footnotes=footnotes))
    return views


def render_relativity_figures(content: ReportContent) -> dict[str, list[ReportFigure]]:
    """Render each factor's relativities, by the heading of their stage."""
    rating_table = content.tables.get("rating_table")
    if rating_table is None or not set(rating_table.columns) >= _RATING_COLUMNS:
        return {}
    stage_table = content.model_tables.get("stages", pl.DataFrame())
    objectives = {row["stage"]: row["objective"] for row in stage_table.to_dicts()}
    ordered_names = [
        column.name
        for column in content.evaluation.factors
        if column.dtype.is_numeric() or column.dtype.is_temporal()
    ]
    figures_by_heading: dict[str, list[ReportFigure]] = {}
    for table in split_by_factor(rating_table):
        row = table.row(0, named=True)
        heading = f"{row['stage']} ({row['scope']})" if "scope" in row else row["stage"]
        figures = figures_by_heading.setdefault(heading, [])
        if len(figures) < _MAX_FIGURE_COUNT_PER_STAGE:
            chart = build_relativity_chart(
                table,
                is_ordered=row["factor"] in ordered_names,
                objective_name=objectives.get(row["stage"]),
            )
            figures.append(render_figure(format_level_title(row["factor"], len(table)), chart))
    return figures_by_heading
