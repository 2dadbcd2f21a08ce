"""Building the training dataset: every decision and check that precedes the first fit."""

from dataclasses import replace

import numpy as np
import polars as pl

from stacking.audit.target_leakage import detect_target_leakage
from stacking.core.errors import StackingError, build_missing_column_error
from stacking.core.limits import check_table_size
from stacking.features.base import fit_features
from stacking.inference.predictor import StackPredictor
from stacking.learners.base import StageSummary, check_learner_in_stage
from stacking.related.fitting import fit_joins
from stacking.related.join import join_related_tables
from stacking.related.spec import RelatedTables
from stacking.scoring.metrics import Metric
from stacking.scoring.objectives import Objective
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.stacks.column_selection import (
    check_features_are_read,
    find_text_sources,
    list_feature_outputs,
    select_input_columns,
    select_stage_features,
)
from stacking.stacks.config import StackConfig
from stacking.stacks.intervals import check_interval_row_count
from stacking.stacks.row_selection import append_extra_rows, assign_folds, select_usable_rows
from stacking.stacks.target_inference import infer_aligned_objective, infer_targets_and_metric
from stacking.stacks.time_column import find_time_column
from stacking.steps.stage import Stage
from stacking.tables.column_names import match_column_names
from stacking.tables.matrix import FeatureMatrix, describe_columns, to_matrix
from stacking.tables.parsing import ParseOptions
from stacking.tables.row_ids import add_missing_id_columns
from stacking.tables.schema import format_cell_location
from stacking.tables.validation import get_non_negative_column, get_numeric_column
from stacking.training.dataset import SharedData, TrainingDataset
from stacking.training.fold_plan import NestedFoldPlan


def prepare_dataset(
    stack: StackConfig,
    table: pl.DataFrame,
    *,
    unlabelled: pl.DataFrame | None,
    extra: pl.DataFrame | None,
    seed: int,
    parse_options: ParseOptions,
    id_cells: pl.DataFrame | None,
    related: RelatedTables,
) -> TrainingDataset:
    """Validate `stack` against `table`, and fix the folds, the classes and the features.

    `id_cells` has the input text of the ID columns that are parsed in `table`.
    """
    notes = [*stack.notes, *parse_options.describe_placeholders()]
    joined = fit_joins(stack.related, table, related, stack.outcomes, parse_options)
    table = joined.table
    notes += joined.notes
    table = add_missing_id_columns(table, stack.id_columns, unlabelled)
    required_names = dict.fromkeys(
        [*stack.role_columns, *stack.id_columns, *stack.folds.required_columns]
    )
    table = match_column_names(table, required_names, "The table", "which the stack names")
    main_row_count = len(table)
    if extra is not None:
        extra = join_related_tables(joined.joins, extra, related, "The table of extra rows")
        table, extra_notes = append_extra_rows(stack, table, extra, parse_options)
        notes += extra_notes
    targets, metric = infer_targets_and_metric(stack, table)
    table = table.with_columns(
        pl.Series(target.name, target.encode_labels(table), nan_to_null=True)
        for target in targets
        if not target.classes
    )

    inputs, schema = select_input_columns(stack, table)
    schema = replace(schema, parse_options=parse_options)
    other_tables = []
    if unlabelled is not None and not all(isinstance(item, pl.Expr) for item in stack.features):
        unlabelled = join_related_tables(joined.joins, unlabelled, related, "The unlabelled table")
        other_tables.append(schema.apply(unlabelled, "The unlabelled table"))
    features, feature_states = fit_features(stack.features, inputs, other_tables)

    source_rows, row_notes = select_usable_rows(stack, table, targets)
    if len(source_rows) < len(table):
        table, inputs, features = (frame[source_rows] for frame in (table, inputs, features))
        main_row_count = int((source_rows < main_row_count).sum())
    if stack.baseline and stack.baseline not in stack.step_names:
        _check_baseline_column(table.head(main_row_count), stack.baseline, targets)

    feature_outputs = list_feature_outputs(stack.features, feature_states, inputs)
    text_sources = find_text_sources(stack, feature_outputs, inputs.columns)
    stage_features = select_stage_features(stack, features.columns, table.columns, text_sources)
    check_features_are_read(stack, feature_outputs, stage_features)
    used_names = dict.fromkeys(name for names in stage_features.values() for name in names)
    used_features = features.select(*used_names)
    class_count = max(len(target.classes) for target in targets)
    check_table_size(len(table), used_features.width, class_count, stack.folds.n)
    sources: dict[str, tuple[str, ...]] = {name: (text,) for name, text in text_sources.items()}
    for join in joined.joins:
        sources |= join.aggregate_sources
    columns = tuple(
        replace(column, sources=sources.get(column.name, ()))
        for column in describe_columns(used_features)
    )
    matrix = to_matrix(features, columns)

    # A text identifies duplicate rows as its features do, and is much faster to compare.
    compared_features = features.select(
        *dict.fromkeys(text_sources.get(name, name) for name in used_names)
    )
    assignment, fold_notes = assign_folds(
        stack, table, compared_features, target=targets[0], main_row_count=main_row_count, seed=seed
    )
    notes += [*row_notes, *fold_notes]
    scorer = build_scorer(stack, table, targets, metric, assignment.group_ids)
    for target, y_true in zip(targets, scorer.truths, strict=True):
        notes += detect_target_leakage(matrix, y_true, target)

    outcomes = table.select(stack.outcomes)
    labelled_features = features.with_columns(outcomes)
    empty_matrix = matrix.take_rows(np.arange(0))
    objectives = {}
    for stage in stack.stages:
        objective = objectives[stage.name] = infer_aligned_objective(
            stage, labelled_features, targets
        )
        x = empty_matrix.select_columns(stage_features[stage.name])
        _check_stage(stage, objective, labelled_features, x, scorer.weight)
    for step in stack.graph.steps:
        step.validate_targets(targets, objectives)
    if stack.interval:
        check_interval_row_count(stack.interval, scorer)
    _check_final_objectives(stack, targets, objectives)

    return TrainingDataset(
        fold_plan=NestedFoldPlan(stack.graph, assignment, stack.inner_folds, stack.refits),
        predictor=StackPredictor(
            graph=stack.graph,
            schema=schema,
            features=stack.features,
            feature_states=feature_states,
            columns=columns,
            related_joins=joined.joins,
        ),
        inputs=inputs,
        features=features,
        shared=SharedData(matrix, assignment),
        stage_features=stage_features,
        objectives=objectives,
        outcomes=outcomes,
        scorer=scorer,
        seed=seed,
        source_rows=source_rows,
        ids=_select_ids(stack, table, id_cells, source_rows),
        time=find_time_column(stack, table),
        notes=notes,
    )


