"""Converting a scikit-learn splitter to the folds of a nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from stacking.core.errors import StackingError
from stacking.splitting.folds import MAX_FOLD_COUNT, MIN_FOLD_COUNT

# The indices of the training rows and of the test rows.
type Split = tuple[np.ndarray, np.ndarray]

_REQUIREMENT = (
    "Nested cross-validation also uses each test fold as an inner fold of the others. It needs "
    "each row in one test fold and in the training set of all others, as in KFold, "
    "StratifiedKFold or GroupKFold, or folds forward in time that train on all earlier rows, as in "
    "TimeSeriesSplit without `gap` and `max_train_size`."
)


@dataclass(frozen=True)
class RowFolds:
    """Each row's fold, or if `is_time_ordered`, its time block."""

    fold: np.ndarray
    is_time_ordered: bool


def convert_splitter(cv: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> RowFolds:
    """Return the folds of `cv`, which is a splitter or an iterable of splits."""
    row_indices = np.arange(len(y))
    splits = [
        (np.unique(row_indices[train]), np.unique(row_indices[test]))
        for train, test in islice(check_cv(cv).split(X, y, groups), MAX_FOLD_COUNT + 1)
    ]
    description = repr(cv) if hasattr(cv, "split") else "an iterable of splits"
    check_split_count(len(splits), description)
    fold = np.full(len(y), -1)
    for index, (_, test) in enumerate(splits):
        fold[test] = index
    if problem := _describe_problem(splits, fold):
        raise StackingError(f"`cv` is {description}, which {problem}. {_REQUIREMENT}")
    if (fold < 0).any():
        return RowFolds(_assign_time_blocks(fold), is_time_ordered=True)
    if groups is not None and _splits_groups(fold, groups):
        raise StackingError(
            f"`cv` is {description}, which puts the rows of a group in different folds. Use a "
            "splitter such as GroupKFold, or remove `cv` or `groups`."
        )
    return RowFolds(fold, is_time_ordered=False)


def check_split_count(split_count: int, cv_description: str) -> None:
    """Raise if `split_count` is too small or too large for nesting."""
    if MIN_FOLD_COUNT <= split_count <= MAX_FOLD_COUNT:
        return
    count = f"more than {MAX_FOLD_COUNT}" if split_count > MAX_FOLD_COUNT else split_count
    raise StackingError(
        f"`cv` is {cv_description}, which has {count} split(s). Use from {MIN_FOLD_COUNT} to "
        f"{MAX_FOLD_COUNT}: nesting needs a fold to score, one to validate on and one to train "
        "on, and its cost grows with the square of their number."
    )


def _describe_problem(splits: Sequence[Split], fold: np.ndarray) -> str | None:
    """Return why `splits` cannot be nested, if so. `fold` is -1 for rows that no split tests."""
    if not all(len(test) for _, test in splits):
        return "has an empty test fold"
    if sum(len(test) for _, test in splits) > (fold >= 0).sum():
        return "puts a row in several test folds"
    untested_count = int((fold < 0).sum())
    for index, (train, _) in enumerate(splits):
        is_expected = fold < index if untested_count else fold != index
        if np.array_equal(train, np.flatnonzero(is_expected)):
            continue
        if untested_count:
            return (
                f"puts {untested_count:,} row(s) in no test fold, and does not train each split on "
                "exactly those rows and the earlier test folds"
            )
        return "does not train each split on all the rows outside its test fold"
    return None


def _assign_time_blocks(fold: np.ndarray) -> np.ndarray:
    """Halve the first training set, whose later half is the first test fold's inner fold."""
    blocks = fold + 2
    first_rows = np.flatnonzero(fold < 0)
    blocks[first_rows[: len(first_rows) // 2]] = 0
    return blocks


def _splits_groups(fold: np.ndarray, groups: np.ndarray) -> bool:
    return len(set(zip(groups.tolist(), fold.tolist(), strict=True))) > len(set(groups.tolist()))
