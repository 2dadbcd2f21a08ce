"""The automatic stack: audit a table, select a recipe for its targets, and record the reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import polars as pl

from stacking.audit.ids import is_key_feature
from stacking.audit.table_audit import audit_table
from stacking.core.errors import StackingError
from stacking.core.limits import check_column_count
from stacking.features.base import Feature
from stacking.features.categorical import Categorical
from stacking.features.expressions import extract_date_part
from stacking.recipes.amounts import claim_amount
from stacking.recipes.changes import change_choose
from stacking.recipes.direct import blend, several_targets
from stacking.recipes.glm_options import configure_glm, find_unrated_columns
from stacking.recipes.intervals import add_interval
from stacking.recipes.kit import Kit
from stacking.recipes.option_checks import check_options, check_roles
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.recipes.presets import (
    build_default_kit,
    count_outputs,
    select_inner_fold_count,
    select_refit_count,
)
from stacking.recipes.related import join_for_audit
from stacking.recipes.task_note import describe_task
from stacking.recipes.text import (
    add_sparse_members,
    build_text_features,
    describe_text_columns,
    find_text_columns,
)
from stacking.related.spec import Related, to_name_list, to_related_tables
from stacking.scoring.metrics import get_metric
from stacking.scoring.positive_class import apply_positive_class
from stacking.scoring.targets import Target, describe_targets, get_default_metric
from stacking.splitting.folds import Folds
from stacking.stacks.stack import Stack
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import LINE_COLUMN, has_column, match_column_names
from stacking.tables.conversion import Table, to_polars
from stacking.tables.parsing import ParseOptions
from stacking.tables.row_ids import add_missing_id_columns, to_id_names, to_id_setting
from stacking.tables.sparse import is_sparse_column


class _StackKeywords(TypedDict):
    """The keyword arguments that every recipe passes on to `Stack`."""

    folds: Folds
    metric: Any
    positive: str | float | None
    features: list[Feature]
    related: list[Related]
    id: str | list[str] | None
    id_features: list[str]
    weight: str | None
    baseline: str | None
    ignore: list[str]
    notes: list[str]
    inner_folds: int | None
    refits: int
    time_limit: float | None


def auto(
    table: Table,
    target: str | Sequence[str],
    *,
    test: Table | None = None,
    folds: Folds | None = None,
    task: str | None = None,
    metric: Any = None,
    id: str | Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    weight: str | None = None,
    exposure: str | None = None,
    current: Sequence[str] = (),
    count: str | None = None,
    cap: float | None = None,
    baseline: str | None = None,
    rising: Sequence[str] = (),
    falling: Sequence[str] = (),
    learners: Sequence[Any] = (),
    effort: str = "normal",
    time_limit: float | None = None,
    spelling: ParseOptions | None = None,
    validation: str = "auto",
    positive: str | float | None = None,
    text: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    embeddings: str | Path | None = None,
    related: Mapping[str, Table] | None = None,
    related_key: str | Sequence[str] = (),
    related_time: str | Sequence[str] = (),
    severity_formula: str | None = None,
    interval: float | None = None,
) -> Stack:
    """Build the stack that `stacking fit` builds, without fitting it.

    The stack's `notes` hold the reason for the recipe and the results of the audit.

    Parameters
    ----------
    table
        The training rows.
    target
        The column to predict, or a list of columns.
    test
        The rows to predict. They inform the validation scheme, and are audited for missing
        columns and drift.
    folds
        The fold settings. The default is five folds, under the scheme that `validation` infers.
    task
        "binary", "multiclass", "regression", "count" or "amount". By default it is inferred.
    metric
        A metric's name, a `Metric` or a scoring function. The default depends on the task.
    id
        The column, or a list of columns, that identifies rows in a submission. A timestamp, or a
        category such as a store, is also a feature. By default the audit looks for an ID.
    ignore
        Columns that are not features, like `--drop`.
    keep
        Features that the audit must not drop, even if they resemble an ID.
    weight
        The column of sample weights, for fitting and scoring.
    exposure
        The column that predictions are proportional to.
    current
        For each target, the column with its current value. Selects the `change_choose` recipe.
    count
        The column of claim counts behind an amount, for a frequency × severity model.
    cap
        The amount at which training labels are clipped. The excess is spread over all rows.
    baseline
        A column of existing predictions, such as a tariff, to measure the lift against.
    rising
        Features in which the prediction must be non-decreasing.
    falling
        Features in which the prediction must be non-increasing.
    learners
        Learners, or their `--learner` names, that replace the default members. For a count or an
        amount, "glm" or one `GLM` builds a tariff.
    effort
        "quick", "light", "normal" or "thorough".
    time_limit
        The number of seconds within which the stack's `fit` returns. It replaces `effort`: members
        of the longest portfolio start in order while there is time.
    spelling
        The parse options (decimal comma, day first) for ambiguous numbers and dates in `test`.
    validation
        "auto" infers grouped folds, duplicates or time order from the features and `test`, unless
        `folds` names a column. "random" declares that new rows are drawn like the training rows.
    positive
        The positive class of a binary target. The default is the affirmative one of yes and no,
        true and false, or 1 and 0, and otherwise the label that sorts last.
    text
        Columns of free text, in addition to those that are recognised.
    categorical
        Columns to read as categories, such as numeric codes.
    embeddings
        A sentence embedding model for the text columns: a name on the Hugging Face Hub, or a
        directory. It needs the extra `embeddings`.
    related
        Tables to join to the rows, by name. Pass them to the stack's `fit` too, and those of new
        rows to `predict`.
    related_key
        The columns to join `related` on, each as "COLUMN" or "MAIN=RELATED". By default they are
        inferred from the shared columns.
    related_time
        The time columns, in the same form. A row then reads only related rows strictly before it.
    severity_formula
        The formula of a tariff's severity stage. The default is the `GLM`'s, without its offsets.
    interval
        The level of prediction intervals, such as 0.9. Each numeric target then gets the columns
        TARGET_lower and TARGET_upper.
    """
    targets = target if isinstance(target, list | tuple) else [target]
    roles = ColumnRoles(
        targets=[str(name) for name in targets],
        ids=to_id_names(id),
        weight=weight,
        exposure=exposure,
        count=count,
        baseline=baseline,
        ignore=ignore,
        keep=keep,
        current=current,
        rising=rising,
        falling=falling,
        text=[text] if isinstance(text, str) else text,
        categorical=[categorical] if isinstance(categorical, str) else categorical,
    )
    options = AutoOptions(
        folds=folds or Folds(),
        validation=validation,
        task=task,
        positive=positive,
        metric=metric,
        cap=cap,
        learners=learners,
        severity_formula=severity_formula,
        effort=effort,
        time_limit=time_limit,
        interval=interval,
        embeddings=None if embeddings is None else str(embeddings),
        related=to_related_tables(related),
        related_keys=to_name_list(related_key),
        related_times=to_name_list(related_time),
        parse_options=spelling or ParseOptions(),
    )
    test_table = None if test is None else to_polars(test)
    return build_automatic_stack(to_polars(table), test_table, roles, options)


def build_automatic_stack(
    table: pl.DataFrame, test: pl.DataFrame | None, roles: ColumnRoles, options: AutoOptions
) -> Stack:
    """Validate `roles` and `options`, audit `table`, and build the recipe for its targets."""
    reserved_columns = [*roles.reserved_columns, *options.folds.columns]
    check_roles(roles, reserved_columns)
    joined = join_for_audit(table, test, roles, options)
    table = joined.table
    test = joined.test
    roles = joined.roles
    test_only_ids = [name for name in roles.ids if not has_column(table, name)]
    table = add_missing_id_columns(table, roles.ids, test)
    named_columns = [*reserved_columns, *roles.ids, *roles.required_features, *roles.ignore]
    table = match_column_names(table, named_columns, "The table", "which was named")
    targets = _infer_targets(table, roles, options)
    check_options(table, targets, roles, options)
    roles, options = configure_glm(table, targets, roles, options)
    string_columns = {*roles.text, *roles.categorical}
    table = table.with_columns(normalise_categories(table[name]) for name in string_columns)

    pure_ids = [
        name
        for name in roles.ids
        if name in test_only_ids
        or not (name in roles.required_features or is_key_feature(table[name], len(roles.ids)))
    ]
    excluded_columns = {*reserved_columns, *pure_ids, *roles.ignore, LINE_COLUMN}
    candidate_features = [name for name in table.columns if name not in excluded_columns]
    check_column_count(len(candidate_features), "The table")
    text_columns = find_text_columns(table, candidate_features, roles)
    sparse_columns = [name for name in candidate_features if is_sparse_column(table[name])]
    aggregate_names = [name for name in joined.aggregate_names if name in candidate_features]
    audit = audit_table(
        table,
        test,
        candidate_features,
        unstructured_columns=[*text_columns, *sparse_columns, *aggregate_names],
        protected_columns=[*roles.required_features, *aggregate_names],
        folds=options.folds,
        validation=options.validation,
        detect_id=not roles.ids,
        parse_options=options.parse_options,
        unused_columns=[*roles.ignore, *pure_ids],
    )
    dropped_columns = {*audit.ignore, audit.id, *audit.folds.columns}
    features = table.select(name for name in candidate_features if name not in dropped_columns)
    unrated_columns, glm_notes = find_unrated_columns(features, text_columns, roles, options)
    features = features.drop(unrated_columns)
    if not features.width:
        notes = [*audit.notes, *glm_notes]
        raise StackingError(" ".join(["No column is left to predict from.", *notes]))

    text_columns = [name for name in text_columns if name in features.columns]
    column_count = features.width - len(aggregate_names) + joined.selected_count
    kit = joined.add_selection(_select_kit(len(table), column_count, targets, roles, options))
    if text_columns or not dropped_columns.issuperset(sparse_columns):
        kit = add_sparse_members(kit)
    metric, metric_notes = _select_metric(table, targets, options)
    task_note = describe_task(table, targets, kit, roles)
    # A tariff is priced from the table's own columns, so it has no calendar parts.
    date_features = (
        [] if kit.is_single_glm else _build_date_features(features, roles.monotone_columns)
    )
    categorical_columns = [name for name in roles.categorical if name not in unrated_columns]
    stack_keywords = _StackKeywords(
        folds=audit.folds,
        metric=metric,
        positive=options.positive,
        features=[
            *map(Categorical, dict.fromkeys(categorical_columns)),
            *date_features,
            *build_text_features(text_columns, options.embeddings),
        ],
        related=list(joined.specs),
        id=to_id_setting(roles.ids) or audit.id,
        id_features=[name for name in roles.ids if name in features.columns],
        weight=roles.weight,
        baseline=roles.baseline,
        ignore=[*roles.ignore, *audit.ignore, *unrated_columns],
        notes=[
            task_note,
            *metric_notes,
            *describe_text_columns(text_columns),
            *joined.notes,
            *audit.notes,
            *glm_notes,
        ],
        inner_folds=select_inner_fold_count(kit, len(table)),
        refits=select_refit_count(options.effort),
        time_limit=options.time_limit,
    )
    kit = replace(kit, taken=table.columns)
    stack = _build_recipe(table, targets, kit, roles, options, stack_keywords)
    return stack if options.interval is None else add_interval(stack, options.interval)


def _infer_targets(
    table: pl.DataFrame, roles: ColumnRoles, options: AutoOptions
) -> tuple[Target, ...]:
    task = options.task or None
    if task is None and (roles.count or options.cap is not None):
        task = "amount"
    metric = get_metric(options.metric) if options.metric else None
    targets = describe_targets(
        table,
        roles.targets,
        task=task,
        metric=metric,
        has_exposure=bool(roles.exposure),
        current=dict(zip(roles.targets, roles.current, strict=False)),
    )
    return apply_positive_class(targets, table, options.positive, metric)


def _select_metric(
    table: pl.DataFrame, targets: Sequence[Target], options: AutoOptions
) -> tuple[Any, list[str]]:
    """Return the metric setting, and a note if the sample submission determined it."""
    if options.metric:
        return options.metric, []
    if options.sample_has_labels and all(target.task == "binary" for target in targets):
        note = (
            "Metric: accuracy, since the sample submission holds labels. To submit probabilities, "
            "pass --metric auc or --metric log_loss."
        )
        return "accuracy", [note]
    return get_default_metric(targets, table), []


def _select_kit(
    row_count: int,
    column_count: int,
    targets: Sequence[Target],
    roles: ColumnRoles,
    options: AutoOptions,
) -> Kit:
    return build_default_kit(
        options.effort,
        row_count,
        column_count,
        count_outputs(targets),
        options.learners,
        roles.rising,
        roles.falling,
        time_limit=options.time_limit,
    )


def _build_recipe(
    table: pl.DataFrame,
    targets: Sequence[Target],
    kit: Kit,
    roles: ColumnRoles,
    options: AutoOptions,
    stack_keywords: _StackKeywords,
) -> Stack:
    if targets[0].current:
        current_columns = {target.name: str(target.current) for target in targets}
        classes = {target.name: target.classes for target in targets}
        return change_choose(current_columns, classes, kit, **stack_keywords)
    if len(targets) > 1:
        tasks = {target.name: target.task for target in targets}
        return several_targets(tasks, kit, exposure=roles.exposure, **stack_keywords)
    (target,) = targets
    if target.task in ("count", "amount"):
        return claim_amount(
            target.name,
            target.task,
            kit,
            exposure=roles.exposure,
            count=roles.count,
            cap=options.cap,
            severity_formula=options.severity_formula,
            negatives=bool((target.encode_labels(table) < 0).any()),
            **stack_keywords,
        )
    return blend(target.name, target.task, kit, exposure=roles.exposure, **stack_keywords)


def _build_date_features(features: pl.DataFrame, monotone_columns: Sequence[str]) -> list[pl.Expr]:
    """Return the calendar parts of the date columns, except constant and existing ones."""
    # A part such as the month is not monotone in its date, so it would break the constraint.
    features = features.drop(monotone_columns, strict=False)
    expressions = []
    for column in features.select(pl.col(pl.Date), pl.col(pl.Datetime)):
        parts = ["month", "day", "weekday"]
        if column.dtype == pl.Datetime:
            parts.append("hour")
        for part in parts:
            expression = extract_date_part(column.name, part)
            if expression.meta.output_name() in features.columns:
                continue
            if features.select(expression.drop_nulls().n_unique()).item() > 1:
                expressions.append(expression)
    return expressions
