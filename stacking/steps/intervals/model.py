"""The fitted model of one target's prediction intervals."""

from dataclasses import dataclass, replace

import numpy as np

from stacking.learners.base import FittedLearner
from stacking.serialization.registry import storable
from stacking.steps.intervals.distribution import ResidualDistribution, RowDistributions
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

MIN_NONZERO_PROBABILITY = 1e-9


@dataclass(frozen=True, kw_only=True)
class IntervalInputs:
    """What the interval of a row depends on."""

    x: FeatureMatrix
    prediction: np.ndarray
    exposure: np.ndarray | None

    def build_matrix(self) -> FeatureMatrix:
        """Return the features, followed by the prediction and the exposure."""
        values = self._stack_columns()
        names = ["(prediction)", "(exposure)"][: values.shape[1]]
        return self.x.append_columns(values, [ColumnSpec(name) for name in names])

    def compute_magnitudes(self) -> np.ndarray:
        """Return the absolute prediction and the exposure, as the columns of a matrix."""
        return np.abs(self._stack_columns())

    def _stack_columns(self) -> np.ndarray:
        if self.exposure is None:
            return self.prediction[:, None]
        return np.column_stack([self.prediction, self.exposure])


@storable
@dataclass(frozen=True, kw_only=True)
class ParameterModel:
    """Predicts a distribution parameter: a GLM, and the mean of `boosters` that start from it."""

    coefficients: np.ndarray
    intercept: float
    boosters: tuple[FittedLearner, ...]
    sizes: tuple[int, ...]

    def predict(self, x: FeatureMatrix, covariates: np.ndarray) -> np.ndarray:
        """Return the parameter of each row. The GLM reads `covariates`, and the boosters `x`."""
        # A matrix product could round a row differently, depending on the other rows.
        x = replace(x, offset=self.intercept + (covariates * self.coefficients).sum(axis=1))
        boosters = zip(self.boosters, self.sizes, strict=True)
        return np.mean([booster.predict(x, size) for booster, size in boosters], axis=0)


@storable
@dataclass(frozen=True, kw_only=True)
class IntervalModel:
    """The distribution of a target around its prediction, and its conformalised `miscoverage`.

    A parameter without a model is constant, except for the location, which is then the mean of the
    non-zero labels that the prediction implies.
    """

    min_magnitudes: np.ndarray  # of the prediction and the exposure, under their logarithms
    nonzero_probability: ParameterModel | float
    location: ParameterModel | None
    root_scale: ParameterModel | float
    residuals: ResidualDistribution
    miscoverage: float
    # The size of the errors of the predictions to bound, relative to those that it was fitted on.
    error_ratio: float = 1.0

    @property
    def is_continuous(self) -> bool:
        """Whether the labels have neither a mass at zero nor only a few integer values."""
        return self.nonzero_probability == 1.0 and self.residuals.integer_tolerance is None

    def predict_bounds(self, inputs: IntervalInputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and the upper bound of each row."""
        x = inputs.build_matrix()
        covariates = compute_covariates(inputs, self.min_magnitudes)
        probability = _predict_parameter(self.nonzero_probability, x, covariates)
        probability = np.maximum(probability, MIN_NONZERO_PROBABILITY)
        covariates = np.column_stack([covariates, np.log(probability)])
        location = inputs.prediction / probability
        if self.location:
            location = self.location.predict(x, covariates)
        rows = RowDistributions(
            prediction=inputs.prediction,
            nonzero_probability=probability,
            location=location,
            scale=self.error_ratio * _predict_parameter(self.root_scale, x, covariates) ** 2,
        )
        lower, upper = self.residuals.compute_bounds(rows, self.miscoverage)
        if inputs.exposure is None:
            return lower, upper
        is_exposed = inputs.exposure > 0
        return np.where(is_exposed, lower, 0), np.where(is_exposed, upper, 0)


def compute_covariates(inputs: IntervalInputs, min_magnitudes: np.ndarray) -> np.ndarray:
    """Return the logarithms of the prediction's magnitude and of the exposure."""
    return np.log(np.maximum(inputs.compute_magnitudes(), min_magnitudes))


def _predict_parameter(
    model: ParameterModel | float, x: FeatureMatrix, covariates: np.ndarray
) -> np.ndarray:
    if isinstance(model, ParameterModel):
        return model.predict(x, covariates)
    return np.full(len(x), model)
