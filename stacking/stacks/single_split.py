"""Fitting first-level stages on one fold, without cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from stacking.scoring.scorer import Scorer
from stacking.stacks.stack import Stack
from stacking.tables.conversion import Table
from stacking.training.encoding_task import EncodingTask, ValidationFold
from stacking.training.executor import TaskExecutor
from stacking.training.fit_task import build_fit_tasks

_TRAINING_FOLD = 0
_HELD_OUT_FOLDS = (1, 2)


@dataclass(frozen=True)
class HeldOutPredictions:
    """A held-out fold's labels, and each stage's mean member prediction by the stage's name."""

    scorer: Scorer
    predictions: dict[str, np.ndarray]


def fit_on_first_third(
    stack: Stack, table: Table, seed: int, executor: TaskExecutor
) -> list[HeldOutPredictions]:
    """Fit each first-level stage on a third of `table`, and predict the other two thirds.

    Members have their default sizes, since no rows are used for early stopping.
    """
    dataset = replace(stack, folds=replace(stack.folds, n=3)).prepare_dataset(table, seed=seed)
    tasks_by_stage = {}
    for stage in stack.stages:
        if stack.graph.parents[stage.name]:
            continue
        stage_data = dataset.build_stage_data(stage, dataset.features)
        encoding_task = EncodingTask(
            stage=stage,
            objective=dataset.objectives[stage.name],
            feature_names=dataset.stage_features[stage.name],
            stage_data=stage_data,
            training_folds=(_TRAINING_FOLD,),
            validation_folds=tuple(ValidationFold(stage_data, fold) for fold in _HELD_OUT_FOLDS),
            seed=seed,
        )
        sizes = {name: learner.size for name, learner in stage.members.items()}
        tasks_by_stage[stage.name] = build_fit_tasks(encoding_task, sizes, keeps_models=False)
    all_tasks = [task for tasks in tasks_by_stage.values() for task in tasks]
    results = executor.run_tasks(all_tasks, dataset.shared)

    held_out = []
    for index, fold in enumerate(_HELD_OUT_FOLDS):
        predictions = {
            name: np.mean([results[task].predictions[index] for task in tasks], axis=0)
            for name, tasks in tasks_by_stage.items()
        }
        rows = dataset.fold_plan.assignment.get_row_indices([fold])
        held_out.append(HeldOutPredictions(dataset.scorer.take_rows(rows), predictions))
    return held_out
