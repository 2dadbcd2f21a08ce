"""Fitting a booster to standardised residuals, so that it follows a shift or scaling of the labels.

The libraries store labels in single precision, and compare gains with absolute thresholds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stacking.learners.base import (
    EarlyStoppingMonitor,
    FitContext,
    FittedLearner,
    LabelledData,
    compute_base_margins,
)
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True)
class ResidualModel:
    """A prediction of `intercept`, plus the offset, plus `scale` times that of `model`."""

    model: FittedLearner
    intercept: np.ndarray
    scale: float

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        residuals = self.model.predict(replace(x, offset=None), size)
        return compute_base_margins(x, self.intercept) + self.scale * residuals

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the feature importance of `model`, or an empty array if it has none."""
        if not hasattr(self.model, "compute_importance"):
            return np.zeros(0)
        return self.model.compute_importance(x, size)


@dataclass
class _ResidualMonitor:
    """Presents the validation `sets` of `monitor` with residuals as labels."""

    sets: list[LabelledData]
    monitor: EarlyStoppingMonitor

    def record(self, losses: list[float], patience: int) -> bool:
        return self.monitor.record(losses, patience)


def fit_residual_model(
    fit_model: Callable[[FitContext], FittedLearner],
    training: FitContext,
    intercept: np.ndarray,
    scales_residuals: bool,
) -> ResidualModel:
    """Call `fit_model` on the labels minus `intercept` and the offset, under the identity link."""

    def compute_residuals(data: LabelledData) -> np.ndarray:
        return data.y - compute_base_margins(data.x, intercept)

    scale = 1.0
    if scales_residuals:
        scale = float(compute_residuals(training.data).std()) or 1.0

    def replace_labels(data: LabelledData) -> LabelledData:
        return replace(data, x=replace(data.x, offset=None), y=compute_residuals(data) / scale)

    monitor = None
    if training.watch:
        monitor = _ResidualMonitor(list(map(replace_labels, training.watch.sets)), training.watch)
    model = fit_model(replace(training, data=replace_labels(training.data), watch=monitor))
    return ResidualModel(model, intercept, scale)
