"""The positive class of a binary target, which is the second of its classes."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.scoring.metrics import Metric
from stacking.scoring.targets import Target
from stacking.tables.categories import encode_categories

_AFFIRMATIVE_LABELS = frozenset({"1", "+1", "pos", "positive", "t", "true", "y", "yes"})
_NEGATIVE_LABELS = frozenset({"-1", "0", "f", "false", "n", "neg", "negative", "no"})


def apply_positive_class(
    targets: Sequence[Target], table: pl.DataFrame, positive: Any, metric: Metric | None
) -> tuple[Target, ...]:
    """Put the positive class of each binary target second.

    It is `positive`, or else the affirmative label, or else the label that sorts last. Raise if
    that last default is the majority class, and `metric` depends on the choice.
    """
    if positive is not None:
        _check_positive_label(targets, positive)
    return tuple(
        _order_classes(target, table, positive, metric) if target.task == "binary" else target
        for target in targets
    )


def needs_positive_class(target: Target, table: pl.DataFrame, metric: Metric) -> bool:
    """Return whether only the sort order makes the majority positive, and that affects `metric`."""
    if target.task != "binary" or _find_affirmative_index(target.classes) is not None:
        return False
    return bool(np.nanmean(target.encode_labels(table)) > 0.5) and not _is_symmetric(metric)


def _check_positive_label(targets: Sequence[Target], positive: Any) -> None:
    binary_targets = [target for target in targets if target.task == "binary"]
    if not binary_targets:
        raise StackingError(
            f"`positive` is {positive!r}, but the task of {targets[0].name!r} is "
            f"{targets[0].task}, not binary. Remove --positive."
        )
    if all(_find_class_index(target, positive) is None for target in binary_targets):
        target = binary_targets[0]
        raise StackingError(
            f"`positive` is {positive!r}, but the classes of {target.name!r} are "
            f"{format_values(target.classes)}. Pass one of them as --positive."
        )


def _order_classes(
    target: Target, table: pl.DataFrame, positive: Any, metric: Metric | None
) -> Target:
    positive_index = _find_class_index(target, positive)
    if positive_index is None:
        positive_index = _find_affirmative_index(target.classes)
        if metric is not None and needs_positive_class(target, table, metric):
            raise _build_ambiguity_error(target, metric)
    if positive_index == 0:
        return replace(target, classes=target.classes[::-1], labels=target.labels[::-1])
    return target


def _find_class_index(target: Target, label: Any) -> int | None:
    if label is None:
        return None
    if label in target.labels:
        return target.labels.index(label)
    (code,) = encode_categories(pl.Series([str(label)]), target.classes)
    return int(code) if code >= 0 else None


def _find_affirmative_index(classes: Sequence[str]) -> int | None:
    first, second = (label.casefold().removesuffix(".0") for label in classes)
    if first in _AFFIRMATIVE_LABELS and second in _NEGATIVE_LABELS:
        return 0
    if first in _NEGATIVE_LABELS and second in _AFFIRMATIVE_LABELS:
        return 1
    return None


def _build_ambiguity_error(target: Target, metric: Metric) -> StackingError:
    minority, majority = target.classes
    return StackingError(
        f"The metric {metric.name} depends on which class of {target.name!r} is positive, and the "
        f"default, {majority!r}, is the majority class. Pass --positive "
        f"{shlex.quote(minority)} or --positive {shlex.quote(majority)} (`positive` in Python), or "
        "write the labels as 1 and 0."
    )


def _is_symmetric(metric: Metric) -> bool:
    """Return whether exchanging the classes leaves the score of an example unchanged.

    Unlike a list of names, an example also covers a user's own function.
    """
    y_true = np.array([1.0, 1, 1, 0, 0, 0, 0, 0, 0, 0])
    y_pred = np.array([0.9, 0.6, 0.2, 0.8, 0.7, 0.55, 0.4, 0.3, 0.1, 0.05])
    if metric.reads == "label":
        y_pred = y_pred.round()
    weight = np.ones(len(y_true))
    return bool(np.isclose(metric(y_true, y_pred, weight), metric(1 - y_true, 1 - y_pred, weight)))
