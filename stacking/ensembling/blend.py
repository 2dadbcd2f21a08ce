"""Blends of finished out-of-fold predictions, and their cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from stacking.ensembling.weights import fit_convex_weights, fit_greedy_weights
from stacking.scoring.metric_functions import compute_relative_weights
from stacking.scoring.metrics import get_metric
from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import to_metric_input, to_prediction_column
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.serialization.registry import storable
from stacking.steps.base import Rule


@storable
@dataclass(frozen=True, kw_only=True)
class FittedBlend:
    """The member weights of one target, and the optional decision that follows the blend.

    `sorted_predictions` holds each member's training predictions if ranks are blended.
    """

    classes: tuple[str, ...]
    weights: tuple[float, ...]
    sorted_predictions: Sequence[np.ndarray] | None = None
    decision: Rule | None = None
    decision_state: Any = None

    @classmethod
    def fit(
        cls, member_predictions: Sequence[np.ndarray], scorer: Scorer, decision: Rule | None
    ) -> FittedBlend:
        """Fit the weights, and then `decision`, on the labelled rows of a one-target `scorer`."""
        labelled_rows = np.flatnonzero(~np.isnan(scorer.truths[0]))
        scorer = scorer.take_rows(labelled_rows)
        member_predictions = [prediction[labelled_rows] for prediction in member_predictions]
        sorted_predictions = None
        blend_inputs = member_predictions
        if scorer.metric.blend_on_ranks and member_predictions[0].ndim == 1:
            sorted_predictions = [np.sort(prediction) for prediction in member_predictions]
            blend_inputs = _convert_to_ranks(member_predictions, sorted_predictions)
        blend = cls(
            classes=scorer.targets[0].classes,
            weights=_fit_weights(blend_inputs, scorer.with_probability_metric()),
            sorted_predictions=sorted_predictions,
        )
        if decision is None:
            return blend
        decision_state = decision.learn(blend.predict_raw(member_predictions).to_frame(), scorer)
        return replace(blend, decision=decision, decision_state=decision_state)

    def predict_raw(self, member_predictions: Sequence[np.ndarray]) -> pl.Series:
        """Return the weighted average of `member_predictions`, as a column named "blend"."""
        if self.sorted_predictions is None:
            blended = self._compute_average(member_predictions)
        else:
            ranks = _convert_to_ranks(member_predictions, self.sorted_predictions)
            # The average quantile function maps ranks back to the members' scale, in order.
            quantiles = self._compute_average(self.sorted_predictions)
            quantile_levels = np.linspace(0, 1, len(quantiles))
            blended = np.interp(self._compute_average(ranks), quantile_levels, quantiles)
        return to_prediction_column(blended, self.classes).alias("blend")

    def apply_decision(self, raw_prediction: pl.Series) -> pl.Series:
        """Apply the decision, if there is one, to the column that `predict_raw` returned."""
        if self.decision is None:
            return raw_prediction
        return self.decision.apply(self.decision_state, raw_prediction.to_frame())

    def _compute_average(self, member_arrays: Sequence[np.ndarray]) -> np.ndarray:
        # Unlike a matrix product, this rounds a row in the same way whatever the number of rows.
        average = np.zeros(member_arrays[0].shape)
        for weight, array in zip(self.weights, member_arrays, strict=True):
            average += weight * array
        return average


def to_blend_input(raw_prediction: pl.Series, target: Target) -> np.ndarray:
    """Return a member's values, probabilities of the positive class, or class matrix."""
    return to_metric_input(raw_prediction, target, get_metric("log_loss"))


def _convert_to_ranks(
    member_predictions: Sequence[np.ndarray], sorted_predictions: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return each member's ranks among its `sorted_predictions`, scaled to [0, 1]."""
    return [
        np.interp(prediction, reference, np.linspace(0, 1, len(reference)))
        for prediction, reference in zip(member_predictions, sorted_predictions, strict=True)
    ]


def _fit_weights(member_predictions: Sequence[np.ndarray], scorer: Scorer) -> tuple[float, ...]:
    """Minimise the metric's objective if it applies to the predictions, or else search greedily."""
    metric = scorer.metric
    target = scorer.targets[0]
    if metric.objective is None or metric.log_target:

        def compute_signed_score(blended: np.ndarray) -> float:
            return scorer.compute_signed_score([to_prediction_column(blended, target.classes)])

        return fit_greedy_weights(member_predictions, compute_signed_score)

    # For log loss, the task says whether the objective is binary or multiclass.
    objective = Objective.from_name(metric.objective if metric.is_regression_loss else target.task)
    y_true = scorer.truths[0]
    weight = scorer.weight
    if metric.on_rate and scorer.exposure is not None:
        member_predictions = [prediction / scorer.exposure for prediction in member_predictions]
        y_true = y_true / scorer.exposure
        weight = weight * scorer.exposure
    if metric.is_relative:
        weight = weight * compute_relative_weights(y_true)
    return fit_convex_weights(member_predictions, y_true, weight, objective)


def blend_out_of_fold(
    member_predictions: Sequence[np.ndarray],
    scorer: Scorer,
    decision: Rule | None,
    row_folds: np.ndarray,
) -> tuple[pl.Series, pl.Series]:
    """Return the final and the raw predictions of each fold, by a blend fitted on the others."""
    final_predictions = []
    raw_predictions = []
    row_indices = []
    for fold in np.unique(row_folds):
        training_rows = np.flatnonzero(row_folds != fold)
        validation_rows = np.flatnonzero(row_folds == fold)
        training_predictions = [prediction[training_rows] for prediction in member_predictions]
        blend = FittedBlend.fit(training_predictions, scorer.take_rows(training_rows), decision)
        raw_prediction = blend.predict_raw(
            [prediction[validation_rows] for prediction in member_predictions]
        )
        raw_predictions.append(raw_prediction)
        final_predictions.append(blend.apply_decision(raw_prediction))
        row_indices.append(validation_rows)
    row_order = np.argsort(np.concatenate(row_indices))
    return (
        pl.concat(final_predictions).gather(row_order),
        pl.concat(raw_predictions).gather(row_order),
    )
