"""The `blend` command: fit and cross-validate blend weights, and write a run directory."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from stacking.core.errors import StackingError
from stacking.ensembling.blend import FittedBlend, blend_out_of_fold
from stacking.recipes.direct import build_decision_steps
from stacking.runs.blend_inputs import (
    BlendLabels,
    BlendMember,
    BlendOptions,
    is_array_path,
    read_labels,
)
from stacking.runs.blend_storage import read_member_models
from stacking.runs.directory import (
    MEMBER_DIRECTORY,
    MODEL_DIRECTORY,
    SUBMISSION_FILE,
    open_run_directory,
)
from stacking.runs.intervals import list_bound_names
from stacking.runs.member_files import FINAL_MEMBER, build_member_table
from stacking.runs.outputs import (
    RUN_FILES,
    RunOutputs,
    write_run_directory,
)
from stacking.runs.prediction_files import (
    MemberPredictions,
    read_oof_predictions,
    read_test_predictions,
)
from stacking.runs.sample_submission import SampleSubmission, match_sample
from stacking.runs.saved_run import describe_predictions, describe_provenance
from stacking.scoring.baselines import predict_constant_baseline
from stacking.scoring.predictions import to_prediction_column
from stacking.scoring.results import ScoredPredictions
from stacking.scoring.scorer import Scorer
from stacking.serialization.model_directory import encode_blend, write_encoded_model
from stacking.stacks.blend_model import build_blend_columns
from stacking.stacks.loading import NO_MODEL_KEY
from stacking.stacks.oof_table import OofTable, build_oof_table
from stacking.stacks.submission import (
    apply_submission_format,
    build_default_format,
)
from stacking.tables.conversion import flatten_structs
from stacking.tables.reading import read_cells
from stacking.tables.row_ids import unpack_ids

_EXTERNAL_FILES_NOTE = (
    "External prediction files cannot be verified. If their predictions were not out of fold, or "
    "were tuned on these labels, the blend's score is optimistically biased."
)
_ARRAYS_NOTE = (
    "Arrays have no IDs, so their rows must follow the training table, and the test rows of the "
    "first run, or else of the first table of predictions, or else of --sample."
)


def blend_members(
    member_arguments: Sequence[str], options: BlendOptions, report_note: Callable[[str], None]
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Write the blend's run directory, and return its summary of members and its scores."""
    members = [BlendMember.from_argument(argument) for argument in member_arguments]
    _check_members(members, options.output_directory)
    labels = read_labels(members, options)
    targets = labels.scorer.targets
    id_names = options.id_names or unpack_ids(labels.ids).columns
    oof_predictions = [read_oof_predictions(member, id_names, labels) for member in members]
    test_ids = None
    sample = None
    test_predictions: list[MemberPredictions] = []
    if members[0].test_path:
        test_ids, test_predictions = read_test_predictions(
            members, id_names, labels.scorer, options.sample_path
        )
        sample = _match_blend_sample(test_ids, labels, options.sample_path)
    elif options.sample_path:
        raise StackingError(
            "--sample needs test predictions, but the members have none. Remove it."
        )
    member_models = read_member_models(members)

    blends, scored = _fit_blends(oof_predictions, labels)
    member_tables = {
        f"{FINAL_MEMBER}_oof": build_member_table(labels.ids, targets, scored.raw_predictions)
    }
    submission = None
    if test_ids is not None:
        blended_columns = [
            blend.predict_raw([predictions[target_index] for predictions in test_predictions])
            for target_index, blend in enumerate(blends)
        ]
        member_tables[f"{FINAL_MEMBER}_test"] = build_member_table(
            test_ids, targets, blended_columns
        )
        submission = _build_submission(test_ids, blended_columns, blends, labels.scorer, sample)

    member_summary = _summarise_members(members, oof_predictions, blends, scored)
    oof = _build_blend_oof_table(labels, scored)
    score = scored.compute_score()
    scores = {
        **asdict(score),
        **describe_predictions(scored, labels.metric_setting, oof.column_names),
        **_describe_blend(members, options.command, member_models.unavailable_reason),
        **_describe_rows(labels),
        "positive": labels.positive,
        "members": member_summary.to_dicts(),
    }
    outputs = RunOutputs(
        result=scored,
        scores=scores,
        oof=oof.table,
        submission=submission,
        member_tables=member_tables,
        csv_tables={"weights": member_summary},
        report_tables={"members": member_summary},
    )
    with open_run_directory(options.output_directory, RUN_FILES) as directory:
        if member_models.models:
            blend_fields = {
                "member_names": [member.name for member in members],
                "targets": targets,
                "blends": blends,
                "metric_setting": labels.metric_setting,
                "score": score,
                "notes": scores["notes"],
                "submission_format": sample.submission_format if sample else None,
            }
            encoded_model = encode_blend(blend_fields, member_models.models)
            write_encoded_model(directory.staging_directory / MODEL_DIRECTORY, encoded_model)
        return member_summary, write_run_directory(directory, outputs, report_note)


