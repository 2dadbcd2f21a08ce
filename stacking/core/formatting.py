"""Formatting of numbers and scores, shared by the terminal and the report."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

_LIFT_DIGIT_COUNT = 3
_STANDARD_ERROR_DIGIT_COUNT = 2
_MIN_SIGNIFICANT_Z_SCORE = 2
_INTERVAL_Z_SCORE = 1.96


def format_value(value: Any) -> str:
    """Format a table cell. None and NaN give an empty string.

    >>> format_value(0.0042123456), format_value(1234567.8), format_value(None)
    ('0.0042123', '1,234,568', '')
    """
    if value is None or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e15 else f"{value:.5g}"


def format_lift(lift: float, standard_error: float) -> str:
    """Format a signed score difference with its standard error.

    >>> format_lift(86224.4, 5123.0)
    '+86,200 ± 5100'
    """
    sign = "+" if lift >= 0 else ""
    rounded_lift = float(f"{lift:.{_LIFT_DIGIT_COUNT}g}")
    rounded_standard_error = float(f"{standard_error:.{_STANDARD_ERROR_DIGIT_COUNT}g}")
    return f"{sign}{format_value(rounded_lift)} ± {format_value(rounded_standard_error)}"


def round_score_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Round the score differences and standard errors of `table` as `format_lift` does."""
    rounded_columns = []
    for column in table:
        if not column.dtype.is_float():
            continue
        if column.name.endswith(("lift", "adds")):
            rounded_columns.append(column.round_sig_figs(_LIFT_DIGIT_COUNT))
        elif column.name.endswith("_se"):
            rounded_columns.append(column.round_sig_figs(_STANDARD_ERROR_DIGIT_COUNT))
    return table.with_columns(rounded_columns)


def format_heading(name: str) -> str:
    """Format a column name as a table heading. A standard error is headed "±"."""
    return "±" if name.endswith("_se") else name.replace("_", " ")


def format_score_summary(scores: Mapping[str, Any]) -> str:
    """Compare the model with the baseline in one sentence, given the contents of scores.json."""
    lift = scores["lift"]
    baseline = scores["baseline"]
    is_significant = abs(lift) > _MIN_SIGNIFICANT_Z_SCORE * scores["lift_se"]
    if not is_significant:
        return "On held-out rows, the model is not significantly better than the baseline."
    if not scores["higher_is_better"] and baseline > 0:
        difference = f"{abs(lift) / baseline:.1%}"
    else:
        difference = f"{abs(lift):.3g}"
    metric_name = scores["metric"].replace("_", " ")
    if metric_name.startswith(("poisson", "gamma", "tweedie")):
        metric_name += " deviance"
    direction = "better" if lift > 0 else "worse"
    return (
        f"On held-out rows, the model's {metric_name} is {difference} {direction} than the "
        "baseline's, which is statistically significant."
    )


def format_holdout_summary(scores: Mapping[str, Any]) -> str:
    """Format the holdout score with its interval and baseline, given scores.json."""
    summary = f"On the labelled test rows: {format_value(scores['holdout'])}"
    half_width = _INTERVAL_Z_SCORE * scores["holdout_se"]
    if math.isfinite(half_width):
        lower = format_value(scores["holdout"] - half_width)
        upper = format_value(scores["holdout"] + half_width)
        summary += f" (95% interval: {lower} to {upper})"
    if "holdout_baseline" not in scores:
        return summary
    lift = format_lift(scores["holdout_lift"], scores["holdout_lift_se"])
    summary += f", baseline {format_value(scores['holdout_baseline'])}, lift {lift}"
    if scores["holdout_lift"] < 0:
        summary += ". The baseline scores better than the model on these rows."
    return summary


def format_interval_scores(scores: Mapping[str, Any]) -> str:
    """Format an entry of `intervals` in scores.json. One for new rows has no nested scores."""

    def format_coverage(prefix: str) -> str:
        return (
            f"coverage {scores[f'{prefix}coverage']:.1%} ± {scores[f'{prefix}coverage_se']:.1%}, "
            f"mean width {format_value(scores[f'{prefix}mean_width'])}"
        )

    summary = f"{100 * scores['level']:g}% intervals of {scores['target']}: "
    if "coverage" not in scores:
        return summary + format_coverage("holdout_")
    summary += f"nested {format_coverage('')}"
    if "holdout_coverage" in scores:
        summary += f". On the labelled test rows: {format_coverage('holdout_')}"
    return summary
