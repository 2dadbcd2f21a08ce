"""Target encoding and count encoding of a column, or of a combination of columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.encoders.base import drop_columns, get_column_indices
from stacking.encoders.cross_fitting import assign_group_folds, compute_category_sums
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

ENCODING_FOLD_COUNT = 20
# With more classes, only the most frequent ones are encoded.
_MAX_ENCODED_CLASS_COUNT = 6
_MIN_PRIOR_WEIGHT = 1.0
_MAX_PRIOR_WEIGHT = 100.0
# Means are stored in single precision, which beyond this ratio loses their differences.
_MAX_MEAN_TO_DEVIATION_RATIO = 1000
# Saved tables hold hashes made with this constant, 2**64 divided by the golden ratio.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@storable
@dataclass(frozen=True, kw_only=True)
class TargetEncodingTable:
    """The target means and the log count of each combination of values in `column_indices`."""

    column_indices: tuple[int, ...]
    keys: np.ndarray  # the sorted hashes of the combinations
    values: np.ndarray  # one row per key, and a last row for unseen combinations
    names: tuple[str, ...]

    def look_up_rows(self, x: FeatureMatrix) -> np.ndarray:
        """Return the encoded values of each row of `x`."""
        keys = hash_rows(x, self.column_indices)
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.values[np.where(self.keys[indices] == keys, indices, -1)]

    def describe_columns(self, x: FeatureMatrix) -> list[ColumnSpec]:
        """Return the specification of each encoded column."""
        sources = tuple(x.columns[index].name for index in self.column_indices)
        prefix = " & ".join(sources)
        return [ColumnSpec(f"{prefix}: {name}", sources=sources) for name in self.names]


@dataclass(frozen=True)
class CrossFittedEncoding:
    """The table for unseen rows, and the out-of-fold values of the training rows."""

    table: TargetEncodingTable
    training_values: np.ndarray


@storable
@dataclass(frozen=True)
class FittedTargetEncoder:
    """An encoder that appends the columns of `tables`, and drops those at `dropped_indices`."""

    tables: tuple[TargetEncodingTable, ...]
    dropped_indices: tuple[int, ...]

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        return self.replace_columns(x, [table.look_up_rows(x) for table in self.tables])

    def replace_columns(self, x: FeatureMatrix, blocks: Sequence[np.ndarray]) -> FeatureMatrix:
        """Return the encoded `x`, given the encoded values of each table in `blocks`."""
        remaining = drop_columns(x, self.dropped_indices)
        if not blocks:
            return remaining
        columns = [column for table in self.tables for column in table.describe_columns(x)]
        return remaining.append_columns(np.hstack(blocks, dtype=np.float32), columns)


@storable
@dataclass(frozen=True)
class TargetEncode:
    """An encoder that replaces each column by the smoothed target mean and the count per level.

    Parameters
    ----------
    columns
        The columns to encode. By default, all categorical columns.
    prior
        The weight of the overall mean, in rows. By default, it is estimated for each column.
    cross_fit
        Whether each training row is encoded from other groups only. If false, a row's encoding
        includes its label, and the learners can overfit.
    """

    columns: Sequence[str] | None = None
    prior: float | None = None
    cross_fit: bool = True

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[FittedTargetEncoder, FeatureMatrix]:
        x = data.x
        if self.columns is None:
            column_indices = x.categorical_indices
        else:
            column_indices = get_column_indices(x, self.columns, "TargetEncode")
        folds = assign_group_folds(data.group, ENCODING_FOLD_COUNT, seed)
        encodings = [
            fit_target_encoding(data, objective, [index], folds, prior_weight=self.prior)
            for index in column_indices
        ]
        tables = tuple(encoding.table for encoding in encodings)
        encoder = FittedTargetEncoder(tables, tuple(column_indices))
        if not self.cross_fit:
            return encoder, encoder.transform(x)
        blocks = [encoding.training_values for encoding in encodings]
        return encoder, encoder.replace_columns(x, blocks)


def fit_target_encoding(
    data: LabelledData,
    objective: Objective,
    column_indices: Sequence[int],
    folds: np.ndarray,
    prior_weight: float | None = None,
) -> CrossFittedEncoding:
    """Encode the combinations of values in `column_indices`, with means on the link scale.

    `folds` assigns each row to one of `ENCODING_FOLD_COUNT` folds. If the overall mean is far
    larger than the standard deviation, it is subtracted from the means.
    """
    keys, category_indices = np.unique(hash_rows(data.x, column_indices), return_inverse=True)
    targets = select_encoded_outputs(objective.encode_labels(data.y), data.y)
    link_objective = Objective("binary") if objective.is_classification else objective
    weight_sums, out_of_fold_weight_sums = compute_category_sums(
        category_indices, folds, ENCODING_FOLD_COUNT, data.weight
    )
    table_columns = []
    training_columns = []
    for target in targets.T:
        mean = float(np.average(target, weights=data.weight))
        deviations = target - mean
        sums, out_of_fold_sums = compute_category_sums(
            category_indices, folds, ENCODING_FOLD_COUNT, data.weight * deviations
        )
        if prior_weight is None:
            smoothing = _estimate_prior_weight(category_indices, deviations, data.weight)
        else:
            smoothing = prior_weight + 1e-9
        effects = np.append(sums / (weight_sums + smoothing), 0)
        out_of_fold_effects = out_of_fold_sums / (out_of_fold_weight_sums + smoothing)
        if objective.has_identity_link and abs(mean) > _MAX_MEAN_TO_DEVIATION_RATIO * target.std():
            mean = 0.0
        table_columns.append(link_objective.apply_link(mean + effects))
        training_columns.append(link_objective.apply_link(mean + out_of_fold_effects))

    # Like an unseen row, a training row gets log(1 + the number of other groups in its category).
    # With a count of rows or a sum of weights, a tree could recover the row's weight.
    group_counts = _count_groups_per_category(category_indices, data.group)
    table_columns.append(np.log1p(np.append(group_counts, 0)))
    training_columns.append(np.log(group_counts)[category_indices])

    table = TargetEncodingTable(
        column_indices=tuple(column_indices),
        keys=keys,
        values=np.column_stack(table_columns).astype(np.float32),
        names=_build_output_names(targets.shape[1]),
    )
    return CrossFittedEncoding(table, np.column_stack(training_columns))


def select_encoded_outputs(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return `values` as a matrix. Of one column per class, keep the most frequent in `y`."""
    if values.ndim == 1:
        return values[:, None]
    classes_by_frequency = np.argsort(-np.bincount(y.astype(np.int64)), kind="stable")
    return values[:, np.sort(classes_by_frequency[:_MAX_ENCODED_CLASS_COUNT])]


