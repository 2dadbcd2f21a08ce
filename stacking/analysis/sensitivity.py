"""Sensitivity of a fitted model to changed inputs and to removed features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from stacking.core.errors import build_missing_column_error
from stacking.scoring.results import Score
from stacking.stacks.model import Model
from stacking.stacks.refit import refit_without_features
from stacking.stacks.stack import TaskExecutor
from stacking.tables.column_names import match_column_names
from stacking.tables.conversion import Table, to_input_frame_type, to_polars


def what_if(model: Model, rows: Table, scenarios: Mapping[str, Mapping[str, Any]]) -> Table:
    """Run a scenario analysis: predict the first target with some input columns replaced.

    The result has the column "as given" for the unchanged rows, and one column per scenario.

    Parameters
    ----------
    model
        A fitted model.
    rows
        The rows to predict.
    scenarios
        Scenarios by name. Each maps column names to replacement values or expressions.
    """
    table = model.prepare_rows(to_polars(rows))
    predictions = {"as given": _predict_scenario(model, table, {})}
    for name, replacements in scenarios.items():
        predictions[name] = _predict_scenario(model, table, replacements)
    return to_input_frame_type(rows, pl.DataFrame(predictions))


def _predict_scenario(
    model: Model, table: pl.DataFrame, replacements: Mapping[str, Any]
) -> pl.Series:
    match_column_names(table, replacements, "The table", "which a scenario changes")
    expressions = {
        name: value if isinstance(value, pl.Expr) else pl.lit(value)
        for name, value in replacements.items()
    }
    scenario_table = model.schema.apply(table.with_columns(**expressions))
    outputs = model.build_output_columns(scenario_table, model.predict_steps(scenario_table))
    target_name = model.targets[0].name
    return outputs[target_name if target_name in outputs.columns else outputs.columns[-1]]


def cost_of_leaving_out(
    model: Model,
    columns: Sequence[str],
    *,
    metric: str | None = None,
    workers: TaskExecutor | None = None,
) -> Score:
    """Run a feature ablation: refit without `columns` on the same folds, and return the score.

    The baseline of the score is `model`, so a negative lift means that the columns are useful.

    Parameters
    ----------
    model
        A fitted model.
    columns
        The names of the features to remove.
    metric
        The name of a metric. The default is the stack's.
    workers
        The executor of the fits. By default, they use all cores.
    """
    feature_names = model.training_result.features.columns
    if unknown_names := [name for name in columns if name not in feature_names]:
        raise build_missing_column_error(
            unknown_names[0], feature_names, "The table", "to leave out"
        )
    reduced_model = refit_without_features(model, columns, workers or TaskExecutor())
    full_scored = model.training_result.scored.with_metric(metric)
    reduced_scored = reduced_model.training_result.scored.with_metric(metric)
    return replace(reduced_scored, baseline=full_scored.final_predictions).compute_score()
