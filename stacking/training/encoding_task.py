"""The task that prepares the rows of one set of training folds for all of a stage's members."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stacking.encoders.base import FittedEncoder, apply_encoders
from stacking.learners.base import LabelledData
from stacking.learners.convergence import (
    record_convergence_warnings,
    summarise_convergence_warnings,
)
from stacking.scoring.objectives import Objective
from stacking.splitting.folds import FoldSet
from stacking.steps.stage import Stage
from stacking.tables.matrix import ColumnSpec, FeatureMatrix, select_sparse_blocks
from stacking.training.dataset import SharedData, StageData


class ValidationFold(NamedTuple):
    """A fold to predict, with the stage's inputs for it."""

    stage_data: StageData
    fold: int


@dataclass(frozen=True)
class EncodedColumns:
    """An encoded matrix, stored as its difference from the input matrix to keep the cache small.

    `source_indices` index the input's columns followed by those of `new_values`.
    """

    columns: tuple[ColumnSpec, ...]
    source_indices: list[int]
    new_values: np.ndarray

    @classmethod
    def from_matrices(cls, original: FeatureMatrix, encoded: FeatureMatrix) -> EncodedColumns:
        original_indices = {column: index for index, column in enumerate(original.columns)}
        source_indices = []
        new_indices: list[int] = []
        for index, column in enumerate(encoded.columns):
            source_index = original_indices.get(column)
            is_unchanged = source_index is not None and np.array_equal(
                original.values[:, source_index], encoded.values[:, index], equal_nan=True
            )
            if source_index is None or not is_unchanged:
                source_index = len(original.columns) + len(new_indices)
                new_indices.append(index)
            source_indices.append(source_index)
        return cls(encoded.columns, source_indices, encoded.values.take(new_indices, axis=1))

    def build_matrix(self, original: FeatureMatrix) -> FeatureMatrix:
        values = np.hstack([original.values, self.new_values])
        if self.source_indices != list(range(values.shape[1])):
            values = values.take(self.source_indices, axis=1)
        sparse_blocks = select_sparse_blocks(original, self.columns)
        return FeatureMatrix(values, self.columns, original.offset, sparse_blocks=sparse_blocks)


@dataclass(frozen=True)
class EncodingResult:
    """Fitted encoders, and their output for the training rows and then each validation fold."""

    encoders: tuple[FittedEncoder, ...]
    encoded_columns: list[EncodedColumns]
    cpu_seconds: float
    convergence_warning: str | None


@dataclass(frozen=True, eq=False, kw_only=True)
class EncodingTask:
    """Fits a stage's encoders on `training_folds`, and applies them to `validation_folds`."""

    stage: Stage
    objective: Objective
    feature_names: tuple[str, ...]
    stage_data: StageData
    training_folds: FoldSet
    validation_folds: tuple[ValidationFold, ...]
    seed: int

    def run(self, shared: SharedData) -> EncodingResult:
        training_data, *validation_data = self.load_rows(shared)
        start_time = time.thread_time()
        encoded_data = training_data
        fitted_encoders = []
        encoders = self.stage.encoders if has_label_variation(training_data) else []
        with record_convergence_warnings() as messages:
            for encoder in encoders:
                fitted_encoder, x = encoder.encode(encoded_data, self.objective, self.seed)
                encoded_data = replace(encoded_data, x=x)
                fitted_encoders.append(fitted_encoder)
        encoded_columns = [EncodedColumns.from_matrices(training_data.x, encoded_data.x)]
        for data in validation_data:
            x = apply_encoders(data.x, fitted_encoders)
            encoded_columns.append(EncodedColumns.from_matrices(data.x, x))
        cpu_seconds = time.thread_time() - start_time
        warning = summarise_convergence_warnings(messages)
        return EncodingResult(tuple(fitted_encoders), encoded_columns, cpu_seconds, warning)

    def load_rows(
        self, shared: SharedData, encoding: EncodingResult | None = None
    ) -> Sequence[LabelledData]:
        """Return the training rows and then each validation fold, with `encoding` applied."""
        training_rows = shared.assignment.get_row_indices(self.training_folds)
        training_rows = training_rows[self.stage_data.weight[training_rows] > 0]
        training_data = self._take_rows(shared, self.stage_data, training_rows)
        if len(training_data):
            mean_weight = training_data.weight.mean()
            training_data = replace(training_data, weight=training_data.weight / mean_weight)
        datasets = [training_data]
        for stage_data, fold in self.validation_folds:
            rows = shared.assignment.get_row_indices([fold])
            datasets.append(self._take_rows(shared, stage_data, rows))
        if encoding is None:
            return datasets
        pairs = zip(datasets, encoding.encoded_columns, strict=True)
        return [replace(data, x=columns.build_matrix(data.x)) for data, columns in pairs]

    def _take_rows(
        self, shared: SharedData, stage_data: StageData, rows: np.ndarray
    ) -> LabelledData:
        features = shared.matrix.take_block(rows, self.feature_names)
        x = self.stage.build_input_matrix(features, stage_data.upstream_predictions.take_rows(rows))
        group_ids = shared.assignment.inner_group_ids[rows]
        return LabelledData(x, stage_data.y[rows], stage_data.weight[rows], group_ids)


def has_label_variation(data: LabelledData) -> bool:
    """Return whether `data` has at least two distinct labels, so that a model can be learned."""
    return len(data) > 1 and bool(np.ptp(data.y) > 0)
