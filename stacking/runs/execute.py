"""Executing a run: validate the inputs, fit, predict, and write the run directory."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from stacking.analysis.transparency import compute_transparency_cost
from stacking.core.errors import StackingError
from stacking.inference.input_profile import describe_deviations
from stacking.recipes.boosted import check_has_glm_stage, fit_boosted_model_with
from stacking.report.content import TRANSPARENCY_TABLE_NAME
from stacking.runs.config import RunConfig
from stacking.runs.directory import STUDY_FILE, open_run_directory
from stacking.runs.glm_files import build_glm_tables
from stacking.runs.holdout import HoldoutResult, score_holdout
from stacking.runs.intervals import build_interval_tables, describe_intervals, find_bound_names
from stacking.runs.member_files import build_member_tables
from stacking.runs.model_scores import describe_model
from stacking.runs.outputs import LEADERBOARD_NAME, RUN_FILES, RunOutputs, write_run_directory
from stacking.runs.run_compatibility import hash_test_columns
from stacking.runs.sample_keys import find_sample_keys
from stacking.runs.sample_submission import SampleSubmission, match_sample
from stacking.runs.saved_run import describe_provenance
from stacking.runs.study import call_with_accepted_arguments
from stacking.stacks.model import Model, prepare_new_rows
from stacking.stacks.stack import Stack, build_time_budget, count_predicted_values, fit_dataset
from stacking.tables.row_ids import pack_ids, select_id_cells
from stacking.training.cache import FitCache
from stacking.training.dataset import TrainingDataset
from stacking.training.executor import ProgressCallback, TaskExecutor
from stacking.training.time_budget import TimeBudget

# The time that a run needs after its predictions, besides each member's own: for the report's
# figures, for each stage's importance plot and saved models, and for scoring and writing the rows.
_REPORT_SECONDS = 1.5
_OUTPUT_SECONDS_PER_STAGE = 0.15
_OUTPUT_SECONDS_PER_VALUE = 3.5e-6
_MAX_SLOWDOWN = 1.5
# Partial dependence predicts 3,600 rows with one state, which is as long as these with all states.
_REPORT_PREDICTION_ROW_COUNT = 1000


@dataclass(frozen=True)
class RunResult:
    """The fitted model, the contents of scores.json, and the additional tables by name."""

    model: Model
    scores: dict[str, Any]
    tables: Mapping[str, pl.DataFrame]


def execute_run(
    config: RunConfig,
    report_note: Callable[[str], None] = lambda note: None,
    progress: ProgressCallback | None = None,
    start_time: float | None = None,
) -> RunResult:
    """Fit `config.stack` and write its run directory.

    `report_note` receives each note as soon as it is known, which for most is before the first fit.
    A time limit counts from `start_time`, a value of `time.perf_counter`, or else from `config`'s.
    """
    tables = config.tables
    if config.options.compare_boosted:
        _check_boosted_comparison(config.stack)
    dataset = config.stack.prepare_dataset(
        tables.train,
        tables.test,
        tables.extra,
        config.options.seed,
        tables.parse_options,
        tables.id_cells,
        tables.related,
    )
    test, sample = _prepare_test_rows(config, dataset)
    planned_files = [*RUN_FILES, STUDY_FILE] if config.study_source else RUN_FILES
    with open_run_directory(config.output_directory, planned_files) as directory:
        for note in dataset.notes:
            report_note(note)
        cache = FitCache(directory.cache_directory)
        executor = TaskExecutor(config.options.jobs, cache, progress)
        budget = _build_run_budget(config.stack, dataset, test, start_time or config.start_time)
        model = fit_dataset(config.stack, dataset, executor, budget)
        model = replace(model, submission_format=sample.submission_format if sample else None)

        test_predictions = None if test is None else model.predict_steps(test, include_members=True)
        holdout = score_holdout(model, test, test_predictions)
        test_notes = [*_check_test_inputs(model, test), *holdout.notes]
        training_notes = [note for note in model.notes if note not in dataset.notes]
        for note in [*training_notes, *test_notes]:
            report_note(note)

        additional_tables = _build_additional_tables(config, model, test, executor)
        boosted_model = None
        if config.options.compare_boosted:
            boosted_model = fit_boosted_model_with(model, executor)
            additional_tables[TRANSPARENCY_TABLE_NAME] = compute_transparency_cost(
                model, boosted_model
            )
        outputs = RunOutputs(
            result=model,
            scores=_build_scores(config, model, test, holdout, [*model.notes, *test_notes]),
            oof=model.training_result.oof,
            submission=_build_submission(model, test, test_predictions, sample),
            member_tables=build_member_tables(model, test, test_predictions),
            csv_tables={
                LEADERBOARD_NAME: model.training_result.leaderboard,
                **build_interval_tables(model, test, test_predictions),
                **additional_tables,
            },
            report_tables=additional_tables,
            study_source=config.study_source,
            boosted_model=boosted_model,
        )
        scores = write_run_directory(directory, outputs, report_note, config.start_time, budget)
        cache.remove_unused()
    return RunResult(model, scores, additional_tables)


def _check_boosted_comparison(stack: Stack) -> None:
    if stack.time_limit is not None:
        raise StackingError(
            "--compare-boosted fits a second model, which --time-limit does not cover. Remove one."
        )
    check_has_glm_stage(stack)


def _build_run_budget(
    stack: Stack, dataset: TrainingDataset, test: pl.DataFrame | None, start_time: float
) -> TimeBudget | None:
    """Return the stack's time limit, with time reserved for predicting `test` and for the files."""
    budget = build_time_budget(stack, dataset, start_time)
    if budget is None:
        return None
    test_row_count = 0 if test is None else len(test)
    value_count = count_predicted_values(dataset) * (1 + test_row_count / len(dataset.features))
    output_seconds = (
        budget.output_seconds
        + _REPORT_SECONDS
        + _OUTPUT_SECONDS_PER_STAGE * len(stack.stages)
        + _OUTPUT_SECONDS_PER_VALUE * value_count
    )
    # The constants are CPU times, and a busy machine has slowed the startup as it will the outputs.
    slowdown = (time.perf_counter() - start_time) / time.process_time()
    return replace(
        budget,
        output_seconds=output_seconds * min(max(1, slowdown), _MAX_SLOWDOWN),
        prediction_row_count=test_row_count + _REPORT_PREDICTION_ROW_COUNT,
    )