def _check_members(members: Sequence[BlendMember], output_directory: Path) -> None:
    if len(members) < 2:
        raise StackingError(f"A blend needs two or more members, but got {len(members)}.")
    member_directory = output_directory.resolve() / MEMBER_DIRECTORY
    if any(member.oof_path.resolve().is_relative_to(member_directory) for member in members):
        raise StackingError(f"{output_directory} holds one of the members. Choose another --out.")
    names_without_test = [member.name for member in members if member.test_path is None]
    if 0 < len(names_without_test) < len(members):
        raise StackingError(
            f"{names_without_test[0]} has no test predictions, but other members do. "
            "Pass test predictions for all members or for none."
        )


def _fit_blends(
    oof_predictions: Sequence[MemberPredictions], labels: BlendLabels
) -> tuple[list[FittedBlend], ScoredPredictions]:
    """Return each target's blend, fitted on all rows, and its cross-validated predictions."""
    blends = []
    final_predictions = []
    raw_predictions = []
    for target_index, target in enumerate(labels.scorer.targets):
        decision_steps = build_decision_steps(
            "label", target.name, target.task, labels.metric_setting, "blend"
        )
        decision = decision_steps[0] if decision_steps else None
        member_predictions = [predictions[target_index] for predictions in oof_predictions]
        scorer = labels.scorer.select_target(target.name)
        blends.append(FittedBlend.fit(member_predictions, scorer, decision))
        final_column, raw_column = blend_out_of_fold(
            member_predictions, scorer, decision, labels.fold
        )
        raw_column = raw_column.alias(f"{target.name}_blend")
        raw_predictions.append(raw_column)
        if decision:
            final_predictions.append(final_column.alias(f"{target.name}_label"))
        else:
            final_predictions.append(raw_column)
    splits = [
        (np.flatnonzero(labels.fold != fold), np.flatnonzero(labels.fold == fold))
        for fold in np.unique(labels.fold)
    ]
    scored = ScoredPredictions(
        scorer=labels.scorer,
        final_predictions=final_predictions,
        raw_predictions=raw_predictions,
        baseline=predict_constant_baseline(labels.scorer, splits),
        fold=labels.fold,
    )
    return blends, scored


def _summarise_members(
    members: Sequence[BlendMember],
    oof_predictions: Sequence[MemberPredictions],
    blends: Sequence[FittedBlend],
    scored: ScoredPredictions,
) -> pl.DataFrame:
    """Return each member's score, weight and mean correlation, and the blend's lift over it."""
    scorer = scored.scorer
    flattened = [np.concatenate(predictions, axis=None) for predictions in oof_predictions]
    # A constant member has no defined correlation.
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(flattened)
    rows = []
    for index, member in enumerate(members):
        columns = [
            blend.apply_decision(to_prediction_column(values, target.classes).alias("blend"))
            for values, target, blend in zip(
                oof_predictions[index], scorer.targets, blends, strict=True
            )
        ]
        lift = scorer.compute_difference(scored.final_predictions, columns)
        rows.append(
            {
                "member": member.name,
                "score": scorer.compute_score(columns),
                "weight": np.mean([blend.weights[index] for blend in blends]),
                "correlation": np.delete(correlations[index], index).mean(),
                "blend_adds": lift.value,
                "blend_adds_se": lift.standard_error,
            }
        )
    return pl.DataFrame(rows)


