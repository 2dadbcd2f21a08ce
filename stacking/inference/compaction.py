"""Pruning the members of a fitted stack's portfolios to a budget of prediction time.

A saved model's `compact_score` describes the result of `prune_state`. A change to that rule or to
`prediction_cost.py` therefore needs a migration that discards the stored score.
"""

from collections.abc import Sequence
from dataclasses import replace

from stacking.inference.prediction_cost import estimate_prediction_cost, unwrap_model
from stacking.inference.predictor import FoldState
from stacking.learners.base import FittedLearner
from stacking.learners.meta.class_subset import ClassSubsetModel
from stacking.learners.trees.catboost import CatBoostModel
from stacking.learners.trees.lightgbm import LightGBMModel
from stacking.learners.trees.residual_model import ResidualModel
from stacking.learners.trees.symmetric_trees import convert_catboost_model
from stacking.serialization.registry import NativeModelFile
from stacking.steps.base import Step
from stacking.steps.fitted_stage import FittedStage
from stacking.steps.stage import Stage

# In microseconds per row, for all portfolios of a stack together.
COST_BUDGET = 70.0
# For a single row, each member has a fixed cost of up to a millisecond.
_MAX_MEMBER_COUNT = 4
_MIN_WEIGHT = 0.05
# Late trees add least, so a LightGBM member is admitted if this fraction of its trees fits.
_ADMISSION_TREE_FRACTION = 0.5
# This limits the truncation of a first member that exceeds the budget by itself.
_MIN_TREE_FRACTION = 0.25


def list_portfolio_names(steps: Sequence[Step]) -> list[str]:
    """Return the names of the stages that `prune_state` changes."""
    return [step.name for step in steps if isinstance(step, Stage) and step.portfolio]


def prune_state(steps: Sequence[Step], state: FoldState) -> FoldState:
    """Return `state` with the weights and sizes of its portfolios reduced to `COST_BUDGET`."""
    names = list_portfolio_names(steps)
    return {**state, **{name: prune_stage(state[name], COST_BUDGET / len(names)) for name in names}}


def prune_stage(stage: FittedStage, budget: float) -> FittedStage:
    """Keep the members with the largest weights that fit in `budget`, and always the first.

    Their LightGBM models are then truncated by one common fraction, as far as `budget` requires.
    """
    weights = stage.member_weights
    kept_indices: list[int] = []
    truncatable_indices = []
    fixed_cost = 0.0
    truncatable_cost = 0.0
    for index in sorted(range(len(weights)), key=lambda index: -weights[index]):
        model = stage.models[index]
        is_negligible = bool(kept_indices) and weights[index] < _MIN_WEIGHT
        if model is None or is_negligible or len(kept_indices) == _MAX_MEMBER_COUNT:
            continue
        cost = estimate_prediction_cost(model, stage.member_sizes[index])
        is_truncatable = isinstance(unwrap_model(model), LightGBMModel)
        committed_cost = fixed_cost + _ADMISSION_TREE_FRACTION * truncatable_cost
        added_cost = _ADMISSION_TREE_FRACTION * cost if is_truncatable else cost
        if kept_indices and committed_cost + added_cost > budget:
            continue
        kept_indices.append(index)
        if is_truncatable:
            truncatable_indices.append(index)
            truncatable_cost += cost
        else:
            fixed_cost += cost

    sizes = list(stage.member_sizes)
    if truncatable_cost and fixed_cost + truncatable_cost > budget:
        tree_fraction = max((budget - fixed_cost) / truncatable_cost, _MIN_TREE_FRACTION)
        for index in truncatable_indices:
            sizes[index] = max(1, int(tree_fraction * sizes[index]))
    kept_weights = [weight if i in kept_indices else 0.0 for i, weight in enumerate(weights)]
    return replace(
        stage,
        member_sizes=tuple(sizes),
        member_weights=tuple(weight / sum(kept_weights) for weight in kept_weights),
    )


def strip_state(state: FoldState) -> FoldState:
    """Return a state that predicts the same as `state`, and is smaller and faster to load."""
    return {
        name: _strip_stage(value) if isinstance(value, FittedStage) else value
        for name, value in state.items()
    }


def _strip_stage(stage: FittedStage) -> FittedStage:
    members = zip(stage.models, stage.member_sizes, stage.member_weights, strict=True)
    models = [
        _strip_model(model, size) if model is not None and weight else None
        for model, size, weight in members
    ]
    return replace(stage, models=tuple(models))


def _strip_model(model: FittedLearner, size: int) -> FittedLearner:
    match model:
        case ResidualModel() | ClassSubsetModel():
            return replace(model, model=_strip_model(model.model, size))
        case LightGBMModel() if size < model.booster.current_iteration():
            text = model.booster.model_to_string(num_iteration=size)
            return replace(model, model_file=NativeModelFile(text.encode(), "txt"))
        case CatBoostModel():
            return convert_catboost_model(model)
    return model