def _prepare_test_rows(
    config: RunConfig, dataset: TrainingDataset
) -> tuple[pl.DataFrame | None, SampleSubmission | None]:
    """Convert the test rows to the training schema, and match the sample submission to them."""
    stack = config.stack
    tables = config.tables
    if tables.test is None:
        return None, None
    test = prepare_new_rows(stack, dataset.predictor, tables.test, tables.test_name, tables.related)
    if tables.sample is None:
        return test, None
    output_columns = [expression.meta.output_name() for expression in stack.submit]
    output_columns = output_columns or list(stack.final_step_by_target)
    if stack.interval and not stack.submit:
        output_columns += find_bound_names(tables.sample, dataset.scorer.targets)
    ids = _find_test_ids(stack, test, tables.sample, output_columns)
    # `submit` replaces the class and label columns.
    targets = () if stack.submit else dataset.scorer.targets
    metric = dataset.scorer.metric if stack.metric else None
    return test, match_sample(tables.sample, targets, output_columns, ids, len(test), metric)


def _find_test_ids(
    stack: Stack, test: pl.DataFrame, sample: pl.DataFrame, output_columns: list[str]
) -> pl.Series | None:
    """Return the stack's ID columns, or else the test columns that are the sample's keys."""
    ids = select_id_cells(test, stack.id_columns)
    if not ids.width:
        ids = test.select(find_sample_keys(sample, test, output_columns))
    return pack_ids(ids) if ids.width else None


def _build_submission(
    model: Model,
    test: pl.DataFrame | None,
    test_predictions: pl.DataFrame | None,
    sample: SampleSubmission | None,
) -> pl.DataFrame | None:
    if test is None or test_predictions is None:
        return None
    submission = model.build_submission(test, test_predictions)
    return sample.align_submission(submission) if sample else submission


def _check_test_inputs(model: Model, test: pl.DataFrame | None) -> list[str]:
    """Return a note for each column of `test` that carries almost no information."""
    if test is None or model.input_profile is None:
        return []
    deviations = model.input_profile.find_deviations(test, model.columns)
    unusable = [deviation for deviation in deviations if deviation.is_unusable]
    return [
        f"The test rows are predicted without one column. {description}"
        for description in describe_deviations(unusable, model.columns)
    ]


def _build_additional_tables(
    config: RunConfig, model: Model, test: pl.DataFrame | None, executor: TaskExecutor
) -> dict[str, pl.DataFrame]:
    """Return the pricing tables that apply to `model`, and the study's tables."""
    tables = build_glm_tables(model)
    if config.build_study_tables:
        tables |= call_with_accepted_arguments(
            config.build_study_tables,
            table=config.tables.train,
            test=test,
            model=model,
            seed=config.options.seed,
            workers=executor,
        )
    return tables


def _build_scores(
    config: RunConfig,
    model: Model,
    test: pl.DataFrame | None,
    holdout: HoldoutResult,
    notes: list[str],
) -> dict[str, Any]:
    """Return the contents of scores.json, except `seconds`."""
    input_paths = {path.name: path for path in config.input_paths}
    return describe_model(model) | {
        "simulated": config.is_simulated,
        **holdout.scores,
        "name": config.name,
        **describe_intervals(model, holdout.interval_scores),
        "title": config.options.title,
        "notes": notes,
        "test_columns": {} if test is None else hash_test_columns(test),
        **describe_provenance(config.options.command, config.options.seed, input_paths),
    }
