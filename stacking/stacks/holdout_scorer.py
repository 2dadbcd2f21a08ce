"""Scoring labelled new rows, whose labels may include classes that training lacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.scoring.metrics import Metric
from stacking.scoring.predictions import (
    OutputKind,
    get_class_codes,
    get_target_column,
    infer_output_kind,
)
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.stacks.config import StackConfig
from stacking.stacks.preparation import build_scorer
from stacking.tables.categories import (
    compute_dense_codes,
    get_sorted_categories,
    normalise_categories,
    to_label_column,
)
from stacking.tables.column_names import match_column_names
from stacking.tables.parsing import ParseOptions
from stacking.tables.schema import Schema

# Punctuation that export tools leave around a label. Signs, as in "A+" or "<50", are meaningful.
_SURROUNDING_PUNCTUATION = re.compile(r"""^[\s"']+|[\s"'.,;]+$""")


@dataclass(frozen=True, kw_only=True)
class HoldoutScorer:
    """The scorer of the new rows at `row_indices`, and notes on their labels.

    Under a metric of labels, the classes of `scorer` include those that `model_targets` lack.
    """

    scorer: Scorer
    model_targets: tuple[Target, ...]
    row_indices: np.ndarray
    notes: list[str]

    def convert_predictions(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        """Convert predictions for all new rows, one column per target, to the input of `scorer`."""
        converted = []
        for column, model_target, target in zip(
            columns, self.model_targets, self.scorer.targets, strict=True
        ):
            if target.classes != model_target.classes:
                column = _to_label_text(column, model_target)
            converted.append(column.gather(self.row_indices))
        return converted


def build_holdout_scorer(
    stack: StackConfig,
    rows: pl.DataFrame,
    *,
    targets: tuple[Target, ...],
    metric: Metric,
    parse_options: ParseOptions,
) -> HoldoutScorer:
    """Return the scorer of the labelled `rows`. Raise if their labels do not match `targets`."""
    required_names = [*stack.final_step_by_target, *filter(None, [stack.weight])]
    rows = match_column_names(rows, required_names, "The table", "which a score needs")
    numeric_names = [target.name for target in targets if not target.classes]
    rows = Schema(dict.fromkeys(numeric_names, "number"), parse_options).apply(rows)
    group_ids = np.arange(len(rows))
    if stack.folds.group in rows.columns:
        group_ids = compute_dense_codes(rows[str(stack.folds.group)])

    scored_targets = []
    notes = []
    for target in targets:
        unknown_labels = _find_unknown_labels(rows, target)
        if len(unknown_labels):
            _check_unknown_labels(unknown_labels, rows[target.name].count(), target, metric)
            notes.append(_describe_unknown_labels(unknown_labels, target, metric))
            if metric.reads == "label":
                target = _add_classes(target, unknown_labels)
        scored_targets.append(target)
    scorer = build_scorer(stack, rows, tuple(scored_targets), metric, group_ids)
    if not _scores_unknown_classes(metric):
        truths = tuple(
            np.where(y_true < 0, np.nan, y_true) if target.classes else y_true
            for target, y_true in zip(targets, scorer.truths, strict=True)
        )
        scorer = replace(scorer, truths=truths)
    is_scored = ~np.isnan(np.array(scorer.truths)).all(axis=0)
    if scorer.exposure is not None:
        is_scored &= scorer.exposure > 0
    row_indices = np.flatnonzero(is_scored)
    return HoldoutScorer(
        scorer=scorer.take_rows(row_indices),
        model_targets=targets,
        row_indices=row_indices,
        notes=notes,
    )


def _scores_unknown_classes(metric: Metric) -> bool:
    """Return whether `metric` needs no probability of the true class."""
    return metric.reads == "label" or metric.top_k is not None


def _find_unknown_labels(rows: pl.DataFrame, target: Target) -> pl.Series:
    if not target.classes:
        return pl.Series(dtype=pl.String)
    return normalise_categories(rows[target.name]).filter(target.encode_labels(rows) < 0)


def _check_unknown_labels(
    unknown_labels: pl.Series, label_count: int, target: Target, metric: Metric
) -> None:
    """Raise if `unknown_labels` are another spelling of the classes, or `metric` excludes them."""
    distinct_labels = unknown_labels.unique().sort()
    class_keys = set(map(_to_spelling_key, target.classes))
    is_misspelt = any(_to_spelling_key(label) in class_keys for label in distinct_labels)
    if is_misspelt or len(unknown_labels) == label_count or metric.needs_two_classes:
        raise StackingError(
            f"The target {target.name!r} has the unknown label(s) {format_values(distinct_labels)} "
            f"in {len(unknown_labels):,} of {label_count:,} rows. Replace them with the training "
            f"labels, {format_values(target.classes)}."
        )


def _to_spelling_key(label: str) -> str:
    return _SURROUNDING_PUNCTUATION.sub("", label).casefold()


def _describe_unknown_labels(unknown_labels: pl.Series, target: Target, metric: Metric) -> str:
    if _scores_unknown_classes(metric):
        treatment = "They count as errors in the holdout score."
    else:
        treatment = "They have no predicted probability, so the holdout score excludes them."
    return (
        f"{len(unknown_labels):,} holdout row(s) have a class of {target.name!r} that training "
        f"lacks: {format_values(unknown_labels.unique().sort())}. {treatment}"
    )


def _add_classes(target: Target, labels: pl.Series) -> Target:
    # Ordinal metrics need the added classes at their sorted position.
    classes = tuple(get_sorted_categories(pl.Series([*target.classes, *labels.unique()])))
    return replace(target, task="multiclass", classes=classes, labels=classes)


def _to_label_text(column: pl.Series, target: Target) -> pl.Series:
    column = get_target_column(target, column)
    if infer_output_kind(column) in (OutputKind.VALUE, OutputKind.CLASS_PROBABILITIES):
        column = to_label_column(get_class_codes(column, target), target.classes)
    return column.cast(pl.String)
