"""Selection among candidate predictions by the standard error rule."""

from collections.abc import Sequence

import polars as pl

from stacking.scoring.scorer import Scorer


def select_by_standard_error_rule(
    candidates: Sequence[Sequence[pl.Series]], scorer: Scorer, margin: float
) -> int:
    """Return the index of the first candidate within `margin` standard errors of the best score.

    `candidates` is ordered from the simplest to the most complex. Each has one column per target.
    """
    signed_scores = [scorer.compute_signed_score(columns) for columns in candidates]
    best_index = signed_scores.index(max(signed_scores))
    if not margin:
        return best_index
    for index in range(best_index):
        difference = scorer.compute_difference(candidates[best_index], candidates[index])
        if difference.value <= margin * difference.standard_error:
            return index
    return best_index