def _select_ids(
    stack: StackConfig, table: pl.DataFrame, id_cells: pl.DataFrame | None, source_rows: np.ndarray
) -> pl.DataFrame:
    """Return the ID and group columns of `table`, whose rows are `source_rows` of `id_cells`."""
    ids = table.select(*dict.fromkeys(filter(None, [*stack.id_columns, stack.folds.group])))
    if id_cells is None:
        return ids
    # Extra rows come after the rows of `id_cells`, and get a null ID.
    return ids.with_columns(column.gather(source_rows, null_on_oob=True) for column in id_cells)


def build_scorer(
    stack: StackConfig,
    table: pl.DataFrame,
    targets: tuple[Target, ...],
    metric: Metric,
    group_ids: np.ndarray,
) -> Scorer:
    """Return the scorer of the labelled rows `table`, with the stack's weight and exposure."""
    weight = np.ones(len(table))
    if stack.weight:
        weight = get_non_negative_column(table, stack.weight, "a weight")
    exposure = None
    if stack.exposure:
        exposure = get_non_negative_column(table, stack.exposure, "an exposure")
    return Scorer(
        metric=metric,
        targets=targets,
        truths=tuple(target.encode_labels(table) for target in targets),
        weight=weight,
        group=group_ids,
        exposure=exposure,
    )


def _check_baseline_column(table: pl.DataFrame, name: str, targets: tuple[Target, ...]) -> None:
    if len(targets) > 1 or targets[0].task in ("multiclass", "change"):
        raise StackingError(
            f"The baseline column {name!r} needs one target that is numeric or binary. "
            "Remove `baseline`."
        )
    values = get_numeric_column(table, name)
    is_binary = targets[0].task == "binary"
    is_valid = (values >= 0) & (values <= 1) if is_binary else np.isfinite(values)
    if not is_valid.all():
        location = format_cell_location(table, name, int(np.argmin(is_valid)), "The table")
        raise StackingError(
            f"{location}, but this baseline needs a {'probability' if is_binary else 'number'} "
            "in every row. Correct or remove those rows."
        )


def _check_final_objectives(
    stack: StackConfig, targets: tuple[Target, ...], objectives: dict[str, Objective]
) -> None:
    for target in targets:
        step_name = stack.final_step_by_target[target.name]
        objective = objectives.get(step_name)
        if objective and objective.kind == "binary" and len(target.classes) > 2:
            raise StackingError(
                f"The binary stage {step_name!r} cannot be the final prediction of "
                f"{target.name!r}, which has {len(target.classes)} classes. Add a step that "
                "predicts them, or name one in `answers`."
            )


def _check_stage(
    stage: Stage,
    objective: Objective,
    table: pl.DataFrame,
    x: FeatureMatrix,
    stack_weight: np.ndarray,
) -> None:
    """Validate a stage's labels, monotone constraints and learners. `x` has no rows."""
    y = np.zeros(0)
    weight = stack_weight
    if set(stage.learns_from) <= set(table.columns):
        y, stage_weight = stage.build_labels(table, objective)
        weight = stage_weight * stack_weight
    columns = {column.name: column for column in x.columns}
    for name in sorted({*stage.rising, *stage.falling} - {*stage.uses}):
        if name not in columns:
            raise build_missing_column_error(
                name, x.names, f"Stage {stage.name!r}", "to keep monotone"
            )
        if columns[name].levels is not None or objective.kind == "multiclass":
            raise StackingError(
                f"Stage {stage.name!r} cannot be monotone in {name!r}: a monotone constraint needs "
                "a numeric column, and a numeric or binary target."
            )
    if stage.portfolio:  # training checks each member, and skips one that rejects the stage
        return
    summary = StageSummary.from_labels(objective, y, weight, has_encoders=bool(stage.prepare))
    no_upstream = FeatureMatrix(np.zeros((0, 0)), (), np.zeros(0) if stage.offset else None)
    for learner in stage.members.values():
        learner.check(objective, stage.build_input_matrix(x, no_upstream))
        check_learner_in_stage(learner, summary)
