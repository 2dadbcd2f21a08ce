"""Storing a report's content in a run directory, and reading it back without the model."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from stacking.analysis.evaluation import Evaluation
from stacking.core.errors import StackingError
from stacking.report.content import ReportContent
from stacking.runs.directory import REPORT_DATA_DIRECTORY
from stacking.runs.saved_run import SavedRun
from stacking.scoring.metrics import get_metric
from stacking.scoring.results import ScoredPredictions
from stacking.tables.column_names import make_unique_name

_EVALUATION_FILE = "evaluation.parquet"
_ROLES_KEY = "stacking.columns"
_MODEL_TABLE_PREFIX = "model."
_TABLE_PREFIX = "table."
_FLOAT_SCORE_KEYS = ("score", "baseline", "lift", "lift_se", "holdout_se", "holdout_lift_se")
# The tables that runs without report data have as CSV files.
_EARLIER_TABLE_NAMES = ("leaderboard", "weights", "rating_table", "actual_expected")


def write_report_data(run_directory: Path, content: ReportContent) -> None:
    """Write the parts of `content` that scores.json and oof.parquet lack."""
    directory = run_directory / REPORT_DATA_DIRECTORY
    directory.mkdir()
    _write_evaluation(directory / _EVALUATION_FILE, content.evaluation)
    for name, table in content.model_tables.items():
        table.write_parquet(directory / f"{_MODEL_TABLE_PREFIX}{name}.parquet")
    for name, table in content.tables.items():
        table.write_parquet(directory / f"{_TABLE_PREFIX}{name}.parquet")


def read_report_content(run: SavedRun) -> ReportContent:
    """Return the content of the report of `run`. Its notes say what an earlier format lacks."""
    scores = _restore_missing_values(run.scores)
    scored, notes = _read_scored_predictions(run)
    directory = run.directory / REPORT_DATA_DIRECTORY
    if not (directory / _EVALUATION_FILE).exists():
        notes.append(
            f"{run.directory} has no {REPORT_DATA_DIRECTORY}/, which earlier versions did not "
            "write. This report therefore lacks the stages, feature importance, double lift, and "
            "charts by factor and by period. Fit the run again, or pass labelled rows as --data."
        )
        evaluation = Evaluation(scored=scored)
        tables = _read_earlier_tables(run.directory)
        return ReportContent(scores=scores, evaluation=evaluation, tables=tables, notes=notes)
    try:
        return ReportContent(
            scores=scores,
            evaluation=_read_evaluation(directory / _EVALUATION_FILE, scored),
            model_tables=_read_tables(directory, _MODEL_TABLE_PREFIX),
            tables=_read_tables(directory, _TABLE_PREFIX),
            notes=notes,
        )
    except (KeyError, ValueError, pl.exceptions.PolarsError) as error:
        raise StackingError(
            f"{directory} is corrupt or belongs to another run. Fit the run again, or remove that "
            "directory for a shorter report."
        ) from error


def _write_evaluation(path: Path, evaluation: Evaluation) -> None:
    """Write the columns that complement oof.parquet, with their roles as metadata."""
    # Only the report of a count or an amount has charts by factor.
    factors = evaluation.select_factors(None) if evaluation.has_claims else pl.DataFrame()
    columns = {column.name: column for column in factors}

    def add_column(column: pl.Series | None, name: str | None = None) -> str | None:
        if column is None:
            return None
        unique_name = make_unique_name(name or column.name, list(columns))
        columns[unique_name] = column
        return unique_name

    time = evaluation.time
    is_time_a_factor = time is not None and time.name in columns
    roles = {
        "factors": factors.columns,
        "time": time.name if time is not None and is_time_a_factor else add_column(time),
        "recorded_counts": add_column(evaluation.recorded_counts),
        "expected_counts": add_column(evaluation.expected_counts),
        "baseline": [add_column(column, "baseline") for column in evaluation.scored.baseline],
        "baseline_name": evaluation.baseline_name,
    }
    pl.DataFrame(columns).write_parquet(path, metadata={_ROLES_KEY: json.dumps(roles)})


def _read_evaluation(path: Path, scored: ScoredPredictions) -> Evaluation:
    with path.open("rb") as file:
        roles = json.loads(pl.read_parquet_metadata(file)[_ROLES_KEY])
    table = _read_parquet(path)
    if len(table) != len(scored.fold):
        raise ValueError(f"{path} has {len(table)} rows, and oof.parquet {len(scored.fold)}.")

    def get_column(role: str) -> pl.Series | None:
        return None if roles[role] is None else table[roles[role]]

    return Evaluation(
        scored=replace(scored, baseline=[table[name] for name in roles["baseline"]]),
        factors=pl.DataFrame([table[name] for name in roles["factors"]]),
        time=get_column("time"),
        recorded_counts=get_column("recorded_counts"),
        expected_counts=get_column("expected_counts"),
        baseline_name=roles["baseline_name"],
    )


def _read_scored_predictions(run: SavedRun) -> tuple[ScoredPredictions, list[str]]:
    """Return the out-of-fold predictions, and a note if another metric must score them."""
    try:
        get_metric(run.metric_setting)
    except StackingError:
        has_classes = bool(run.scores["targets"][0]["classes"])
        metric = "accuracy" if has_classes else "rmse"
        note = (
            f"The run does not store the code of its metric, {run.metric_setting!r}, so scores by "
            f"period are in {metric}."
        )
        return run.build_scored_predictions(metric), [note]
    return run.build_scored_predictions(), []


def _restore_missing_values(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Undo the conversion of NaN to null in scores.json."""
    restored = dict(scores)
    if "holdout" in scores:
        restored.setdefault("holdout_se", math.nan)  # format 1 lacks it
    for key in _FLOAT_SCORE_KEYS:
        if key in scores and scores[key] is None:
            restored[key] = math.nan
    for key in ("folds", "baseline_folds"):
        restored[key] = [math.nan if value is None else value for value in scores[key]]
    if "intervals" in scores:
        restored["intervals"] = [
            {key: math.nan if value is None else value for key, value in entry.items()}
            for entry in scores["intervals"]
        ]
    return restored


def _read_tables(directory: Path, prefix: str) -> dict[str, pl.DataFrame]:
    paths = sorted(directory.glob(f"{prefix}*.parquet"))
    return {path.stem.removeprefix(prefix): _read_parquet(path) for path in paths}


def _read_parquet(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:  # polars would treat some paths as patterns
        return pl.read_parquet(file)


def _read_earlier_tables(run_directory: Path) -> dict[str, pl.DataFrame]:
    paths = (run_directory / f"{name}.csv" for name in _EARLIER_TABLE_NAMES)
    try:
        return {
            path.stem: pl.read_csv(path.read_bytes(), infer_schema_length=None)
            for path in paths
            if path.is_file()
        }
    except pl.exceptions.PolarsError as error:
        raise StackingError(
            f"{run_directory} has a corrupt CSV file. Restore or remove it: {error}"
        ) from error
