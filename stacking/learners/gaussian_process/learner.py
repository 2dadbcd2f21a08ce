"""The Gaussian process learner, which splits a large table into overlapping local regions."""

from dataclasses import KW_ONLY, dataclass
from math import ceil

import numpy as np
import scipy

from stacking.core.errors import StackingError
from stacking.learners.base import Capabilities, FitContext, get_monotone_constraints
from stacking.learners.gaussian_process.covariance import (
    compute_covariance,
    compute_distances,
    compute_training_distances,
    estimate_hyperparameters,
    factorise_covariance,
)
from stacking.learners.gaussian_process.probabilities import (
    compute_probabilities,
    fit_probability_parameters,
)
from stacking.learners.gaussian_process.regions import find_nearest_centres, split_into_regions
from stacking.learners.scaled_inputs import ScaledInputEncoder
from stacking.learners.validation import check_fraction, check_positive_integer
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_PREDICTION_BATCH_SIZE = 256
# Probabilities are calibrated on about this many rows, or on the minimum from each region.
_CALIBRATION_ROW_COUNT = 1500
_MIN_REGION_CALIBRATION_ROW_COUNT = 200


@storable
@dataclass(frozen=True, kw_only=True)
class GaussianProcessModel:
    """The posterior mean of each region. A row is predicted by the one with the nearest centre."""

    encoder: ScaledInputEncoder
    input_scales: np.ndarray
    smoothness: float
    training_inputs: np.ndarray  # encoded, but not multiplied by `input_scales`
    centres: np.ndarray
    region_rows: tuple[np.ndarray, ...]
    region_coefficients: tuple[np.ndarray, ...]
    label_mean: np.ndarray
    probability_parameters: np.ndarray | None
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        inputs = self.encoder.transform(x) * self.input_scales
        regions = find_nearest_centres(inputs, self.centres)
        estimates = np.empty((len(x), len(self.label_mean)))
        for region in np.unique(regions):
            training_inputs = self.training_inputs[self.region_rows[region]] * self.input_scales
            region_rows = np.flatnonzero(regions == region)
            for rows in np.array_split(
                region_rows, ceil(len(region_rows) / _PREDICTION_BATCH_SIZE)
            ):
                distances = compute_distances(inputs[rows], training_inputs)
                covariance = compute_covariance(distances, self.smoothness)
                estimates[rows] = self.label_mean + covariance @ self.region_coefficients[region]
        if self.probability_parameters is None:
            return estimates[:, 0]
        return compute_probabilities(estimates, self.probability_parameters, self.objective)


@storable
@dataclass(frozen=True)
class GaussianProcess:
    """A Gaussian process with a Matérn covariance and a learned length scale per column.

    The marginal likelihood selects the length scales and the noise. Up to 3,000 rows the posterior
    is exact. A larger table is split into overlapping regions, so the time is linear in the rows.
    It estimates the conditional mean, also under the absolute loss, and classifies by calibrating
    a regression on the class indicators. A fitted model contains its scaled training inputs.

    Parameters
    ----------
    smoothness
        0.5 for the exponential covariance, or 1.5 for a differentiable function.
    rank_fraction
        How far numeric columns are transformed to their normal scores, from 0 to 1.
    steps
        The number of gradient steps on the marginal likelihood.
    shrinkage
        The precision of the prior that draws the columns' log length scales together.
    """

    smoothness: float = 0.5
    _: KW_ONLY
    rank_fraction: float = 0.8
    steps: int = 40
    shrinkage: float = 1.0
    name = "gaussian_process"
    size = 1
    watches = False
    capabilities = Capabilities(supports_log_link=False, supports_monotone_constraints=False)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        check_fraction(self, "rank_fraction", self.rank_fraction)
        check_positive_integer(self, "steps", self.steps)
        if self.smoothness not in (0.5, 1.5):
            raise StackingError(
                f"GaussianProcess(smoothness={self.smoothness!r}) is invalid. Use 0.5 or 1.5."
            )
        if objective.has_log_link:
            raise StackingError(
                f"GaussianProcess does not support the log link of objective={objective.kind!r}. "
                "Use Network or Linear."
            )
        if x.offset is not None or any(get_monotone_constraints(x)):
            raise StackingError(
                "GaussianProcess does not support a stage's `offset`, `rising` or `falling`. "
                "Use Linear."
            )

    def fit(self, training: FitContext) -> GaussianProcessModel:
        data = training.data
        objective = training.objective
        encoder = ScaledInputEncoder.fit(data.x, self.rank_fraction)
        encoded = encoder.transform(data.x)
        labels = objective.encode_labels(data.y).reshape(len(data), -1)
        label_mean = np.average(labels, axis=0, weights=data.weight)
        labels = labels - label_mean
        label_scale = labels.std() or 1.0
        hyperparameters = estimate_hyperparameters(
            training,
            encoded,
            labels / label_scale,
            encoder.get_column_groups(),
            smoothness=self.smoothness,
            step_count=self.steps,
            shrinkage=self.shrinkage,
        )
        inputs = encoded * hyperparameters.input_scales
        noise = hyperparameters.noise / data.weight
        centres, region_rows = split_into_regions(inputs, training.seed)

        nearest_regions = find_nearest_centres(inputs, centres)
        sample_size = max(_MIN_REGION_CALIBRATION_ROW_COUNT, _CALIBRATION_ROW_COUNT // len(centres))
        rng = np.random.default_rng(training.seed)
        region_coefficients = []
        calibration_rows = []
        calibration_estimates = []
        for region, rows in enumerate(region_rows):
            training.check_deadline()
            distances = compute_training_distances(inputs[rows], noise[rows])
            factor = factorise_covariance(distances, noise[rows], self.smoothness)
            standardised = (labels[rows] / label_scale).astype(distances.dtype)
            solution = scipy.linalg.cho_solve((factor, True), standardised, check_finite=False)
            coefficients = label_scale * solution.astype(np.float64)
            region_coefficients.append(coefficients)
            if objective.is_classification:
                sample = rng.permutation(np.flatnonzero(nearest_regions[rows] == region))
                sample = sample[:sample_size]
                residuals = coefficients[sample] / _compute_precisions(factor, sample)[:, None]
                calibration_rows.append(rows[sample])
                calibration_estimates.append(label_mean + labels[rows[sample]] - residuals)
        probability_parameters = None
        if objective.is_classification:
            probability_parameters = fit_probability_parameters(
                np.vstack(calibration_estimates),
                data.take_rows(np.concatenate(calibration_rows)),
                objective,
            )
        return GaussianProcessModel(
            encoder=encoder,
            input_scales=hyperparameters.input_scales,
            smoothness=self.smoothness,
            training_inputs=encoded,
            centres=centres,
            region_rows=tuple(region_rows),
            region_coefficients=tuple(region_coefficients),
            label_mean=label_mean,
            probability_parameters=probability_parameters,
            objective=objective,
        )


def _compute_precisions(cholesky_factor: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the inverse covariance's diagonal at `indices`.

    A row's coefficient divided by this is its leave-one-out residual.
    """
    unit_vectors = np.zeros((len(cholesky_factor), len(indices)), cholesky_factor.dtype, "F")
    unit_vectors[indices, np.arange(len(indices))] = 1
    solved = scipy.linalg.solve_triangular(
        cholesky_factor, unit_vectors, lower=True, overwrite_b=True, check_finite=False
    )
    return np.square(solved).sum(axis=0)
