"""`Stack`: steps, folds and outcomes. Fitting it gives a model with a nested score."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from math import isfinite
from pathlib import Path
from typing import Any

import polars as pl

from stacking.core.formatting import format_value
from stacking.features.embeddings import EMBEDDING_THREAD_COUNT
from stacking.inference.input_profile import InputProfile
from stacking.related.spec import to_related_tables
from stacking.scoring.results import Score
from stacking.serialization.registry import storable
from stacking.stacks.compact_score import compute_compact_score
from stacking.stacks.config import StackConfig
from stacking.stacks.explanation import build_stack_background
from stacking.stacks.glm_summaries import add_glm_summaries, describe_glms
from stacking.stacks.input_check import to_prediction_matrix
from stacking.stacks.model import Model
from stacking.stacks.preparation import prepare_dataset
from stacking.stacks.training_result import TrainingResult
from stacking.steps.base import Step
from stacking.steps.stage import Stage
from stacking.tables.conversion import Table, is_pandas_frame, to_polars
from stacking.tables.parsing import ParseOptions
from stacking.training.cache import FitCache
from stacking.training.dataset import TrainingDataset
from stacking.training.executor import ProgressCallback
from stacking.training.executor import TaskExecutor as TaskExecutor
from stacking.training.intervals.step_fitting import estimate_interval_seconds
from stacking.training.schedule import Schedule
from stacking.training.time_budget import TimeBudget
from stacking.training.trainer import train_stack

# The rules after the last fit, and the score with its standard error, per row and predicted column.
_SCORING_SECONDS_PER_VALUE = 3e-6
_LOGGER = logging.getLogger(__name__)


@storable
@dataclass(frozen=True, repr=False)
class Stack(StackConfig):
    """A sequence of steps, each of which adds a prediction column to the table.

    Parameters
    ----------
    steps
        The stages and other steps, each after those that it reads.
    outcomes
        The columns that are unknown at prediction time. Only a stage's `target`, `rows` and
        `weight` may read them.
    folds
        How rows are assigned to folds. Its `group` and `column` are not features, nor is its
        `time` without `keep_time`.
    features
        Expressions and stateful features such as `Lookup`, which add columns before the steps run.
        A step or a later feature must read each of them.
    related
        A `Related` for each table that is joined to the rows, before `features` are computed.
    metric
        A metric's name, a `Metric`, or a scikit-learn metric function. The default depends on the
        task.
    task
        The task of the targets, such as "regression" or "count". By default it is inferred.
    positive
        The positive class of a binary target. The default is the affirmative one of yes and no,
        true and false, or 1 and 0, and otherwise the label that sorts last.
    id
        The column, or a list of columns, that identifies rows. It is copied to predictions, and
        is not a feature unless `id_features` lists it.
    id_features
        The columns of `id` that are also features, such as a timestamp or a store.
    weight
        A column of sample weights, for both training and scoring.
    ignore
        Columns that are not features.
    baseline
        A column or step to compare the score with. The default is the best constant.
    answers
        The step that makes each target's final prediction. By default, the last step predicts the
        first outcome.
    layers
        Intermediate steps to score in `Model.layers`, by label: one step, or one per target.
    reshape
        A function that converts new rows from their raw layout to that of the training table.
    submit
        Expressions over the steps and the final predictions, which become the output columns.
    notes
        Remarks to show with the model's own.
    inner_folds
        The number of inner folds on which each outer fold selects sizes, weights and thresholds.
        The default is all; fewer need fewer fits. Folds in time, and steps that a later stage
        trains on, always use all.
    refits
        The number of fits on all rows, each with its own seed, that the final model averages with
        the outer fits. It applies if a stage is a portfolio, and the folds are not in time.
    time_limit
        The number of seconds within which `fit` returns. Members start in order while there is
        time, and one that would overrun is dropped and reported in the model's notes.
    interval
        The level of prediction intervals, such as 0.9. Each numeric target then gets the columns
        TARGET_lower and TARGET_upper, which are conformalised on held-out predictions.
    """

    def fit(
        self,
        table: Table,
        *,
        unlabelled: Table | None = None,
        extra: Table | None = None,
        related: Mapping[str, Table] | None = None,
        seed: int = 0,
        jobs: int | None = None,
        cache: str | Path | None = None,
        progress: ProgressCallback | None = None,
    ) -> Model:
        """Fit every step by nested cross-validation.

        Parameters
        ----------
        table
            The training rows, as a polars or pandas data frame.
        unlabelled
            Rows without outcomes, which `Lookup` features also aggregate.
        extra
            Labelled rows that first-level stages also train on, and that are never scored.
        related
            The tables that the stack's `related` declares, by name.
        seed
            The seed of the folds and the learners.
        jobs
            The number of CPU cores to use. The default is all.
        cache
            A directory in which finished fits are stored and reused.
        progress
            Called after each fit with the stage's name, the elapsed and the expected total seconds.
            By default these are logged at the level DEBUG.
        """
        start_time = time.perf_counter()
        fit_cache = FitCache(Path(cache)) if cache else None
        executor = TaskExecutor(jobs, fit_cache, progress or _log_progress)
        with EMBEDDING_THREAD_COUNT.set(executor.thread_count):
            dataset = self.prepare_dataset(table, unlabelled, extra, seed, related=related)
        model = fit_dataset(self, dataset, executor, build_time_budget(self, dataset, start_time))
        for message in [*model.notes, model.score]:
            _LOGGER.info("%s", message)
        if is_pandas_frame(table):
            return replace(model, pandas_index=table.index[model.training_result.source_rows])
        return model

    def prepare_dataset(
        self,
        table: Table,
        unlabelled: Table | None = None,
        extra: Table | None = None,
        seed: int = 0,
        parse_options: ParseOptions | None = None,
        id_cells: pl.DataFrame | None = None,
        related: Mapping[str, Table] | None = None,
    ) -> TrainingDataset:
        """Validate the stack against `table`, and fix its folds, classes and features."""
        if unlabelled is not None:
            unlabelled = to_polars(unlabelled)
            unlabelled = self.reshape(unlabelled) if self.reshape else unlabelled
        return prepare_dataset(
            self,
            to_polars(table),
            unlabelled=unlabelled,
            extra=None if extra is None else to_polars(extra),
            seed=seed,
            parse_options=parse_options or ParseOptions(),
            id_cells=id_cells,
            related=to_related_tables(related),
        )

    def __repr__(self) -> str:
        lines = [f"Stack for {', '.join(self.final_step_by_target)}"]
        name_width = max(map(len, self.step_names))
        for step in self.steps:
            line = f"  {step.name:{name_width}}  {type(step).__name__}"
            if isinstance(step, Stage):
                line += f" ({' + '.join(step.members)})"
            if parent_names := self.graph.parents[step.name]:
                line += f" <- {', '.join(parent_names)}"
            lines.append(line)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def _log_progress(stage_name: str, elapsed_seconds: float, total_seconds: float) -> None:
    _LOGGER.debug("Fitting %s: %.0f of about %.0f s", stage_name, elapsed_seconds, total_seconds)


def build_stack(
    steps: Sequence[Step], defaults: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Stack:
    """Return a stack with a recipe's `defaults` and its caller's `overrides` as keywords.

    The `outcomes` of both are combined.
    """
    outcomes = list(dict.fromkeys([*defaults["outcomes"], *overrides.get("outcomes", ())]))
    return Stack(steps, **{**defaults, **overrides, "outcomes": outcomes})


def build_time_budget(
    stack: StackConfig, dataset: TrainingDataset, start_time: float | None = None
) -> TimeBudget | None:
    """Return the stack's time limit, if any, from the `time.perf_counter` value `start_time`."""
    if stack.time_limit is None:
        return None
    output_seconds = _SCORING_SECONDS_PER_VALUE * count_predicted_values(dataset)
    if stack.interval:
        output_seconds += estimate_interval_seconds(dataset)
    return TimeBudget(
        limit_seconds=stack.time_limit,
        start_time=time.perf_counter() if start_time is None else start_time,
        output_seconds=output_seconds,
    )


