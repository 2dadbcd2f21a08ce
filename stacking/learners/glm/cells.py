"""Tariff cells: the distinct rows of a GLM's design, with their total weight and mean label.

The likelihood equations depend on the rows only through these totals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from stacking.core.threads import limit_native_threads
from stacking.learners.base import LabelledData
from stacking.learners.glm.block_matrix import to_block_matrix
from stacking.learners.glm.terms import GLMTerm, compute_offset
from stacking.scoring.objectives import EPSILON, Objective

_MAX_KEY_COUNT = 2**62
# The totals of larger groups, such as regions, would count the signal as noise.
_MAX_MEAN_GROUP_SIZE = 10

# A dataclass evaluates its annotations, but not an alias, so scipy.sparse is imported on first use.
type _SparseColumns = scipy.sparse.csc_array


@dataclass(frozen=True, kw_only=True)
class Cells:
    """The cells of some rows. The first column of `design` is the intercept."""

    design: _SparseColumns
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    cell_indices: np.ndarray  # one per row

    @classmethod
    def from_rows(cls, terms: Sequence[GLMTerm], data: LabelledData) -> Cells:
        cell_indices = _assign_cell_indices(terms, data)
        representative_rows = np.zeros(cell_indices.max() + 1, dtype=np.intp)
        representative_rows[cell_indices] = np.arange(len(data))
        x = data.x.take_rows(representative_rows)
        blocks = [scipy.sparse.csr_array(np.ones((len(x), 1)))]
        blocks += [term.build_design(x) for term in terms if not term.is_offset]
        weight = np.bincount(cell_indices, data.weight)
        return cls(
            design=scipy.sparse.hstack(blocks, "csr").tocsc(),
            y=np.bincount(cell_indices, data.weight * data.y) / weight,
            weight=weight,
            offset=compute_offset(terms, x),
            cell_indices=cell_indices,
        )

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """Return each cell's total of `values`, which has one entry per row."""
        return np.bincount(self.cell_indices, values)

    def compute_margins(self, coefficients: np.ndarray) -> np.ndarray:
        """Return each cell's linear predictor."""
        return self.design @ coefficients + self.offset

    def compute_column_scales(self) -> np.ndarray:
        """Return the root mean square of each column's non-zero values: 1 for an indicator."""
        support_weights = (self.design != 0).T @ self.weight
        squares = self.design.power(2).T @ self.weight
        return np.sqrt(squares / np.where(support_weights > 0, support_weights, 1))

    def compute_gram_matrix(self, cell_weights: np.ndarray) -> np.ndarray:
        """Return XᵀWX, where X is the design and W has `cell_weights` on its diagonal."""
        matrix = self._block_matrix
        with limit_native_threads():
            return np.asarray(matrix.sandwich(cell_weights))

    @cached_property
    def _block_matrix(self) -> Any:
        return to_block_matrix(self.design)


def _assign_cell_indices(terms: Sequence[GLMTerm], data: LabelledData) -> np.ndarray:
    import pandas as pd  # slow to import, and not needed to predict

    key_columns = [] if data.x.offset is None else [data.x.offset]
    # The factors of an interaction are also main effects.
    for (factor,) in (term.factors for term in terms if len(term.factors) == 1):
        values = factor.get_values(data.x)
        key_columns.append(values if factor.is_continuous else factor.find_groups(values))
    keys = np.zeros(len(data), dtype=np.int64)
    key_count = 1
    for column in key_columns:
        codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
        if key_count * len(distinct_values) > _MAX_KEY_COUNT:
            keys, distinct_keys = pd.factorize(keys)
            key_count = len(distinct_keys)
        keys = keys * len(distinct_values) + codes
        key_count *= len(distinct_values)
    return pd.factorize(keys)[0]


@dataclass(frozen=True, kw_only=True)
class WorkingResponse:
    """The weights and residuals of iteratively reweighted least squares, at given margins."""

    weight: np.ndarray
    residual: np.ndarray

    @classmethod
    def from_margins(
        cls, objective: Objective, data: LabelledData | Cells, margins: np.ndarray
    ) -> WorkingResponse:
        mean = objective.apply_inverse_link(margins)
        if objective.has_identity_link:
            return cls(weight=data.weight, residual=data.y - mean)
        if objective.has_log_link:
            slope = np.maximum(mean, EPSILON)
            weight = data.weight * slope ** (2 - objective.power)
        else:
            slope = np.maximum(mean * (1 - mean), EPSILON)
            weight = data.weight * slope
        return cls(weight=weight, residual=(data.y - mean) / slope)

    @property
    def pearson_statistic(self) -> float:
        return float(self.weight @ self.residual**2)

    def estimate_group_dispersion(self, group_ids: np.ndarray) -> float:
        """Return the ratio of the score's variance to its information, with groups as the units.

        Unlike Pearson's estimate, it allows for duplicate rows, and is not dominated by claims on
        very short exposures.
        """
        scores = self.weight * self.residual
        distinct_ids, group_indices = np.unique(group_ids, return_inverse=True)
        if len(distinct_ids) * _MAX_MEAN_GROUP_SIZE >= len(scores):
            scores = np.bincount(group_indices, scores)
        return max(float(scores @ scores / self.weight.sum()), np.finfo(float).tiny)
