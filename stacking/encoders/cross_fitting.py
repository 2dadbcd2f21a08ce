"""Out-of-fold statistics within the training rows of one fit."""

import numpy as np


def assign_group_folds(group: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return a random fold for each row, with all rows of a group in the same fold."""
    group_indices = np.unique(group, return_inverse=True)[1]
    shuffled_indices = np.random.default_rng(seed).permutation(group_indices.max() + 1)
    return shuffled_indices[group_indices] % fold_count


def compute_category_sums(
    category_indices: np.ndarray, folds: np.ndarray, fold_count: int, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of `values` per category, and per row, its category's sum in other folds."""
    category_fold_indices = category_indices * fold_count + folds
    category_fold_sums = np.bincount(category_fold_indices, values)
    category_sums = np.bincount(category_indices, values)
    out_of_fold_sums = category_sums[category_indices] - category_fold_sums[category_fold_indices]
    return category_sums, out_of_fold_sums
