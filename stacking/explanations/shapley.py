"""Estimating Shapley values from antithetic permutations of column groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.explanations.background import Background, get_stratum_midpoints

_CANDIDATE_COUNT = 64

# Maps a table of features to an array of shape (rows, outputs).
type PredictFunction = Callable[[pl.DataFrame], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class ShapleySample:
    """A reference row, and the position of each column group in one permutation."""

    reference_row: pl.DataFrame
    positions: np.ndarray


def draw_reference_rows(background: Background, row_count: int) -> pl.DataFrame:
    """Return random combinations of the background's values, stratified within each group.

    Stratified quantiles give the effects of single columns almost exactly. As many training rows
    would have several times the error.
    """
    groups = background.groups.values()
    midpoints = get_stratum_midpoints(len(background.quantiles), row_count)
    strata = _draw_latin_hypercube(np.random.default_rng(0), len(groups), row_count)
    return pl.DataFrame(
        column
        for names, group_strata in zip(groups, strata, strict=True)
        for column in background.quantiles[names][midpoints[group_strata]]
    )


def draw_samples(background: Background, sample_count: int) -> list[ShapleySample]:
    """Return samples in which each group's quantiles and positions are stratified."""
    reference_rows = draw_reference_rows(background, sample_count)
    rng = np.random.default_rng(1)
    strata = _draw_latin_hypercube(rng, len(background.groups), sample_count)
    sort_keys = strata + rng.random(strata.shape)
    positions = sort_keys.argsort(axis=0).argsort(axis=0)
    return [
        ShapleySample(reference_row=reference_rows.slice(index, 1), positions=positions[:, index])
        for index in range(sample_count)
    ]


def compute_marginal_contributions(
    predict: PredictFunction,
    rows: pl.DataFrame,
    groups: Sequence[Sequence[str]],
    sample: ShapleySample,
) -> np.ndarray:
    """Return the change in the outputs as each group takes a row's values.

    The result has shape (rows, groups, outputs). It is the mean over the sample's permutation and
    its reverse, which is the exact Shapley value if columns interact at most in pairs.
    """
    group_count = len(groups)
    prefix_masks = sample.positions < np.arange(group_count + 1)[:, None]
    # The reverse permutation's coalitions are the complements. The two have the same ends.
    coalition_masks = np.vstack([prefix_masks, ~prefix_masks[1:-1]])
    source = pl.concat([rows, sample.reference_row], how="diagonal_relaxed", rechunk=True)
    row_indices = np.arange(len(rows), dtype=np.uint32)[:, None]
    columns = []
    for names, is_in_coalition in zip(groups, coalition_masks.T, strict=True):
        indices = pl.Series(np.where(is_in_coalition, row_indices, len(rows)).ravel())
        columns += [source[name].gather(indices) for name in names]
    outputs = predict(pl.DataFrame(columns)).reshape(len(rows), len(coalition_masks), -1)

    forward_outputs = outputs[:, : group_count + 1]
    reverse_outputs = outputs[:, [group_count, *range(group_count + 1, 2 * group_count), 0]]
    increments = (np.diff(forward_outputs, axis=1) - np.diff(reverse_outputs, axis=1)) / 2
    return increments[:, sample.positions]


def _draw_latin_hypercube(
    rng: np.random.Generator, group_count: int, sample_count: int
) -> np.ndarray:
    """Return one permutation of the strata per group, with low correlations between groups."""
    strata = np.empty((group_count, sample_count), dtype=np.int64)
    ordered_strata = np.tile(np.arange(sample_count), (_CANDIDATE_COUNT, 1))
    for index in range(group_count):
        candidates = rng.permuted(ordered_strata, axis=1)
        covariances = (candidates - (sample_count - 1) / 2) @ strata[:index].T
        strata[index] = candidates[np.square(covariances).sum(axis=1).argmin()]
    return strata
