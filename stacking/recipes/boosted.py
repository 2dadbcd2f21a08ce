"""The boosted counterpart of a tariff, which measures the cost of transparency."""

from dataclasses import replace

from stacking.core.errors import StackingError
from stacking.recipes.presets import build_default_kit
from stacking.stacks.config import StackConfig
from stacking.stacks.model import Model
from stacking.stacks.refit import refit_with_stack
from stacking.stacks.stack import TaskExecutor
from stacking.steps.stage import Stage

# Above this size, one inner fold has enough rows to select the number of trees.
_MAX_ALL_INNER_FOLDS_ROW_COUNT = 50_000


def fit_boosted_model(model: Model, *, jobs: int | None = None) -> Model:
    """Fit a tariff's stack again on the same folds, with LightGBM in place of each GLM.

    The features, the monotone constraints and the other steps stay the same.

    Parameters
    ----------
    model
        A fitted model with a GLM stage.
    jobs
        The number of CPU cores to use. The default is all.
    """
    return fit_boosted_model_with(model, TaskExecutor(jobs))


def fit_boosted_model_with(model: Model, executor: TaskExecutor) -> Model:
    """Fit the model of `fit_boosted_model` with `executor`."""
    stack = model.stack
    check_has_glm_stage(stack)
    row_count = len(model.training_result.dataset.features)
    steps = []
    for step in stack.steps:
        if isinstance(step, Stage) and _is_glm(step):
            _, weight = model.training_result.get_stage_labels(step.name)
            kit = build_default_kit(
                "light", int((weight > 0).sum()), len(model.columns), learners=["lightgbm"]
            )
            step = replace(step, learners=kit.learners, prepare=kit.prepare)
        steps.append(step)
    inner_folds = 1 if row_count > _MAX_ALL_INNER_FOLDS_ROW_COUNT else stack.inner_folds
    boosted_stack = replace(
        stack, steps=steps, inner_folds=inner_folds, time_limit=None, interval=None
    )
    return refit_with_stack(model, boosted_stack, executor)


def check_has_glm_stage(stack: StackConfig) -> None:
    """Raise unless `stack` has a tariff to compare a boosted model with."""
    if not any(map(_is_glm, stack.stages)):
        raise StackingError(
            "The comparison with a boosted model needs a tariff, but no stage is a GLM. "
            "Fit a count or an amount with --learner glm (learners=['glm'])."
        )


def _is_glm(stage: Stage) -> bool:
    return stage.is_single_glm or stage.is_log_link_glm
