"""The `compare` command: paired score differences between runs on the same rows."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from stacking.core.errors import StackingError
from stacking.runs.run_compatibility import check_same_validation
from stacking.runs.saved_run import SavedRun, check_same_outcomes
from stacking.scoring.scorer import ScoreDifference

_MIN_Z_SCORE = 2


def compare_runs(
    directories: Sequence[Path], metric: str | None = None
) -> tuple[pl.DataFrame, list[str]]:
    """Return each run's score and its lift over the first run, and notes on the comparison.

    All runs are scored with the weights and groups of the first, and by default with its metric.
    """
    if len(directories) < 2:
        raise StackingError(
            f"A comparison needs two or more run directories, but got {len(directories)}."
        )
    runs = [SavedRun.open(directory) for directory in directories]
    reference_run = runs[0]
    metric = reference_run.select_metric(metric)
    reference = reference_run.build_scored_predictions(metric)
    scorer = reference.scorer
    rows = []
    notes = [f"Lift is over {directories[0]} in {scorer.metric.name}, and positive when better."]
    for run in runs:
        check_same_validation(reference_run, run)
        scored = run.align_predictions(reference_run, metric)
        check_same_outcomes(scorer, scored.scorer, f"{directories[0]} and {run.directory}")
        lift = scorer.compute_difference(scored.final_predictions, reference.final_predictions)
        rows.append(
            {
                "run": str(run.directory),
                "score": scorer.compute_score(scored.final_predictions),
                "lift": lift.value,
                "lift_se": lift.standard_error,
                "verdict": "" if run is reference_run else _describe_difference(lift),
            }
        )
        if (scored.fold != reference.fold).any():
            notes.append(
                f"{run.directory} has different folds, which adds variance that ± does not include."
            )
        if run.is_simulated:
            notes.append(f"{run.directory} ran on simulated data.")
    return pl.DataFrame(rows), notes


def _describe_difference(lift: ScoreDifference) -> str:
    if abs(lift.value) > _MIN_Z_SCORE * lift.standard_error:
        return "better" if lift.value > 0 else "worse"
    return "no clear difference"
