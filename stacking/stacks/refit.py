"""Refitting a model on the folds of its own training run."""

from collections.abc import Collection
from dataclasses import replace

from stacking.stacks.config import StackConfig
from stacking.stacks.model import Model
from stacking.stacks.stack import fit_dataset
from stacking.training.executor import TaskExecutor


def refit_without_features(
    model: Model, excluded_names: Collection[str], executor: TaskExecutor
) -> Model:
    """Refit with the same rows, folds and seed, and with `excluded_names` hidden from stages."""
    dataset = model.training_result.dataset
    derived_names = [
        column.name for column in model.columns if set(column.sources) & set(excluded_names)
    ]
    excluded_names = {*excluded_names, *derived_names}
    stage_features = {
        stage_name: tuple(name for name in feature_names if name not in excluded_names)
        for stage_name, feature_names in dataset.stage_features.items()
    }
    dataset = replace(dataset, stage_features=stage_features)
    return fit_dataset(model.stack, dataset, executor, schedule=model.training_result.schedule)


def refit_with_stack(model: Model, stack: StackConfig, executor: TaskExecutor) -> Model:
    """Refit with the same rows, folds and seed. Only the learners of `stack` may differ."""
    dataset = model.training_result.dataset
    dataset = replace(
        dataset,
        fold_plan=replace(dataset.fold_plan, graph=stack.graph, inner_fold_count=stack.inner_folds),
        predictor=replace(dataset.predictor, graph=stack.graph),
    )
    return fit_dataset(stack, dataset, executor)
