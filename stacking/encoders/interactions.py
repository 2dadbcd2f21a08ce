"""The search for combinations of categorical columns that predict a model's residuals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stacking.encoders.cross_fitting import assign_group_folds, compute_category_sums
from stacking.learners.base import LabelledData

# The indices of the columns whose values together define a category.
type Combination = tuple[int, ...]

_MAX_EXTENDED_PAIR_COUNT = 6
_MAX_SHORTLIST_LENGTH = 40
_FOLD_COUNT = 5
_PRIOR_WEIGHT = 3
# The threshold is high because hundreds of combinations are tested.
_MIN_Z_SCORE = 3.0
# An encoding is redundant if less than this fraction of its squared norm is outside the basis.
_MIN_ORTHOGONAL_FRACTION = 1e-4


@dataclass(kw_only=True)
class InteractionSearch:
    """A forward selection of combinations, by orthogonal matching pursuit.

    A combination's encoding is the out-of-fold mean residual of each row's category. Its score
    measures how well it predicts what the selected encodings leave unexplained.
    """

    codes: dict[int, np.ndarray]  # each row's category code, by column index
    level_counts: dict[int, int]
    residuals: np.ndarray  # centred, with shape (rows, outputs)
    residual_scale: float
    weight: np.ndarray
    folds: np.ndarray
    basis: np.ndarray  # an orthonormal row per selected encoding
    unexplained: np.ndarray  # the scaled and flattened residuals, orthogonal to `basis`

    @classmethod
    def from_residuals(
        cls, codes: dict[int, np.ndarray], residuals: np.ndarray, data: LabelledData, seed: int
    ) -> InteractionSearch:
        """Start a search with nothing selected. `residuals` are multiplied by the row weights."""
        residuals = residuals - residuals.mean(axis=0)
        residual_scale = float(residuals.std()) or 1.0
        return cls(
            codes=codes,
            level_counts={index: int(values.max()) + 1 for index, values in codes.items()},
            residuals=residuals,
            residual_scale=residual_scale,
            weight=data.weight,
            folds=assign_group_folds(data.group, _FOLD_COUNT, seed + 1),
            basis=np.zeros((0, residuals.size), dtype=np.float32),
            unexplained=(residuals / residual_scale).ravel().astype(np.float32),
        )

    def select_combinations(
        self, max_count: int, encoded_indices: Sequence[int]
    ) -> list[Combination]:
        """Return up to `max_count` single columns, pairs and triples.

        The columns at `encoded_indices` are encoded in any case, so they count as selected.
        """
        if max_count == 0:
            return []
        column_indices = sorted(self.codes)
        for index in set(encoded_indices) & set(column_indices):
            self._extend_basis(self._encode_combination((index,)))
        singles = [(index,) for index in column_indices if index not in encoded_indices]
        candidates = [*singles, *combinations(column_indices, 2)]
        selected = self._select_greedily(candidates, (max_count + 1) // 2)

        selected_pairs = [combination for combination in selected if len(combination) == 2]
        triples = {
            tuple(sorted((*pair, index)))
            for pair in selected_pairs[:_MAX_EXTENDED_PAIR_COUNT]
            for index in column_indices
            if index not in pair
        }
        return selected + self._select_greedily(sorted(triples), max_count - len(selected))

    def _select_greedily(
        self, candidates: Iterable[Combination], max_count: int
    ) -> list[Combination]:
        shortlist = self._select_top_candidates(candidates)
        selected: list[Combination] = []
        while shortlist and len(selected) < max_count:
            z_scores = {key: self._compute_z_score(values) for key, values in shortlist.items()}
            best = max(z_scores, key=z_scores.__getitem__)
            if z_scores[best] < _MIN_Z_SCORE / 2:
                break
            selected.append(best)
            direction = self._extend_basis(shortlist.pop(best))
            shortlist = {key: _project_out(values, direction) for key, values in shortlist.items()}
        return selected

    def _select_top_candidates(
        self, candidates: Iterable[Combination]
    ) -> dict[Combination, np.ndarray]:
        """Return the encodings of the significant candidates that have the highest scores."""
        shortlist: dict[Combination, np.ndarray] = {}
        z_scores: dict[Combination, float] = {}
        for candidate in candidates:
            encoding = self._encode_combination(candidate)
            z_scores[candidate] = self._compute_z_score(encoding)
            if z_scores[candidate] > _MIN_Z_SCORE:
                shortlist[candidate] = encoding
            if len(shortlist) > _MAX_SHORTLIST_LENGTH:
                del shortlist[min(shortlist, key=z_scores.__getitem__)]
        return shortlist

    def _extend_basis(self, encoding: np.ndarray) -> np.ndarray:
        """Add the normalised `encoding` to the basis, and return it."""
        direction = encoding / (np.linalg.norm(encoding) or 1)
        self.basis = np.vstack([self.basis, direction])
        self.unexplained = _project_out(self.unexplained, direction)
        return direction

    def _encode_combination(self, combination: Combination) -> np.ndarray:
        """Return the encoding's component orthogonal to the basis, or zeros if it is redundant."""
        category_indices = self._combine_codes(combination)

        def sum_out_of_fold(values: np.ndarray) -> np.ndarray:
            return compute_category_sums(category_indices, self.folds, _FOLD_COUNT, values)[1]

        weight_sums = sum_out_of_fold(self.weight) + _PRIOR_WEIGHT
        residual_sums = np.column_stack([sum_out_of_fold(column) for column in self.residuals.T])
        row_factors = self.weight / weight_sums / self.residual_scale
        encoding = (residual_sums * row_factors[:, None]).ravel().astype(np.float32)
        orthogonal = encoding - (self.basis @ encoding) @ self.basis
        if orthogonal @ orthogonal > (_MIN_ORTHOGONAL_FRACTION * encoding) @ encoding:
            return orthogonal
        return np.zeros_like(orthogonal)

    def _combine_codes(self, combination: Combination) -> np.ndarray:
        """Return each row's category index, which is less than the row count."""
        first_index, *other_indices = combination
        category_indices = self.codes[first_index]
        category_count = self.level_counts[first_index]
        for index in other_indices:
            category_indices = category_indices * self.level_counts[index] + self.codes[index]
            category_count *= self.level_counts[index]
        if category_count > len(category_indices):
            return np.unique(category_indices, return_inverse=True)[1]
        return category_indices

    def _compute_z_score(self, encoding: np.ndarray) -> float:
        products = encoding * self.unexplained
        # The variance is doubled because each pair of rows in a category contributes twice.
        variance = (2 * products) @ products
        return float(products.sum() / np.sqrt(variance + 1e-20))


def _project_out(vector: np.ndarray, unit_vector: np.ndarray) -> np.ndarray:
    """Return the component of `vector` that is orthogonal to `unit_vector`."""
    return vector - (vector @ unit_vector) * unit_vector
