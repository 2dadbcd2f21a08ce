"""Plots of actual against expected totals: by factor, by decile and by period."""

from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from stacking.analysis.actual_expected import (
    actual_against_expected,
    compute_double_lift_table,
    compute_lift_table,
    compute_period_table,
)
from stacking.analysis.evaluation import Evaluation, PredictionSource, to_evaluation
from stacking.core.errors import StackingError
from stacking.plots.figure import COLOURS, TEXT_COLOUR, shorten_label
from stacking.plots.level_chart import (
    ChartBand,
    ChartSeries,
    LevelChart,
    count_observed_levels,
    format_compact,
    plot_level_chart,
    select_largest_levels,
    shorten_levels,
)

# An actual value above this multiple of every expected one, such as a large claim, is clipped.
_MAX_ACTUAL_MULTIPLE = 3
# The axis covers the bands of this fraction of the exposure. A thin level's can be far wider.
_COVERED_EXPOSURE_FRACTION = 0.9


def actual_expected(source: PredictionSource, factor: str) -> Figure:
    """Plot actual against expected by the levels of a factor, over their exposure and claims.

    Parameters
    ----------
    source
        A fitted model of a numeric or binary target, or a report's `evaluation`.
    factor
        The name of a feature.
    """
    evaluation = to_evaluation(source)
    table = actual_against_expected(evaluation, [factor])
    chart = build_factor_chart(table, evaluation)
    return plot_level_chart(replace(chart, x_label=shorten_label(factor, 50)))


def deciles(source: PredictionSource) -> Figure:
    """Plot the lift chart: the actual and the expected mean by decile of the prediction.

    Parameters
    ----------
    source
        A fitted model of a numeric target, or a report's `evaluation`.
    """
    evaluation = to_evaluation(source)
    return plot_level_chart(build_lift_chart(compute_lift_table(evaluation), evaluation))


def double_lift(source: PredictionSource) -> Figure:
    """Plot the model's, the actual and the baseline's mean by decile of model / baseline.

    It shows which of the two is closer to the outcomes where they disagree. The baseline is scaled
    to the model's total.

    Parameters
    ----------
    source
        A fitted model of a numeric target, or a report's `evaluation`.
    """
    evaluation = to_evaluation(source)
    table = compute_double_lift_table(evaluation)
    return plot_level_chart(build_double_lift_chart(table, evaluation))


def periods(source: PredictionSource) -> Figure:
    """Plot the scores of the model and the baseline in each period of the time column.

    Parameters
    ----------
    source
        A fitted model with folds in time or a column of dates, or a report's `evaluation`.
    """
    evaluation = to_evaluation(source)
    if evaluation.time is None:
        raise StackingError(
            "`source` has no time column. Fit with --time (Folds(time=...)) or a column of dates."
        )
    table = compute_period_table(evaluation, evaluation.time)
    return plot_level_chart(build_period_score_chart(table, evaluation))


def build_lift_chart(table: pl.DataFrame, evaluation: Evaluation) -> LevelChart:
    return build_totals_chart(table, evaluation, "decile of the prediction, with ties merged")


def build_double_lift_chart(table: pl.DataFrame, evaluation: Evaluation) -> LevelChart:
    return build_totals_chart(table, evaluation, "model / scaled baseline, in deciles")


def build_factor_chart(table: pl.DataFrame, evaluation: Evaluation) -> LevelChart:
    dtype = evaluation.factors.schema[table["factor"][0]]
    is_ordered = dtype.is_numeric() or dtype.is_temporal()
    return build_totals_chart(table, evaluation, is_ordered=is_ordered)


def build_totals_chart(
    table: pl.DataFrame, evaluation: Evaluation, x_label: str = "", *, is_ordered: bool = True
) -> LevelChart:
    """Return the chart of a table of totals by level, as means per unit of exposure."""
    table = select_largest_levels(table)
    exposure = table["exposure"].to_numpy()
    actual, expected, lower, upper = (
        table[name].to_numpy() / exposure
        for name in ("actual", "expected", "expected_lower", "expected_upper")
    )
    connected_count = count_observed_levels(table) if is_ordered else 0
    predictions = {"expected": expected}
    if "baseline" in table.columns:
        predictions["baseline"] = table["baseline"].to_numpy() / exposure
    series = [
        ChartSeries(name=name, values=values, colour=colour, connected_count=connected_count)
        for (name, values), colour in zip(predictions.items(), COLOURS, strict=False)
    ]

    max_value = np.inf
    if evaluation.has_claims and expected.min() > 0:
        max_prediction = max(values.max() for values in predictions.values())
        usual_actual = actual[actual <= _MAX_ACTUAL_MULTIPLE * max_prediction]
        usual_upper = np.quantile(
            upper, _COVERED_EXPOSURE_FRACTION, weights=exposure, method="inverted_cdf"
        )
        max_value = max(max_prediction, usual_actual.max(initial=0), usual_upper)
    has_exposure = evaluation.scored.scorer.exposure is not None
    claim_counts = table["claims"].round().to_list() if evaluation.has_claims else []
    return LevelChart(
        labels=shorten_levels(table["level"]),
        series=[*series, ChartSeries(name="actual", values=actual, colour=TEXT_COLOUR)],
        band=ChartBand(name="95% band", lower=lower, upper=upper),
        x_label=x_label,
        y_label="per unit of exposure" if has_exposure else "mean",
        max_value=max_value,
        bar_heights=exposure,
        bar_name="exposure" if has_exposure else "rows",
        bar_labels=[format_compact(count, 4 if count < 1e4 else 3) for count in claim_counts],
    )


def build_period_score_chart(table: pl.DataFrame, evaluation: Evaluation) -> LevelChart:
    """Return the chart of the scores in a table from `compute_period_table`."""
    metric = evaluation.scored.scorer.metric
    connected_count = count_observed_levels(table)
    scores = {"model": table["score"], "baseline": table["baseline_score"]}
    return LevelChart(
        labels=shorten_levels(table["level"]),
        series=[
            ChartSeries(
                name=name, values=values.to_numpy(), colour=colour, connected_count=connected_count
            )
            for (name, values), colour in zip(scores.items(), COLOURS, strict=False)
        ],
        x_label=f"{'higher' if metric.higher_is_better else 'lower'} is better",
        y_label=shorten_label(metric.name, 24),
        bar_heights=table["rows"].to_numpy(),
        bar_name="rows",
    )
