"""The coverage and the width of prediction intervals."""

from dataclasses import dataclass

import numpy as np

from stacking.scoring.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class IntervalScore:
    """The weighted fraction of labels within their bounds, its standard error, and the width."""

    coverage: float
    coverage_se: float
    mean_width: float


def get_bound_names(target_name: str) -> tuple[str, str]:
    """Return the names of the output columns with a target's lower and upper bound."""
    return f"{target_name}_lower", f"{target_name}_upper"


def score_intervals(lower: np.ndarray, upper: np.ndarray, scorer: Scorer) -> IntervalScore:
    """Score the labelled rows of the only target of `scorer`. Both bounds are inclusive."""
    (y_true,) = scorer.truths
    rows = np.flatnonzero(~np.isnan(y_true) & (scorer.weight > 0))
    if not len(rows):
        return IntervalScore(coverage=np.nan, coverage_se=np.nan, mean_width=np.nan)
    weight = scorer.weight[rows]
    is_covered = ((lower <= y_true) & (y_true <= upper))[rows]
    coverage = np.average(is_covered, weights=weight)
    group_deviations = np.bincount(scorer.group[rows], weight * (is_covered - coverage))
    return IntervalScore(
        coverage=float(coverage),
        coverage_se=float(np.linalg.norm(group_deviations) / weight.sum()),
        mean_width=float(np.average((upper - lower)[rows], weights=weight)),
    )
