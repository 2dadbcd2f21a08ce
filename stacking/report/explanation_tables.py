"""The report's tables of feature importance, partial dependence and contributions."""

import polars as pl

from stacking.analysis.contributions import MAX_PREDICTION_COUNT, summarise_contributions
from stacking.analysis.feature_effects import build_dependence_table, select_important_features
from stacking.analysis.importance import compute_feature_importance
from stacking.core.formatting import format_value
from stacking.plots.contributions import list_largest_contributions
from stacking.stacks.model import Model
from stacking.steps.changes.plans import Plans
from stacking.steps.stage import Stage

_MAX_STAGE_COUNT = 8
_MAX_COLUMN_COUNT = 12
# Without a portfolio a fit can take a second, and its report must not take longer.
_SHORT_FIT_PREDICTION_COUNT = 6000


def build_importance_tables(model: Model, stages: list[Stage]) -> dict[str, pl.DataFrame]:
    """Return the feature importance of `stages`, and the first one's partial dependence.

    Stages that contribute to a final prediction come first.
    """
    stack = model.stack
    contributing_names = {
        step.name
        for final_step_name in stack.final_step_by_target.values()
        for step in stack.graph.get_ancestors(final_step_name)
    }
    names = [stage.name for stage in stages if not isinstance(stage, Plans)]
    names.sort(key=lambda name: name not in contributing_names)
    importances = [
        table.with_columns(stage=pl.lit(name))
        for name in names[:_MAX_STAGE_COUNT]
        if len(table := compute_feature_importance(model, name))
    ]
    if not importances:
        return {}
    first_name = importances[0]["stage"][0]
    column_names = select_important_features(model, first_name, importances[0])
    return {
        "importance": pl.concat(table.head(_MAX_COLUMN_COUNT) for table in importances),
        "dependence": build_dependence_table(model, first_name, column_names),
    }


def build_contribution_tables(model: Model) -> dict[str, pl.DataFrame]:
    """Return the mean absolute contributions and those of a few rows, unless that is too slow."""
    has_portfolio = any(stage.portfolio for stage in model.stack.stages)
    summary = summarise_contributions(
        model, MAX_PREDICTION_COUNT if has_portfolio else _SHORT_FIT_PREDICTION_COUNT
    )
    if summary is None or not summary.table["mean_absolute_contribution"].sum():
        return {}
    row_tables = []
    for row in summary.examples:
        labels, contributions = list_largest_contributions(row)
        title = (
            f"Row {row.source_row + 1:,}: {row.output_name} is {format_value(row.prediction)}, "
            f"from a base value of {format_value(row.base_value)}"
        )
        row_tables.append(
            pl.DataFrame({"title": title, "label": labels, "contribution": contributions})
        )
    return {
        "contributions": summary.table.head(_MAX_COLUMN_COUNT).with_columns(
            target=pl.lit(summary.target_name), rows=summary.row_count
        ),
        "row_contributions": pl.concat(row_tables),
    }
