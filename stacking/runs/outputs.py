"""Writing the files of a run directory, for fits and for blends."""

import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from stacking.analysis.evaluation import to_evaluation
from stacking.report.content import ReportContent
from stacking.report.render import write_report
from stacking.report.sections import build_model_tables
from stacking.runs.directory import (
    BOOSTED_MODEL_DIRECTORY,
    MEMBER_DIRECTORY,
    MODEL_DIRECTORY,
    OOF_FILE,
    REPORT_FILE,
    SCORES_FILE,
    STUDY_FILE,
    SUBMISSION_FILE,
    RunDirectory,
)
from stacking.runs.report_data import write_report_data
from stacking.scoring.results import ScoredPredictions
from stacking.stacks.model import Model
from stacking.training.time_budget import TimeBudget

LEADERBOARD_NAME = "leaderboard"
# Checked before any fit, so that a conflict with a user's file is reported early.
RUN_FILES = (
    SCORES_FILE,
    SUBMISSION_FILE,
    OOF_FILE,
    REPORT_FILE,
    f"{LEADERBOARD_NAME}.csv",
    "model/manifest.json",
)


@dataclass(frozen=True, kw_only=True)
class RunOutputs:
    """The contents of a run directory."""

    result: Model | ScoredPredictions  # a blend has predictions but no model
    scores: Mapping[str, Any]
    oof: pl.DataFrame
    submission: pl.DataFrame | None
    member_tables: Mapping[str, pl.DataFrame]  # by file name without ".csv"
    csv_tables: Mapping[str, pl.DataFrame]  # likewise
    report_tables: Mapping[str, pl.DataFrame]  # by section name
    study_source: str | None = None
    boosted_model: Model | None = None


def write_run_directory(
    directory: RunDirectory,
    outputs: RunOutputs,
    report_note: Callable[[str], None],
    start_time: float | None = None,
    budget: TimeBudget | None = None,
) -> dict[str, Any]:
    """Stage and publish `outputs`, and return the contents of scores.json.

    `report_note` is told where an earlier run was moved to.
    With `start_time`, a value of `time.perf_counter`, the scores include the elapsed `seconds`.
    If little of `budget` remains, the report omits its slowest figures.
    """
    staging_directory = directory.staging_directory
    if outputs.submission is not None:
        outputs.submission.write_csv(staging_directory / SUBMISSION_FILE)
    outputs.oof.write_parquet(staging_directory / OOF_FILE)
    if isinstance(outputs.result, Model):
        outputs.result.save(staging_directory / MODEL_DIRECTORY)
    if outputs.boosted_model is not None:
        outputs.boosted_model.save(staging_directory / BOOSTED_MODEL_DIRECTORY)
    (staging_directory / MEMBER_DIRECTORY).mkdir()
    for name, table in outputs.member_tables.items():
        table.write_csv(staging_directory / MEMBER_DIRECTORY / f"{name}.csv")
    if outputs.study_source:
        (staging_directory / STUDY_FILE).write_text(outputs.study_source, "utf-8")

    scores = dict(outputs.scores)
    if start_time is not None:
        scores["seconds"] = round(time.perf_counter() - start_time, 2)
    remaining_seconds = math.inf if budget is None else budget.remaining_seconds
    result = outputs.result
    model_tables = (
        build_model_tables(result, remaining_seconds) if isinstance(result, Model) else {}
    )
    content = ReportContent(
        scores=scores,
        evaluation=to_evaluation(result),
        model_tables=model_tables,
        tables=outputs.report_tables,
    )
    for name, table in {**content.evaluation_tables, **outputs.csv_tables}.items():
        write_spreadsheet_csv(staging_directory / f"{name}.csv", table)
    write_report_data(staging_directory, content)
    write_report(staging_directory / REPORT_FILE, content)
    write_scores(staging_directory / SCORES_FILE, scores)
    # `stacking run DIR/study.py --out DIR` writes no study.py, and must not delete its input.
    is_fit = isinstance(outputs.result, Model)
    backup_directory = directory.publish(preserved_names=[STUDY_FILE] if is_fit else [])
    if backup_directory:
        report_note(f"The earlier run in {directory.path} was moved to {backup_directory}.")
    return scores


def write_scores(path: Path, scores: Mapping[str, Any]) -> None:
    """Write `scores` as JSON, with null for NaN and infinity, which JSON lacks."""
    text = json.dumps(_replace_non_finite(scores), indent=2, ensure_ascii=False)
    path.write_text(text + "\n", "utf-8")


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def write_spreadsheet_csv(path: Path, table: pl.DataFrame) -> None:
    """Write `table` as CSV, escaping text that a spreadsheet would evaluate as a formula."""
    text_columns = table.select(pl.col(pl.String))
    table = table.with_columns(_escape_formulas(column) for column in text_columns)
    table.columns = _escape_formulas(pl.Series(table.columns)).to_list()
    table.write_csv(path)


def _escape_formulas(text: pl.Series) -> pl.Series:
    is_number = text.cast(pl.Float64, strict=False).is_not_null()
    # Text that looks escaped is escaped too, so that a reader can always undo it.
    is_formula = text.str.contains(r"^'*\s*[=+\-@]") & ~is_number
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name)