def hash_rows(x: FeatureMatrix, column_indices: Sequence[int]) -> np.ndarray:
    """Return a 64-bit hash of each row's values in `column_indices`. All NaNs are one value."""
    keys = np.zeros(len(x), dtype=np.uint64)
    for index in column_indices:
        values = x.values[:, index] + np.float32(0)  # turns -0.0 into 0.0
        bits = np.where(np.isnan(values), np.inf, values).astype(np.float32).view(np.uint32)
        keys = (keys ^ bits) * _HASH_MULTIPLIER
        keys ^= keys >> np.uint64(29)
    return keys


def _build_output_names(target_count: int) -> tuple[str, ...]:
    if target_count == 1:
        return ("mean", "count")
    return (*(f"mean {index + 1}" for index in range(target_count)), "count")


def _count_groups_per_category(category_indices: np.ndarray, group: np.ndarray) -> np.ndarray:
    if (np.diff(group) > 0).all():  # each row is a group, so no sorting is needed
        return np.bincount(category_indices)
    radix = group.max() + 1
    pair_codes = np.sort(category_indices * radix + group)
    distinct_codes = pair_codes[np.r_[True, np.diff(pair_codes) > 0]]
    return np.bincount(distinct_codes // radix)


def _estimate_prior_weight(
    category_indices: np.ndarray, deviations: np.ndarray, weight: np.ndarray
) -> float:
    """Return a third of Bühlmann's credibility constant: within- over between-category variance.

    The learners also receive the count, and can shrink further. Categories are weighted equally,
    since the constant hardly affects the large ones, which would dominate an average over rows.
    """
    weight_sums = np.bincount(category_indices, weight)

    def sum_pair_products(values: np.ndarray) -> float:
        sums = np.bincount(category_indices, values)
        pair_products = sums**2 - np.bincount(category_indices, values**2)
        return float((pair_products / weight_sums**2).sum())

    between_variance = sum_pair_products(weight * deviations) / max(sum_pair_products(weight), 1e-9)
    if not between_variance > 0:
        return _MAX_PRIOR_WEIGHT
    within_variance = float(np.average(deviations**2, weights=weight)) - between_variance
    prior_weight = within_variance / between_variance / 3
    return float(np.clip(prior_weight, _MIN_PRIOR_WEIGHT, _MAX_PRIOR_WEIGHT))
