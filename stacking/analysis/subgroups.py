"""Out-of-fold scores by subgroup, and the rates of a binary confusion matrix."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stacking.stacks.model import Model

CONFUSION_METRICS = ("accuracy", "tpr", "tnr", "fpr", "precision")


def scores_by(model: Model, by: str | pl.Expr, metrics: Sequence[str] = ()) -> pl.DataFrame:
    """Return the nested cross-validation scores of each subgroup of rows.

    Parameters
    ----------
    model
        A fitted model.
    by
        A feature, or an expression over the features. Each distinct value is a subgroup.
    metrics
        The names of the metrics to compute. The default is the stack's metric.
    """
    result = model.training_result
    group_column = result.features.select(by).to_series()
    scored_by_metric = [result.scored.with_metric(metric) for metric in metrics] or [result.scored]
    records = []
    for value in group_column.unique().sort(nulls_last=True):
        indices = np.flatnonzero(group_column.eq_missing(value))
        scores = {
            scored.scorer.metric.name: scored.take_rows(indices).metric_value
            for scored in scored_by_metric
        }
        subgroup = {"by": group_column.name, "value": str(value), "rows": len(indices)}
        records.append(subgroup | scores)
    return pl.DataFrame(records)


def confusion_measures(model: Model) -> dict[str, float]:
    """Return the out-of-fold accuracy, TPR, TNR, FPR and precision.

    Parameters
    ----------
    model
        A fitted model of a binary target. If it has no `Cutoff`, the threshold is 0.5.
    """
    scored = model.training_result.scored
    return {metric: scored.with_metric(metric).metric_value for metric in CONFUSION_METRICS}