def _build_blend_oof_table(labels: BlendLabels, scored: ScoredPredictions) -> OofTable:
    # Without a decision step, a target's raw and final predictions are the same column.
    columns = {
        column.name: column for column in [*scored.raw_predictions, *scored.final_predictions]
    }
    predictions = flatten_structs(pl.DataFrame(columns)).with_columns(cs.enum().cast(pl.String))
    return build_oof_table(
        ids=unpack_ids(labels.ids) if labels.has_ids else pl.DataFrame(),
        source_rows=labels.source_rows,
        fold=scored.fold,
        scorer=scored.scorer,
        outcomes=labels.outcomes,
        predictions=predictions,
        id_names=unpack_ids(labels.ids).columns if labels.has_ids else [],
    )


def _describe_blend(
    members: Sequence[BlendMember], command: str, no_model_reason: str | None
) -> dict[str, Any]:
    """Return the entries of scores.json that do not depend on the predictions."""
    runs = [member.run for member in members if member.run]
    is_simulated = any(run.is_simulated for run in runs)
    notes = ["Each fold is scored with weights that were fitted on the other folds."]
    if any(run.id_name is None for run in runs):
        notes.append("A run has no IDs, so rows are matched by their position in the files.")
    if any("intervals" in run.scores for run in runs):
        notes.append("A member has prediction intervals, but the blend has only point predictions.")
    if len(runs) < len(members):
        notes.append(_EXTERNAL_FILES_NOTE)
    paths = [path for member in members for path in (member.oof_path, member.test_path) if path]
    if any(map(is_array_path, paths)):
        notes.append(_ARRAYS_NOTE)
    model_entries = {}
    if no_model_reason:
        notes.append(no_model_reason)
        model_entries[NO_MODEL_KEY] = no_model_reason
    if is_simulated:
        notes.append("The data is simulated.")
    input_paths = {member.name: member.oof_path for member in members}
    return {
        "name": "blend",
        "baseline_is": "the best constant",
        "simulated": is_simulated,
        "notes": notes,
        **model_entries,
        **describe_provenance(command, seed=0, input_paths=input_paths),
    }


def _describe_rows(labels: BlendLabels) -> dict[str, Any]:
    """Return the entries of scores.json that show which runs the blend can be combined with."""
    run = labels.reference_run
    if run is None:
        return {"validation": {"scheme": "random", "columns": [], "groups": len(labels.fold)}}
    return {"validation": run.validation, "test_columns": run.scores.get("test_columns", {})}


def _match_blend_sample(
    test_ids: pl.Series, labels: BlendLabels, sample_path: Path | None
) -> SampleSubmission | None:
    """Match the test rows to `sample_path`, or else to the reference run's submission."""
    run = labels.reference_run
    scorer = labels.scorer
    if sample_path:
        sample = read_cells(sample_path)
    elif run:
        submission = read_cells(run.directory / SUBMISSION_FILE)
        sample = submission.drop(list_bound_names(scorer.targets), strict=False)
    else:
        return None
    return match_sample(
        sample,
        scorer.targets,
        output_columns=[target.name for target in scorer.targets],
        test_ids=test_ids if run is None or test_ids.name == run.id_name else None,
        test_row_count=len(test_ids),
        metric=scorer.metric,
    )


def _build_submission(
    test_ids: pl.Series,
    blended_columns: Sequence[pl.Series],
    blends: Sequence[FittedBlend],
    scorer: Scorer,
    sample: SampleSubmission | None,
) -> pl.DataFrame:
    available = build_blend_columns(
        unpack_ids(test_ids),
        blended_columns,
        targets=scorer.targets,
        blends=blends,
        metric=scorer.metric,
    )
    if sample is None:
        return available.select(*build_default_format(scorer.targets, available.columns))
    return sample.align_submission(apply_submission_format(available, sample.submission_format))
