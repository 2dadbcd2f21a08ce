"""The learner and the rating factors of an automatic stack that is a single GLM."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from stacking.core.errors import StackingError, build_missing_column_error, format_values
from stacking.learners.glm.formula import (
    FactorSpec,
    list_bare_column_names,
    list_named_factors,
    parse_formula,
)
from stacking.learners.glm.learner import GLM
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.scoring.metrics import get_metric
from stacking.scoring.objectives import Objective
from stacking.scoring.targets import Target


def build_glm_learners(
    learner_names: Sequence[str], formula: str | None, base_levels: Mapping[str, str]
) -> Sequence[str | GLM]:
    """Return the learners of `stacking fit`. A formula or a base level implies a GLM."""
    if formula is None and not base_levels:
        return learner_names
    if learner_names and not _names_only_glm(learner_names):
        raise StackingError(
            f"--formula and --base describe a GLM, but --learner is "
            f"{format_values(learner_names)}. Remove --learner."
        )
    return [GLM("." if formula is None else formula, dict(base_levels))]


def configure_glm(
    table: pl.DataFrame, targets: Sequence[Target], roles: ColumnRoles, options: AutoOptions
) -> tuple[ColumnRoles, AutoOptions]:
    """Resolve the name "glm" under a log link, and set the roles of the formulas' columns."""
    is_implied = options.severity_formula is not None and not options.learners
    if (is_implied or _names_only_glm(options.learners)) and _has_log_link(targets, options):
        options = replace(options, learners=[GLM()])
    formulas = _list_formulas(options)
    has_severity = len(targets) == 1 and targets[0].task == "amount" and bool(formulas)
    if options.severity_formula is not None and not has_severity:
        raise StackingError(
            "`severity_formula` needs one target that is an amount, and the single learner glm. "
            "Remove it, or change `task` or `learners`."
        )
    if not formulas:
        return roles, options
    factors = [factor for text in formulas for factor in list_named_factors(text)]
    named_columns = [factor.column for factor in factors]
    # A misspelt column after a minus sign would stay in the tariff.
    bare_columns = [name for text in formulas for name in list_bare_column_names(text)]
    for name in (*named_columns, *bare_columns):
        if name not in table.columns:
            purpose = "which the formula names"
            raise build_missing_column_error(name, table.columns, "The table", purpose)
    excluded_columns = {*roles.reserved_columns, *roles.ignore, *options.folds.columns}
    for name in named_columns:
        if name in excluded_columns:
            raise StackingError(
                f"The formula names {name!r}, which has another role or is dropped. Remove one."
            )
    # A monotone constraint needs the order of a column's values.
    excluded_columns.update(roles.monotone_columns, roles.ids, roles.text)
    coded_columns = [
        column.name
        for column in table
        if column.name not in excluded_columns and _is_coded_category(column, factors)
    ]
    keep = [*roles.keep, *named_columns]
    return replace(roles, keep=keep, categorical=[*roles.categorical, *coded_columns]), options


def _is_coded_category(column: pl.Series, factors: Sequence[FactorSpec]) -> bool:
    """Return whether `column` is a Boolean, or a number that `factors` name only in C().

    As a number it would be tabulated in bands, and a new code would get its neighbour's price.
    """
    own_factors = [factor for factor in factors if factor.column == column.name]
    if column.dtype == pl.Boolean:
        return not any(factor.needs_numbers for factor in own_factors)
    return column.dtype.is_numeric() and {factor.kind for factor in own_factors} == {"levels"}


def find_unrated_columns(
    features: pl.DataFrame, text_columns: Sequence[str], roles: ColumnRoles, options: AutoOptions
) -> tuple[list[str], list[str]]:
    """Return the features that a single GLM does not read, and a note if it skips any itself.

    A table of relativities cannot price free text. New policies fall after a date's last band.
    """
    formulas = _list_formulas(options)
    if not formulas:
        return [], []
    terms = [term for text in formulas for term in parse_formula(text, features.columns)]
    read_names = {factor.column for term in terms for factor in term}
    date_names = features.select(pl.col(pl.Date), pl.col(pl.Datetime)).columns
    skipped_names = [
        name
        for name in (*date_names, *text_columns)
        if name in read_names and name not in roles.required_features
    ]
    unrated_names = [name for name in features.columns if name not in read_names] + skipped_names
    if not skipped_names:
        return unrated_names, []
    note = (
        f"The GLM leaves out {format_values(skipped_names)}, since dates and free text are not "
        "rating factors by default. To rate on one, pass --keep."
    )
    return unrated_names, [note]


def _names_only_glm(learners: Sequence[object]) -> bool:
    return len(learners) == 1 and isinstance(learners[0], str) and learners[0].lower() == "glm"


def _has_log_link(targets: Sequence[Target], options: AutoOptions) -> bool:
    if len(targets) > 1 or targets[0].classes:
        return False
    if targets[0].task in ("count", "amount"):
        return True
    objective_name = get_metric(options.metric).objective if options.metric else None
    return Objective.from_name(objective_name or "regression").has_log_link


def _list_formulas(options: AutoOptions) -> list[str]:
    """Return the formulas of a single GLM, or none for other learners."""
    match options.learners:
        case [GLM(formula=str(formula))] if options.severity_formula is not None:
            return [formula, options.severity_formula]
        case [GLM(formula=str(formula))]:
            return [formula]
    return []
