"""Rendering the report's template."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from stacking import plots
from stacking.analysis.evaluation import Evaluation
from stacking.analysis.transparency import describe_transparency_cost
from stacking.core.formatting import (
    format_holdout_summary,
    format_score_summary,
    format_value,
)
from stacking.report.content import GLM_TABLE_NAMES, TRANSPARENCY_TABLE_NAME, ReportContent
from stacking.report.figures import (
    PLOTTED_TABLE_NAMES,
    render_contribution_figures,
    render_factor_figures,
    render_figure,
    render_importance_figures,
    render_period_figures,
    render_prediction_figures,
    render_study_figures,
)
from stacking.report.glm_section import build_glm_table_views, render_relativity_figures
from stacking.report.sections import (
    build_stage_table,
    describe_weak_stages,
)
from stacking.report.templates import load_template
from stacking.stacks.model import Model


def write_report(path: Path, content: ReportContent) -> None:
    """Write the report to `path`."""
    path.write_text(render_report(content), "utf-8")


def render_report(content: ReportContent) -> str:
    """Return the report as an HTML page."""
    scores = content.scores
    model_tables = content.model_tables
    evaluation = content.evaluation
    tables = {
        name: table
        for name, table in content.tables.items()
        if name not in {*PLOTTED_TABLE_NAMES, *GLM_TABLE_NAMES}
    }
    transparency_table = tables.pop(TRANSPARENCY_TABLE_NAME, None)
    model_notes = model_tables["notes"]["note"].to_list() if "notes" in model_tables else []
    return load_template("template.html").render(
        scores=scores,
        score_summary=format_score_summary(scores),
        holdout_summary=format_holdout_summary(scores) if "holdout" in scores else None,
        target_names=[target.name for target in evaluation.scored.scorer.targets],
        warnings=describe_weak_stages(model_tables.get("stages", pl.DataFrame())),
        notes=[*content.notes, *scores["notes"], *model_notes],
        layer_table=pl.DataFrame(scores.get("layers", []), infer_schema_length=None),
        has_claims=evaluation.has_claims,
        largest_amount=_describe_largest_amount(evaluation),
        prediction_figures=render_prediction_figures(content),
        time_name=None if evaluation.time is None else evaluation.time.name,
        period_figures=render_period_figures(content),
        factor_figures=render_factor_figures(content),
        transparency=_build_transparency_context(transparency_table, scores["metric"]),
        relativity_figures=render_relativity_figures(content),
        glm_tables=build_glm_table_views(content),
        contribution_figures=render_contribution_figures(model_tables),
        importance_figures=render_importance_figures(model_tables),
        study_figures=render_study_figures(content.tables),
        model_tables=model_tables,
        tables=tables,
    )


def render_summary(model: Model) -> str:
    """Return an HTML fragment with a model's score, notes and members, for a notebook."""
    scores = asdict(model.score) | {"higher_is_better": model.metric.higher_is_better}
    tables = {}
    warnings = []
    if model.in_memory_result is not None:
        tables["Stages"] = build_stage_table(model)
        warnings = describe_weak_stages(tables["Stages"])
        if len(layers := model.training_result.layers) > 2:
            tables["Scores by layer"] = layers
    return load_template("summary.html").render(
        target_names=list(model.stack.final_step_by_target),
        score=str(model.score),
        score_summary=format_score_summary(scores),
        notes=[*warnings, *model.notes],
        stack=repr(model.stack),
        tables=tables,
    )


def _describe_largest_amount(evaluation: Evaluation) -> str:
    """Return a sentence on the largest amount, which may explain an outlier in every chart."""
    if not evaluation.has_claims or evaluation.scored.scorer.targets[0].task != "amount":
        return ""
    amounts = evaluation.rows["actual"].to_numpy()
    if amounts.sum() <= 0:
        return ""
    return (
        f"The largest amount of one row is {format_value(float(amounts.max()))}, which is "
        f"{amounts.max() / amounts.sum():.1%} of the total."
    )


def _build_transparency_context(
    table: pl.DataFrame | None, metric_name: str
) -> dict[str, Any] | None:
    if table is None:
        return None
    return {
        "sentences": describe_transparency_cost(table, metric_name),
        "figure": render_figure("Lift over the tariff", plots.transparency_cost(table)),
        "table": table.drop("tariff_score", "score").with_columns(pl.col("correction").round(2)),
    }
