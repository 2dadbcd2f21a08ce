"""A fitted linear model with one solution per step of a penalty path."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy

from stacking.learners.base import EarlyStoppingMonitor, LabelledData, compute_base_margins
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.learners.linear.path import Solution, fit_penalty_path, get_step_index
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

# A dataclass evaluates its annotations, but not an alias, so scipy.sparse is imported on first use.
type _SparseColumns = scipy.sparse.csc_matrix


@dataclass(frozen=True)
class DesignBlocks:
    """Rows that are encoded once, to be predicted with many solutions."""

    x: FeatureMatrix
    numeric: np.ndarray
    categorical: _SparseColumns

    @classmethod
    def from_features(cls, design: DesignMatrixEncoder, x: FeatureMatrix) -> DesignBlocks:
        return cls(x, design.transform_numeric(x), design.transform_categorical(x))

    def predict(
        self, objective: Objective, intercept: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return the predictions of one solution on the response scale."""
        numeric_count = self.numeric.shape[1]
        effects = (
            self.numeric @ coefficients[:numeric_count]
            + self.categorical @ coefficients[numeric_count:]
        )
        return objective.apply_inverse_link(effects + compute_base_margins(self.x, intercept))


@storable
@dataclass(frozen=True, kw_only=True)
class LinearModel:
    """A linear model whose `intercepts` and `coefficients` have one row per step of the path."""

    design: DesignMatrixEncoder
    intercepts: np.ndarray
    coefficients: np.ndarray
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        step = get_step_index(size, len(self.intercepts))
        effects = self.design.multiply_coefficients(x, self.coefficients[step])
        margins = effects + compute_base_margins(x, self.intercepts[step])
        return self.objective.apply_inverse_link(margins)

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the squared mean absolute deviation of each column's effect from its median."""
        coefficients = self.coefficients[get_step_index(size, len(self.intercepts))]
        coefficients = coefficients.reshape(len(coefficients), -1)
        blocks = DesignBlocks.from_features(self.design, x)
        design_matrix = scipy.sparse.hstack([blocks.numeric, blocks.categorical], "csc")
        terms = self.design.describe_terms(x.columns)
        source_indices = np.array([x.names.index(column.name) for column, _ in terms])
        importance = np.zeros(len(x.columns))
        for index in np.unique(source_indices):
            term_mask = source_indices == index
            effect = design_matrix[:, term_mask] @ coefficients[term_mask]
            importance[index] = np.abs(effect - np.median(effect, axis=0)).mean() ** 2
        return importance


def fit_linear_model(
    solutions: Iterable[Solution],
    *,
    design: DesignMatrixEncoder,
    objective: Objective,
    monitor: EarlyStoppingMonitor | None,
    patience: int,
) -> LinearModel:
    """Build a model from `solutions` for the columns of `design`, until `monitor` stops."""
    validation_sets: list[tuple[LabelledData, DesignBlocks]] = []
    if monitor:
        validation_sets = [
            (data, DesignBlocks.from_features(design, data.x)) for data in monitor.sets
        ]

    def compute_validation_losses(intercept: np.ndarray, coefficients: np.ndarray) -> list[float]:
        return [
            data.compute_mean_loss(objective, blocks.predict(objective, intercept, coefficients))
            for data, blocks in validation_sets
        ]

    intercepts, coefficients = fit_penalty_path(
        solutions,
        monitor=monitor,
        compute_validation_losses=compute_validation_losses,
        patience=patience,
    )
    return LinearModel(
        design=design, intercepts=intercepts, coefficients=coefficients, objective=objective
    )
