"""A fitted GLM."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stacking.learners.base import compute_base_margins
from stacking.learners.glm.terms import GLMTerm, list_parameter_slices
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_SECONDS_PER_DAY = 86_400


@storable
@dataclass(frozen=True, kw_only=True)
class GLMSummary:
    """The tables of a GLM, which `analysis.glm_tables` and `rating_table` describe."""

    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    drop_one_tests: pl.DataFrame
    effects: pl.DataFrame


@storable
@dataclass(frozen=True, kw_only=True)
class GLMModel:
    """A GLM's terms and coefficients, of which the intercept is first.

    Attributes
    ----------
    penalty
        The penalty matrix, for sample weights with a mean of 1.
    parameter_indices
        The free parameter that each coefficient equals, or `NO_PARAMETER` if it is fixed at 0.
    is_aliased
        Whether each coefficient is fixed at 0 because it cannot be estimated.
    summary
        Its inference tables, if it is a stack's final model.
    """

    objective: Objective
    terms: tuple[GLMTerm, ...]
    coefficients: np.ndarray
    penalty: np.ndarray
    parameter_indices: np.ndarray
    is_aliased: np.ndarray
    summary: GLMSummary | None = None

    @property
    def term_coefficients(self) -> list[tuple[GLMTerm, np.ndarray]]:
        slices = list_parameter_slices(self.terms)
        return [(term, self.coefficients[s]) for term, s in zip(self.terms, slices, strict=True)]

    @property
    def column_sets(self) -> list[tuple[str, ...]]:
        """The column of each estimated main effect, and the two of each interaction."""
        return list(dict.fromkeys(term.columns for term in self.terms if not term.is_offset))

    def compute_margins(self, x: FeatureMatrix) -> np.ndarray:
        """Return each row's linear predictor."""
        margins = compute_base_margins(x, np.asarray(self.coefficients[0]))
        for term, coefficients in self.term_coefficients:
            margins += term.compute_effects(x, coefficients)
        return margins

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        return self.objective.apply_inverse_link(self.compute_margins(x))

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the squared mean absolute deviation of each column's effect from its median."""
        effects = np.zeros((len(x.columns), len(x)))
        for term, coefficients in self.term_coefficients:
            indices = [x.names.index(name) for name in term.columns]
            effects[indices] += term.compute_effects(x, coefficients) / len(indices)
        return np.abs(effects - np.median(effects, axis=1, keepdims=True)).mean(axis=1) ** 2


def restore_precision(x: FeatureMatrix, table: pl.DataFrame) -> FeatureMatrix:
    """Return `x` with its numeric columns read again from `table`, in double precision.

    In single precision, a value just below a band's edge can round up to it.
    """
    values = x.values.astype(np.float64)
    for index in x.numeric_indices:
        column = table.get_column(x.columns[index].name, default=None)
        if column is None:
            continue
        if column.dtype in (pl.Date, pl.Datetime):
            values[:, index] = column.dt.epoch("s").to_numpy() / _SECONDS_PER_DAY
        elif column.dtype == pl.Float32:  # 0.7 would otherwise become 0.699999988
            values[:, index] = column.cast(pl.String).cast(pl.Float64).to_numpy()
        elif column.dtype.is_numeric():
            values[:, index] = column.cast(pl.Float64).to_numpy()
    values[np.isinf(values)] = np.nan
    return replace(x, values=values)
