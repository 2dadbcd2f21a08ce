"""The content of a report on new labelled rows, which a fitted model predicts without refitting."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from stacking.analysis.new_rows import NewRowResult, evaluate_new_rows
from stacking.analysis.transparency import compare_with_boosted
from stacking.related.spec import RelatedTables
from stacking.report.content import TRANSPARENCY_TABLE_NAME, ReportContent
from stacking.report.sections import build_new_row_stage_table
from stacking.runs.saved_run import describe_provenance
from stacking.stacks.intervals import score_target_intervals
from stacking.stacks.model import Model
from stacking.stacks.submission import get_raw_prediction


@dataclass(frozen=True, kw_only=True)
class NewData:
    """Labelled rows in their raw layout, and the file that they were read from, if any."""

    table: pl.DataFrame
    path: Path | None
    related: RelatedTables
    allow_unusable: bool

    @property
    def name(self) -> str:
        return self.path.name if self.path else "`data`"


def build_new_data_content(
    model: Model,
    data: NewData,
    *,
    boosted: Model | None,
    run_scores: Mapping[str, Any],
    tariff_tables: Mapping[str, pl.DataFrame],
    factor_names: list[str],
) -> ReportContent:
    """Evaluate `model` on `data`. `run_scores` has the name and provenance of its fit."""
    rows = model.prepare_rows(data.table, data.name, data.related, data.allow_unusable)
    warnings = model.check_inputs(rows, data.allow_unusable)
    result = evaluate_new_rows(model, rows, data.name, factor_names)
    evaluation = result.evaluation
    tables = dict(tariff_tables)
    if boosted is not None:
        target_name = model.targets[0].name
        predictions = get_raw_prediction(boosted.stack, target_name, boosted.predict_steps(rows))
        tables[TRANSPARENCY_TABLE_NAME] = compare_with_boosted(
            evaluation, predictions.gather(result.row_indices)
        )

    input_paths = {data.path.name: data.path} if data.path else {}
    provenance = describe_provenance("", run_scores["seed"], input_paths)
    training_hash = next(iter(run_scores["data"].values()), None)
    if training_hash in provenance["data"].values():
        warnings.insert(
            0,
            f"{data.name} is the run's training file, so these results are optimistically biased.",
        )
    default_baseline = "no change" if model.stack.changes else "the best constant of these rows"
    scores = {
        **asdict(evaluation.scored.compute_score()),
        "higher_is_better": model.metric.higher_is_better,
        "baseline_is": evaluation.baseline_name or default_baseline,
        "rows": len(result.row_indices),
        "evaluated_on": data.path.name if data.path else "new data",
        "nested_score": model.score.score,
        "name": run_scores["name"],
        "title": run_scores.get("title"),
        "simulated": run_scores["simulated"],
        "notes": [*warnings, *result.notes],
        **provenance,
    }
    if model.stack.interval:
        scores["intervals"] = _describe_intervals(model, result)
    return ReportContent(
        scores=scores,
        evaluation=evaluation,
        model_tables={"stages": build_new_row_stage_table(model, result)},
        tables=tables,
    )


def _describe_intervals(model: Model, result: NewRowResult) -> list[dict[str, Any]]:
    scores_by_target = score_target_intervals(result.table, result.evaluation.scored.scorer)
    return [
        {"target": target_name, "level": model.stack.interval}
        | {f"holdout_{key}": value for key, value in scores.items()}
        for target_name, scores in scores_by_target.items()
    ]
