"""Explaining a model's predictions for the rows of a table."""

from typing import TYPE_CHECKING

import polars as pl

from stacking.core.errors import StackingError
from stacking.explanations.background import Background, build_background
from stacking.explanations.contributions import TableExplanation
from stacking.explanations.explainer import StackExplainer
from stacking.explanations.outputs import ExplainedTarget
from stacking.features.base import apply_features
from stacking.features.embeddings import EMBEDDING_THREAD_COUNT
from stacking.inference.predictor import StackPredictor
from stacking.related.spec import RelatedTables
from stacking.stacks.column_selection import list_feature_outputs
from stacking.stacks.config import StackConfig
from stacking.tables.row_ids import select_id_cells

if TYPE_CHECKING:
    from stacking.stacks.model import Model

_MIN_BACKGROUND_ROW_COUNT = 20
_NO_BACKGROUND = "The model was saved by an earlier version, without the background of explanations"


def build_stack_background(
    stack: StackConfig, predictor: StackPredictor, inputs: pl.DataFrame, features: pl.DataFrame
) -> Background:
    """Summarise rows, given their `inputs` and the `features` that are computed from those."""
    feature_outputs = list_feature_outputs(stack.features, predictor.feature_states, inputs)
    key_names = {*stack.id_columns, *stack.folds.columns}
    return build_background(predictor, features, feature_outputs, key_names)


def build_explainer(model: Model, background: Background) -> StackExplainer:
    stack = model.stack
    return StackExplainer(
        predictor=model.predictor,
        fold_states=model.fold_states,
        background=background,
        targets=[
            ExplainedTarget.from_steps(target, stack.final_step_by_target[target.name], stack.steps)
            for target in model.targets
        ],
    )


def explain_stack(
    model: Model,
    table: pl.DataFrame,
    source_name: str,
    allow_unusable: bool,
    related: RelatedTables,
) -> TableExplanation:
    """Explain the rows of a raw `table`. They are the background of a model that has none."""
    rows = model.prepare_rows(table, source_name, related, allow_unusable)
    warnings = model.check_inputs(rows, allow_unusable)
    inputs = rows[list(model.schema.column_types)]
    with EMBEDDING_THREAD_COUNT.set(model.thread_count):
        features = apply_features(model.stack.features, model.feature_states, inputs)
    background = model.background
    if background is None:
        if len(rows) < _MIN_BACKGROUND_ROW_COUNT:
            raise StackingError(
                f"{_NO_BACKGROUND}. {source_name} has {len(rows)} row(s), too few to replace it. "
                f"Pass at least {_MIN_BACKGROUND_ROW_COUNT} typical rows, or fit the model again."
            )
        warnings.append(
            f"{_NO_BACKGROUND}. Each row is compared with the other rows that are explained. "
            "Fit the model again to compare it with the training rows."
        )
        background = build_stack_background(model.stack, model.predictor, inputs, features)
    return TableExplanation(
        ids=select_id_cells(rows, model.stack.id_columns),
        contributions=build_explainer(model, background).compute_contributions(features),
        warnings=warnings,
    )