def count_predicted_values(dataset: TrainingDataset) -> int:
    """Return the number of rows times that of targets, where a multiclass one counts per class."""
    column_count = sum(max(1, len(target.classes) - 1) for target in dataset.scorer.targets)
    return len(dataset.features) * column_count


def fit_dataset(
    stack: StackConfig,
    dataset: TrainingDataset,
    executor: TaskExecutor,
    budget: TimeBudget | None = None,
    schedule: Schedule | None = None,
) -> Model:
    """Fit `stack` on a dataset from its `prepare_dataset`.

    Without a `budget`, the stack's time limit counts from this call. The `schedule` of an earlier
    fit replaces the limit, and selects the same members.
    """
    if budget is None and schedule is None:
        budget = build_time_budget(stack, dataset)
    output = train_stack(dataset, executor, budget, schedule)
    statistics = output.statistics
    result = TrainingResult(
        stack=stack,
        dataset=dataset,
        scored_rows=output.scored_rows,
        predictions=output.predictions,
        seconds=dict(statistics.cpu_seconds),
        member_records=output.member_records,
        schedule=output.schedule,
        fit_count=statistics.fit_count,
        reused_fit_count=statistics.reused_fit_count,
    )
    constant_stage_notes = [
        f"Stage {name!r} had no rows or one label in some folds, and is constant there."
        for name in statistics.constant_stage_names
    ]
    prediction_matrix = to_prediction_matrix(result.scored.raw_predictions, dataset.scorer.targets)
    input_profile = InputProfile.from_inputs(
        dataset.inputs,
        dataset.features,
        dataset.predictor.columns,
        float(prediction_matrix.var(axis=0).sum()),
    ).select_columns(dataset.predictor.schema.column_types)
    convergence_notes = [
        f"{name!r} did not converge in some fits, so its predictions may be inaccurate: {message}. "
        "Raise its iteration limit or its penalty, scale its inputs, or remove it."
        for name, message in statistics.convergence_warnings.items()
    ]
    score = result.scored.compute_score()
    time_notes = _describe_block_scores(score) if result.is_time_ordered else []
    return Model(
        stack=stack,
        targets=dataset.scorer.targets,
        schema=dataset.predictor.schema,
        feature_states=dataset.predictor.feature_states,
        columns=dataset.predictor.columns,
        related_joins=dataset.predictor.related_joins,
        compact_score=compute_compact_score(
            result, output.states_by_scored_fold, executor.thread_count
        ),
        fold_states=add_glm_summaries(output.fold_states, result, budget),
        score=score,
        input_profile=input_profile,
        background=build_stack_background(
            stack, dataset.predictor, dataset.inputs, dataset.features
        ),
        notes=[
            *dataset.notes,
            *output.schedule.build_notes(),
            *constant_stage_notes,
            *describe_glms(result, output.fold_states[0]),
            *convergence_notes,
            *time_notes,
        ],
        in_memory_result=result,
        thread_count=None if executor.jobs is None else executor.thread_count,
    )


def _describe_block_scores(score: Score) -> list[str]:
    """Return a note on the range of the time blocks' scores. New rows are one more such period."""
    block_scores = [value for value in score.folds if isfinite(value)]
    if len(block_scores) < 2:
        return []
    return [
        f"The {score.metric} ranges from {format_value(min(block_scores))} to "
        f"{format_value(max(block_scores))} over the {len(block_scores)} scored time blocks. "
        "Expect a future period to vary as much."
    ]


def evaluate(
    stack: Stack,
    table: Table,
    *,
    related: Mapping[str, Table] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Score:
    """Return a stack's nested score, its baseline's, and the paired standard error of the lift.

    Parameters
    ----------
    stack
        The stack to fit.
    table
        The training rows.
    related
        The related tables, by name.
    seed
        The seed of the folds and the learners.
    jobs
        The number of CPU cores to use. The default is all.
    """
    return stack.fit(table, related=related, seed=seed, jobs=jobs).score
