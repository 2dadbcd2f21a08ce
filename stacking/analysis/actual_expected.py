"""Actual against expected totals: by factor, by decile of the prediction, and by period."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import special

from stacking.analysis.binning import Bins, assign_bins
from stacking.analysis.evaluation import Evaluation, to_evaluation
from stacking.core.errors import StackingError
from stacking.stacks.model import Model

_DECILE_COUNT = 10
_BAND_PROBABILITIES = (0.025, 0.975)
_MIN_BASELINE = 1e-12
_FIRST_COLUMNS = ("level", "exposure", "actual", "expected", "ratio")


def actual_against_expected(
    model: Model | Evaluation, factors: Sequence[str] | None = None
) -> pl.DataFrame:
    """Return the first target's observed and out-of-fold totals for each level of each factor.

    A numeric factor is cut into about twelve bins, and levels beyond the 50 most frequent ones
    share the level "(other)". If the model is right and the rows are independent, `actual` lies
    between `expected_lower` and `expected_upper` in about 95% of the levels. A model of
    frequency × severity also has these columns for `claims`.

    Parameters
    ----------
    model
        A fitted model, or a report's `evaluation`.
    factors
        The names of the features to group by. The default is the first 40.
    """
    evaluation = to_evaluation(model)
    columns = evaluation.select_factors(factors)
    if not columns.width:
        raise StackingError("`model` has no factors to group by. Pass a model with features.")
    return pl.concat(
        _sum_by_bin(evaluation, assign_bins(column)).select(
            pl.lit(column.name).alias("factor"), pl.all()
        )
        for column in columns
    )


def compute_lift_table(evaluation: Evaluation) -> pl.DataFrame:
    """Return the totals in ten bins of equal exposure, by increasing predicted rate."""
    rows = evaluation.rows
    rates = (rows["expected"] / rows["exposure"]).fill_nan(0).to_numpy()
    indices = assign_deciles(rates, rows["exposure"].to_numpy())
    labels = [str(number) for number in range(1, indices.max() + 2)]
    return _sum_by_bin(evaluation, Bins(indices, labels))


def compute_double_lift_table(evaluation: Evaluation) -> pl.DataFrame:
    """Return the totals in ten bins of equal exposure, by increasing model / baseline.

    The baseline is scaled to the model's total, since a premium includes expenses and profit.
    `level` is the bin's ratio of the model to that baseline.
    """
    scored = evaluation.scored
    rows = evaluation.rows
    exposure = rows["exposure"].to_numpy()
    expected = rows["expected"].to_numpy()
    baseline = (exposure > 0) * scored.scorer.weight * scored.baseline[0].to_numpy()
    if min(baseline.sum(), expected.sum()) > 0:
        baseline = baseline * expected.sum() / baseline.sum()
    baseline_floor = baseline.clip(_MIN_BASELINE)
    indices = assign_deciles(expected / baseline_floor, exposure)
    ratios = np.bincount(indices, expected) / np.bincount(indices, baseline_floor)
    bins = Bins(indices, [f"{ratio:.2f}" if abs(ratio) < 100 else "100+" for ratio in ratios])
    return _sum_by_bin(evaluation, bins, baseline=baseline)


def compute_period_table(evaluation: Evaluation, time: pl.Series) -> pl.DataFrame:
    """Return the model's and the baseline's score in each period, and for claims the totals."""
    bins = assign_bins(time)
    scored = evaluation.scored
    scores = np.full((2, len(bins.labels)), np.nan)
    row_counts = np.bincount(bins.indices, minlength=len(bins.labels))
    for index in np.flatnonzero(row_counts):
        period = scored.take_rows(np.flatnonzero(bins.indices == index))
        scores[:, index] = period.metric_value, period.scorer.compute_score(period.baseline)
    table = pl.DataFrame(
        {"level": bins.labels, "rows": row_counts, "score": scores[0], "baseline_score": scores[1]}
    )
    if evaluation.has_claims:
        table = _sum_by_bin(evaluation, bins).join(table, "level", maintain_order="left")
    return table.filter(pl.col("rows") > 0).fill_nan(None)


def assign_deciles(sort_key: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each row's index among up to ten bins of equal weight. Ties share a bin."""
    # Single precision keeps equal rates tied after the multiplication and division by exposure.
    row_ranks = pl.Series(sort_key.astype(np.float32)).rank("dense").to_numpy() - 1
    rank_weights = np.bincount(row_ranks, weight)
    midpoints = (rank_weights.cumsum() - rank_weights / 2) / rank_weights.sum()
    deciles = np.minimum(_DECILE_COUNT * midpoints, _DECILE_COUNT - 1).astype(int)
    dense_indices = np.cumsum(np.bincount(deciles) > 0) - 1
    return dense_indices[deciles][row_ranks]


def _sum_by_bin(evaluation: Evaluation, bins: Bins, **other_columns: np.ndarray) -> pl.DataFrame:
    """Return the totals of the bins that have exposure, with the 95% band of `actual`."""
    columns = {column.name: column.to_numpy() for column in evaluation.rows} | other_columns
    totals = {
        name: np.bincount(bins.indices, values, len(bins.labels))
        for name, values in columns.items()
    }
    for prefix in ("", "claims_"):
        if (variance := totals.pop(f"{prefix}variance", None)) is not None:
            mean = totals[f"{prefix}expected"]
            lower, upper = (
                _compute_quantile(mean, variance, probability, evaluation.has_claims)
                for probability in _BAND_PROBABILITIES
            )
            totals[f"{prefix}expected_lower"] = lower
            totals[f"{prefix}expected_upper"] = np.maximum(upper, mean)
    return (
        pl.DataFrame({"level": bins.labels, **totals})
        .with_columns(ratio=pl.col("actual") / pl.col("expected"))
        .filter(pl.col("exposure") > 0)
        .select(*_FIRST_COLUMNS, pl.exclude(_FIRST_COLUMNS))
    )


def select_frequency_totals(table: pl.DataFrame) -> pl.DataFrame:
    """Return a table of totals whose `actual` and `expected` are claim counts, not amounts."""
    return table.with_columns(
        actual="claims",
        expected="claims_expected",
        expected_lower="claims_expected_lower",
        expected_upper="claims_expected_upper",
    )


def _compute_quantile(
    mean: np.ndarray, variance: np.ndarray, probability: float, is_skewed: bool
) -> np.ndarray:
    """Return a normal quantile, or for skewed positive totals that of a gamma distribution."""
    quantile = mean + special.ndtri(probability) * np.sqrt(variance.clip(0))
    if is_skewed:
        mask = (mean > 0) & (variance > 0)
        scale = variance[mask] / mean[mask]
        quantile[mask] = scale * special.gammaincinv(mean[mask] / scale, probability)
    return quantile
