"""The feature search. It runs inside each fit, on the residuals of a small screening model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stacking.encoders.arithmetic import ArithmeticFeature, select_arithmetic_features
from stacking.encoders.cross_fitting import assign_group_folds
from stacking.encoders.interactions import Combination, InteractionSearch
from stacking.encoders.screening import ScreeningModel, subsample_rows
from stacking.encoders.target_encoding import (
    ENCODING_FOLD_COUNT,
    CrossFittedEncoding,
    FittedTargetEncoder,
    fit_target_encoding,
    select_encoded_outputs,
)
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

# A column with more levels is replaced by its target encoding, since trees overfit its codes.
_MAX_UNENCODED_LEVEL_COUNT = 32
_MAX_SEARCH_ROW_COUNT = 100_000
_MAX_INTERACTION_COLUMN_COUNT = 20
# Trees already model the interactions of a column with this few values; its products add noise.
_MAX_DISCRETE_VALUE_COUNT = 20
_DISTINCT_VALUE_SAMPLE_SIZE = 5000
_SCREENING_TREE_COUNT = 40
_MAX_SCREENING_VALUE_COUNT = 600_000  # rows times columns
_MIN_SCREENING_ROW_COUNT = 1000
# With fewer rows per level, an encoding would make the residuals within a level sum to zero.
_MIN_SCREENING_ROWS_PER_LEVEL = 50


@storable
@dataclass(frozen=True)
class FittedFeatureSearch:
    """The features that one search selected."""

    target_encoder: FittedTargetEncoder
    arithmetic: tuple[ArithmeticFeature, ...]
    missing_count_indices: tuple[int, ...]  # the columns whose missing values are counted

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        return self.append_row_wise_features(self.target_encoder.transform(x), x)

    def append_row_wise_features(self, encoded: FeatureMatrix, x: FeatureMatrix) -> FeatureMatrix:
        """Append the arithmetic features and the missing count of `x` to `encoded`."""
        values = [feature.compute_values(x) for feature in self.arithmetic]
        columns = [feature.describe_column(x) for feature in self.arithmetic]
        if self.missing_count_indices:
            is_missing = np.isnan(x.values[:, list(self.missing_count_indices)])
            values.append(is_missing.sum(axis=1, dtype=np.float32))
            sources = tuple(x.columns[index].name for index in self.missing_count_indices)
            columns.append(ColumnSpec("missing count", sources=sources))
        if not columns:
            return encoded
        return encoded.append_columns(np.column_stack(values), columns)


@storable
@dataclass(frozen=True)
class Search:
    """An encoder that searches for target encodings and arithmetic features inside each fit.

    It also replaces each categorical column of more than 32 levels by its target encoding, and adds
    each row's count of missing values. No feature is derived from a monotone column.

    Parameters
    ----------
    combinations
        The maximum number of target encodings to add, of single categorical columns, pairs and
        triples. Integer columns with repeated values count as categorical.
    numbers
        The number of the most important numeric columns whose pairwise products, ratios and
        differences are candidates.
    """

    combinations: int = 30
    numbers: int = 6

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[FittedFeatureSearch, FeatureMatrix]:
        x = data.x
        folds = assign_group_folds(data.group, ENCODING_FOLD_COUNT, seed)
        high_cardinality_encodings = {
            index: fit_target_encoding(data, objective, [index], folds)
            for index in x.categorical_indices
            if len(x.columns[index].levels or ()) > _MAX_UNENCODED_LEVEL_COUNT
        }
        combinations, arithmetic_features = self._select_features(
            data, high_cardinality_encodings, ScreeningModel(objective, seed)
        )
        encodings = list(high_cardinality_encodings.values())
        for combination in combinations:
            encodings.append(fit_target_encoding(data, objective, combination, folds))

        target_encoder = FittedTargetEncoder(
            tables=tuple(encoding.table for encoding in encodings),
            dropped_indices=tuple(high_cardinality_encodings),
        )
        encoder = FittedFeatureSearch(
            target_encoder, tuple(arithmetic_features), _select_missing_count_indices(x)
        )
        blocks = [encoding.training_values for encoding in encodings]
        encoded = target_encoder.replace_columns(x, blocks)
        return encoder, encoder.append_row_wise_features(encoded, x)

    def _select_features(
        self,
        data: LabelledData,
        high_cardinality_encodings: dict[int, CrossFittedEncoding],
        screening_model: ScreeningModel,
    ) -> tuple[list[Combination], list[ArithmeticFeature]]:
        if not (self.combinations or self.numbers):
            return [], []
        seed = screening_model.seed
        shuffled_indices = np.random.default_rng(seed).permutation(len(data))
        row_indices = np.sort(shuffled_indices[:_MAX_SEARCH_ROW_COUNT])
        sample = data.take_rows(row_indices)
        if np.ptp(sample.y) == 0:
            return [], []

        screening_x = _build_screening_matrix(sample.x, high_cardinality_encodings, row_indices)
        residuals, gains = _compute_residuals(replace(sample, x=screening_x), screening_model)
        ranked_indices = [
            index
            for index in np.argsort(-gains, kind="stable").tolist()
            if not sample.x.columns[index].monotone_constraint
        ]

        encoded_indices = list(high_cardinality_encodings)
        candidate_indices = list(dict.fromkeys([*encoded_indices, *ranked_indices]))
        codes = _build_category_codes(sample.x, candidate_indices)
        interaction_search = InteractionSearch.from_residuals(codes, residuals, sample, seed)
        combinations = interaction_search.select_combinations(self.combinations, encoded_indices)

        used_indices = [index for index in ranked_indices if gains[index] > 0]
        operand_indices = _select_continuous_columns(sample.x, used_indices, self.numbers)
        return combinations, select_arithmetic_features(sample, operand_indices, screening_model)


def _select_missing_count_indices(x: FeatureMatrix) -> tuple[int, ...]:
    """Return the unconstrained columns that have missing values, if there are at least two."""
    columns_with_missing = np.flatnonzero(np.isnan(x.values).any(axis=0)).tolist()
    indices = [index for index in columns_with_missing if not x.columns[index].monotone_constraint]
    return tuple(indices) if len(indices) > 1 else ()


def _build_screening_matrix(
    sample: FeatureMatrix, encodings: dict[int, CrossFittedEncoding], row_indices: np.ndarray
) -> FeatureMatrix:
    """Replace each encoded column by its first target mean, or by zeros if its levels are rare.

    `sample` consists of the training rows at `row_indices`.
    """
    values = sample.values.copy()
    columns = list(sample.columns)
    for index, encoding in encodings.items():
        max_level_count = len(encoding.training_values) / _MIN_SCREENING_ROWS_PER_LEVEL
        if len(encoding.table.keys) <= max_level_count:
            values[:, index] = encoding.training_values[row_indices, 0]
        else:
            values[:, index] = 0
        columns[index] = ColumnSpec(columns[index].name)
    return replace(sample, values=values, columns=tuple(columns))


def _compute_residuals(
    data: LabelledData, screening_model: ScreeningModel
) -> tuple[np.ndarray, np.ndarray]:
    """Return the screening model's weighted residuals, and the split gain of each column."""
    max_row_count = max(_MAX_SCREENING_VALUE_COUNT // len(data.x.columns), _MIN_SCREENING_ROW_COUNT)
    predictions, gains = screening_model.fit_predict(
        subsample_rows(data, max_row_count), _SCREENING_TREE_COUNT, data.x
    )
    labels = screening_model.objective.encode_labels(data.y)
    residuals = select_encoded_outputs(labels - predictions, data.y)
    residuals *= data.weight[:, None]
    # Winsorising keeps a single outlier from determining the selection.
    lower_bound, upper_bound = np.quantile(residuals, [0.001, 0.999])
    return residuals.clip(lower_bound, upper_bound), gains


def _select_continuous_columns(
    x: FeatureMatrix, ranked_indices: Sequence[int], max_count: int
) -> list[int]:
    """Return the first `max_count` numeric columns that have many distinct values."""
    numeric_indices = [index for index in ranked_indices if x.columns[index].levels is None]
    continuous_indices = []
    for index in numeric_indices[: 10 * max_count]:
        values = x.values[:_DISTINCT_VALUE_SAMPLE_SIZE, index]
        if len(np.unique(values[~np.isnan(values)])) > _MAX_DISCRETE_VALUE_COUNT:
            continuous_indices.append(index)
    return continuous_indices[:max_count]


def _build_category_codes(x: FeatureMatrix, ranked_indices: Sequence[int]) -> dict[int, np.ndarray]:
    """Return dense codes of the first columns that are categorical, or integers that repeat."""
    codes: dict[int, np.ndarray] = {}
    for index in ranked_indices[: 3 * _MAX_INTERACTION_COLUMN_COUNT]:
        values = np.nan_to_num(x.values[:, index], nan=-1e9)
        if (values != values.round()).any():
            continue
        levels, column_codes = np.unique(values, return_inverse=True)
        min_rows_per_level = 1 if x.columns[index].levels else 3
        if 1 < len(levels) < len(x) / min_rows_per_level:
            codes[index] = column_codes
        if len(codes) == _MAX_INTERACTION_COLUMN_COUNT:
            break
    return codes
