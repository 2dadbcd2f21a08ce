"""Candidate members' predictions on TabArena's development splits, each computed once."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl
from tabarena_tables import PUBLISHED_SPLIT, TARGET, Split, read_split, read_tasks

from stacking import Folds, Search, recipes
from stacking.core.threads import limit_native_threads
from stacking.learners.base import FitContext, LabelledData
from stacking.learners.convergence import record_convergence_warnings
from stacking.scoring.objectives import Objective
from stacking.training.early_stopping import MultiFoldEarlyStopping

FOLD_COUNT = 5
# Larger tables are subsampled, so that they do not take most of the time.
MAX_ROW_COUNT = 20_000


@dataclass(frozen=True, kw_only=True)
class EncodedFold:
    """The rows of one fit, after a feature search on its training rows."""

    training: LabelledData
    validation: LabelledData
    test: LabelledData


@dataclass(frozen=True, kw_only=True)
class DevelopmentTable:
    """A split of a table. `folds` cross-validate its training rows."""

    name: str
    split: Split
    task: str
    objective: Objective
    row_count: int
    column_count: int
    folds: list[EncodedFold]


@dataclass(frozen=True, kw_only=True)
class FoldPredictions:
    """The result of fitting one candidate on one fold."""

    validation: np.ndarray
    test: np.ndarray
    size: int
    cpu_seconds: float


@dataclass(frozen=True)
class CandidateStore:
    """A directory of encoded tables and of predictions, keyed by the learner's settings."""

    directory: Path

    def get_table(self, name: str, split: Split) -> DevelopmentTable:
        if split == PUBLISHED_SPLIT:
            raise ValueError(f"{split} is the published test split. Use another one.")
        path = self.directory / str(split) / name / "table.joblib"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with limit_native_threads():
                joblib.dump(_encode_table(name, split), path)
        return joblib.load(path)

    def get_predictions(
        self, table: DevelopmentTable, learner: Any, fold_count: int = FOLD_COUNT
    ) -> list[FoldPredictions]:
        """Return the predictions of `learner` for the first `fold_count` folds of `table`."""
        predictions = []
        for index in range(fold_count):
            key = joblib.hash((repr(learner), index))
            path = self.directory / str(table.split) / table.name / f"{key}.joblib"
            if not path.exists():
                with limit_native_threads(), record_convergence_warnings():
                    joblib.dump(_fit_fold(learner, table, index), path)
            predictions.append(joblib.load(path))
        return predictions


def _encode_table(name: str, split: Split) -> DevelopmentTable:
    train, test = read_split(name, split)
    train = train.sample(min(len(train), MAX_ROW_COUNT), seed=0)
    test = test.sample(min(len(test), MAX_ROW_COUNT), seed=0)
    task = read_tasks()[name]
    rows = pl.concat([train, test])
    stack = recipes.auto(rows, TARGET, task=task, effort="quick", validation="random")
    dataset = replace(stack, folds=Folds(copies=False)).prepare_dataset(rows)
    stage = stack.stages[0]
    objective = dataset.objectives[stage.name]
    labels = dataset.build_stage_data(stage, dataset.features)
    row_indices = np.arange(len(rows))
    x = dataset.shared.matrix.take_block(row_indices, dataset.stage_features[stage.name])
    data = LabelledData(x, labels.y, labels.weight, group=row_indices)

    training_data = data.take_rows(row_indices[: len(train)])
    test_data = data.take_rows(row_indices[len(train) :])
    shuffled = np.random.default_rng(0).permutation(len(train))
    if objective.is_classification:
        shuffled = shuffled[np.argsort(training_data.y[shuffled], kind="stable")]
    row_folds = np.argsort(shuffled) % FOLD_COUNT
    folds = []
    for fold in range(FOLD_COUNT):
        training = training_data.take_rows(row_folds != fold)
        validation = training_data.take_rows(row_folds == fold)
        encoder, encoded_x = Search().encode(training, objective, seed=fold)
        folds.append(
            EncodedFold(
                training=replace(training, x=encoded_x),
                validation=replace(validation, x=encoder.transform(validation.x)),
                test=replace(test_data, x=encoder.transform(test_data.x)),
            )
        )
    return DevelopmentTable(
        name=name,
        split=split,
        task=task,
        objective=objective,
        row_count=len(train),
        column_count=len(x.columns),
        folds=folds,
    )


def _fit_fold(learner: Any, table: DevelopmentTable, index: int) -> FoldPredictions:
    fold = table.folds[index]
    start_time = time.process_time()
    monitor = MultiFoldEarlyStopping([fold.validation], learner.size)
    context = FitContext(fold.training, table.objective, learner.size, seed=index)
    model = learner.fit(replace(context, watch=monitor) if learner.watches else context)
    size = monitor.select_sizes(0).best
    validation_prediction = model.predict(fold.validation.x, size)
    cpu_seconds = time.process_time() - start_time
    return FoldPredictions(
        validation=validation_prediction,
        test=model.predict(fold.test.x, size),
        size=size,
        cpu_seconds=cpu_seconds,
    )
