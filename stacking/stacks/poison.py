"""The label perturbation test for target leakage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.stacks.stack import Stack, build_time_budget
from stacking.tables.conversion import Table
from stacking.training.dataset import TrainingDataset
from stacking.training.executor import TaskExecutor
from stacking.training.schedule import DropReason, DropStatus
from stacking.training.trainer import train_stack


def poison_test(
    stack: Stack,
    table: Table,
    *,
    related: Mapping[str, Table] | None = None,
    folds: Sequence[int] | None = None,
    seed: int = 0,
) -> list[str]:
    """Run a label perturbation test, and return the names of the steps that leak.

    The stack is fitted again with one fold's outcomes resampled, and with the folds, classes and
    column roles held fixed. A step leaks if its predictions for that fold change. Under a time
    limit, the first fit realises a schedule, which the others replay.

    Parameters
    ----------
    stack
        The stack to test.
    table
        The training rows.
    related
        The related tables, by name.
    folds
        The folds to perturb, each with one more fit of the stack. The default is all.
    seed
        The seed of the folds and the learners.
    """
    dataset = stack.prepare_dataset(table, seed=seed, related=related)
    scored_folds = list(dataset.fold_plan.scored_folds.values())
    if folds is not None and not set(folds) <= set(scored_folds):
        raise StackingError(f"`folds` is {list(folds)}, but the scored folds are {scored_folds}.")
    original_output = train_stack(dataset, TaskExecutor(), build_time_budget(stack, dataset))
    # The refit makes no out-of-fold predictions.
    no_refit = DropReason(DropStatus.NOT_STARTED)
    schedule = replace(original_output.schedule, refit_drop_reason=no_refit)
    row_folds = dataset.fold_plan.assignment.fold[original_output.scored_rows]
    leaking_names = []
    for fold in scored_folds if folds is None else folds:
        perturbed_dataset = _resample_fold_labels(dataset, fold)
        perturbed_output = train_stack(perturbed_dataset, TaskExecutor(), schedule=schedule)
        expected = original_output.predictions.filter(row_folds == fold)
        actual = perturbed_output.predictions.filter(row_folds == fold)
        # Other folds, which train on the perturbed one, may select other members of a portfolio.
        names = [name for name in expected.columns if name in actual.columns]
        leaking_names += [name for name in names if not expected[name].equals(actual[name])]
    return list(dict.fromkeys(leaking_names))


def _resample_fold_labels(dataset: TrainingDataset, fold: int) -> TrainingDataset:
    """Draw uniformly from the distinct outcomes. A permutation would hide a leak of the mean."""
    fold_rows = dataset.fold_plan.assignment.get_row_indices([fold])
    is_distinct = dataset.outcomes.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    source_rows = np.arange(len(dataset.outcomes))
    rng = np.random.default_rng(fold)
    source_rows[fold_rows] = rng.choice(is_distinct.arg_true().to_numpy(), len(fold_rows))
    truths = tuple(y_true[source_rows] for y_true in dataset.scorer.truths)
    return replace(
        dataset,
        outcomes=dataset.outcomes[source_rows],
        scorer=replace(dataset.scorer, truths=truths),
    )
