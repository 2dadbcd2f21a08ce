"""Out-of-fold predictions with their labels: the input of scores, plots and comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stacking.core.formatting import format_lift, format_value
from stacking.scoring.metrics import MetricLike
from stacking.scoring.scorer import Scorer
from stacking.serialization.registry import storable


@storable
@dataclass(frozen=True)
class Score:
    """A metric pooled over all scored rows, and its comparison with the baseline.

    Attributes
    ----------
    metric
        The name of the metric.
    score
        The metric of the predictions.
    baseline
        The metric of the baseline.
    lift
        The difference between the two. It is positive if the predictions are better.
    lift_se
        The paired standard error of `lift`.
    folds
        The metric of the predictions in each fold.
    baseline_folds
        The metric of the baseline in each fold.
    """

    metric: str
    score: float
    baseline: float
    lift: float
    lift_se: float
    folds: Sequence[float] = ()
    baseline_folds: Sequence[float] = ()

    def __str__(self) -> str:
        if np.isnan(self.score):
            return f"{self.metric} is not available. Measure it on labelled rows"
        return (
            f"{self.metric} {format_value(self.score)} against a baseline of "
            f"{format_value(self.baseline)}: lift {format_lift(self.lift, self.lift_se)}"
        )


@dataclass(frozen=True)
class ScoredPredictions:
    """Predictions with their scorer, their baseline and each row's fold.

    Each sequence has one column per target. `raw_predictions` precede the decision step, and
    equal `final_predictions` if there is none.
    """

    scorer: Scorer
    final_predictions: Sequence[pl.Series]
    raw_predictions: Sequence[pl.Series]
    baseline: Sequence[pl.Series]
    fold: np.ndarray

    def take_rows(self, row_indices: np.ndarray) -> ScoredPredictions:
        """Return the predictions of the rows at `row_indices`."""
        return ScoredPredictions(
            scorer=self.scorer.take_rows(row_indices),
            final_predictions=[column.gather(row_indices) for column in self.final_predictions],
            raw_predictions=[column.gather(row_indices) for column in self.raw_predictions],
            baseline=[column.gather(row_indices) for column in self.baseline],
            fold=self.fold[row_indices],
        )

    def with_metric(self, metric: MetricLike | None) -> ScoredPredictions:
        """Return the predictions under `metric`. Unless it reads labels, it scores the raw ones."""
        if metric is None:
            return self
        scorer = self.scorer.with_metric(metric)
        if scorer.metric.reads == "label":
            return replace(self, scorer=scorer)
        return replace(self, scorer=scorer, final_predictions=self.raw_predictions)

    @property
    def metric_value(self) -> float:
        """The metric of the final predictions, pooled over all rows."""
        return self.scorer.compute_score(self.final_predictions)

    def compute_score(self) -> Score:
        """Score the final predictions and the baseline, pooled and in each fold."""
        difference = self.scorer.compute_difference(self.final_predictions, self.baseline)
        folds = [self.take_rows(np.flatnonzero(self.fold == fold)) for fold in np.unique(self.fold)]
        return Score(
            metric=self.scorer.metric.name,
            score=self.metric_value,
            baseline=self.scorer.compute_score(self.baseline),
            lift=difference.value,
            lift_se=difference.standard_error,
            folds=[fold.metric_value for fold in folds],
            baseline_folds=[fold.scorer.compute_score(fold.baseline) for fold in folds],
        )
