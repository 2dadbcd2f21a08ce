"""The terms of a GLM, which turn columns into a design matrix or into effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from stacking.learners.base import compute_base_margins
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

# Within an interval, a continuous factor is a weighted sum of these functions of its value x:
# (x − origin) to the powers 0 to 3, and log(x).
POWER_COUNT = 4
LOG_INDEX = POWER_COUNT
FUNCTION_COUNT = POWER_COUNT + 1
# In place of a parameter index: the coefficient is fixed at 0, as for a base level.
NO_PARAMETER = -1


@storable
@dataclass(frozen=True, kw_only=True)
class FactorEncoding:
    """The design columns of one input column, as a piecewise function of its value.

    A *segment* is a level, or an interval between `edges`. The last segment is for missing values.

    Attributes
    ----------
    edges
        The lower bound of each interval after the first, or None for a categorical column.
    base_value
        The value, or the level's code, at which every design column is 0.
    groups
        The index into `basis` of each segment. Merged levels share one.
    basis
        Shape (groups, parameters, functions). A discrete factor has only the constant function.
    origins
        The origin of each segment's powers, or None for a discrete factor.
    parameter_order
        For a numeric column, the parameters whose coefficients must be monotone for the effect to
        be. It includes `NO_PARAMETER`.
    is_automatic
        Whether its groups were chosen from the data, and its coefficients are penalised.
    """

    column: str
    label: str
    edges: np.ndarray | None
    base_value: float
    groups: np.ndarray
    basis: np.ndarray
    parameter_names: tuple[str, ...]
    origins: np.ndarray | None = None
    parameter_order: tuple[int, ...] = ()
    is_automatic: bool = False

    @property
    def is_continuous(self) -> bool:
        return self.origins is not None

    def get_values(self, x: FeatureMatrix) -> np.ndarray:
        return x.values[:, x.names.index(self.column)]

    def find_groups(self, values: np.ndarray) -> np.ndarray:
        """Return the index into `basis` of each value."""
        return self.groups[find_segments(values, self.edges, len(self.groups))]

    def evaluate_functions(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the functions that `basis` weights, with one row per value."""
        if self.origins is None:
            return np.ones((len(values), 1))
        values = values.astype(np.float64)
        functions = np.zeros((len(values), FUNCTION_COUNT))
        distances = np.nan_to_num(values - self.origins[groups])
        functions[:, :POWER_COUNT] = np.vander(distances, POWER_COUNT, increasing=True)
        np.log(values, out=functions[:, LOG_INDEX], where=values > 0)
        return functions

    def build_design(self, x: FeatureMatrix) -> scipy.sparse.csr_array:
        values = self.get_values(x)
        groups = self.find_groups(values)
        if not self.is_continuous:
            return scipy.sparse.csr_array(self.basis[:, :, 0])[groups]
        functions = self.evaluate_functions(values, groups)
        design = np.zeros((len(x), len(self.parameter_names)))
        for group, basis in enumerate(self.basis):
            is_in_group = groups == group
            design[is_in_group] = functions[is_in_group] @ basis.T
        return scipy.sparse.csr_array(design)


def find_segments(values: np.ndarray, edges: np.ndarray | None, segment_count: int) -> np.ndarray:
    """Return each value's level or interval, or the last segment if it is missing."""
    # Rounding the edges as the values were rounded keeps a value on an edge in the upper interval.
    segments = values
    if edges is not None:
        segments = np.searchsorted(edges.astype(values.dtype), values, side="right")
    return np.where(np.isnan(values), segment_count - 1, segments).astype(np.intp)


@storable
@dataclass(frozen=True)
class GLMTerm:
    """A main effect, or an interaction of two factors, of which only the first may be continuous.

    The coefficient of an offset is fixed at 1.
    """

    factors: tuple[FactorEncoding, ...]
    is_offset: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(factor.column for factor in self.factors)

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)

    @property
    def parameter_count(self) -> int:
        if self.is_offset:
            return 0
        return math.prod(len(factor.parameter_names) for factor in self.factors)

    def build_design(self, x: FeatureMatrix) -> scipy.sparse.csr_array:
        designs = [factor.build_design(x) for factor in self.factors]
        if len(designs) == 1:
            return designs[0]
        first, second = designs
        blocks = [second.multiply(first[:, [index]]) for index in range(first.shape[1])]
        return scipy.sparse.hstack(blocks, "csr")

    def compute_group_effects(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the weights of the functions, with one leading axis per factor for its groups."""
        first, *others = self.factors
        if self.is_offset:
            return first.basis[:, 0]
        if not others:
            return np.einsum("gpf,p->gf", first.basis, coefficients)
        second_basis = others[0].basis[:, :, 0]
        by_second_group = coefficients.reshape(-1, second_basis.shape[1]) @ second_basis.T
        return np.einsum("gpf,ph->ghf", first.basis, by_second_group)

    def compute_effects(self, x: FeatureMatrix, coefficients: np.ndarray) -> np.ndarray:
        """Return each row's contribution to the linear predictor."""
        groups = tuple(factor.find_groups(factor.get_values(x)) for factor in self.factors)
        first = self.factors[0]
        functions = first.evaluate_functions(first.get_values(x), groups[0])
        return (self.compute_group_effects(coefficients)[groups] * functions).sum(axis=1)


def compute_offset(terms: Sequence[GLMTerm], x: FeatureMatrix) -> np.ndarray:
    """Return the fixed part of each row's linear predictor: the stage's and the terms' offsets."""
    offset = compute_base_margins(x, np.zeros(()))
    for term in terms:
        if term.is_offset:
            offset += term.compute_effects(x, coefficients=np.zeros(0))
    return offset


def list_parameter_slices(terms: Sequence[GLMTerm]) -> list[slice]:
    """Return each term's range among a model's coefficients, of which the intercept is first."""
    slices = []
    start = 1
    for term in terms:
        slices.append(slice(start, start + term.parameter_count))
        start += term.parameter_count
    return slices
