"""The data that training reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from stacking.core.hashing import compute_hash
from stacking.inference.predictor import StackPredictor
from stacking.scoring.objectives import Objective
from stacking.scoring.scorer import Scorer
from stacking.splitting.folds import FoldAssignment
from stacking.steps.stage import Stage
from stacking.tables.matrix import FeatureMatrix
from stacking.training.fold_plan import NestedFoldPlan


@dataclass(frozen=True, eq=False)
class SharedData:
    """The feature matrix and the folds of all tasks. A task copies its rows when it starts."""

    matrix: FeatureMatrix
    assignment: FoldAssignment

    @cached_property
    def _fold_hash(self) -> str:
        return compute_hash(self.assignment.fold, self.assignment.inner_group_ids)

    @cached_property
    def _column_hashes(self) -> dict[str, str]:
        columns = zip(self.matrix.columns, self.matrix.values.T, strict=True)
        hashes = {column.name: compute_hash(values, column) for column, values in columns}
        for name, block in self.matrix.sparse_blocks.items():
            rows = block.source
            hashes[name] = compute_hash(hashes[name], rows.data, rows.indices, rows.indptr)
        return hashes

    def compute_content_hash(self, feature_names: Sequence[str]) -> str:
        """Return a hash of the folds and of the columns `feature_names` only."""
        return compute_hash(self._fold_hash, [self._column_hashes[name] for name in feature_names])


@dataclass(frozen=True, eq=False)
class StageData:
    """A stage's labels, weights and inputs from earlier steps, for every row of the dataset."""

    upstream_predictions: FeatureMatrix
    y: np.ndarray
    weight: np.ndarray

    @cached_property
    def content_hash(self) -> str:
        upstream = self.upstream_predictions
        return compute_hash(upstream.values, upstream.columns, upstream.offset, self.y, self.weight)


@dataclass(frozen=True, kw_only=True)
class TrainingDataset:
    """Everything that is fixed before the first fit. Only `outcomes` and `scorer` hold labels."""

    fold_plan: NestedFoldPlan
    predictor: StackPredictor
    inputs: pl.DataFrame  # the table's columns that features are computed from
    features: pl.DataFrame  # `inputs` and the computed features
    shared: SharedData
    stage_features: dict[str, tuple[str, ...]]
    objectives: dict[str, Objective]
    outcomes: pl.DataFrame
    scorer: Scorer
    seed: int
    source_rows: np.ndarray  # each row's index in the caller's table
    ids: pl.DataFrame  # the ID and group columns
    time: pl.Series | None  # defines the periods of the report
    notes: list[str]

    def build_stage_data(
        self, stage: Stage, table: pl.DataFrame, usable_mask: np.ndarray | None = None
    ) -> StageData:
        """Return the labels and upstream inputs of `stage`. The weights include the stack's.

        `table` has the features and the earlier steps' columns. Rows outside `usable_mask` get
        weight 0.
        """
        objective = self.objectives[stage.name]
        table = table.with_columns(self.outcomes)
        y, weight = stage.build_labels(table, objective)
        if usable_mask is not None:
            y = np.where(usable_mask, y, 0)
            weight = np.where(usable_mask, weight, 0)
        upstream_predictions = stage.build_upstream_matrix(table, objective)
        return StageData(upstream_predictions, y, weight * self.scorer.weight)
