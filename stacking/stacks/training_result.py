"""A fitted stack's out-of-fold predictions, their scores, and access to its training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from stacking.scoring.baselines import predict_constant_baseline
from stacking.scoring.results import ScoredPredictions
from stacking.scoring.scorer import Scorer
from stacking.splitting.folds import MIN_FOLD_COUNT
from stacking.stacks.config import StackConfig
from stacking.stacks.intervals import score_target_intervals
from stacking.stacks.oof_table import OofTable, build_oof_table
from stacking.stacks.submission import get_raw_prediction
from stacking.steps.changes.plans import Plans
from stacking.steps.intervals.step import INTERVAL_STEP_NAME
from stacking.tables.conversion import flatten_structs
from stacking.tables.matrix import FeatureMatrix
from stacking.tables.validation import get_numeric_column
from stacking.training.dataset import TrainingDataset
from stacking.training.member_records import MemberRecord
from stacking.training.schedule import Schedule

_LEADERBOARD_SCHEMA = {
    "stage": pl.String,
    "member": pl.String,
    "settings": pl.String,
    "metric": pl.String,
    "score": pl.Float64,
    "score_type": pl.String,
    "weight": pl.Float64,
    "fit_seconds": pl.Float64,
    "status": pl.String,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingResult:
    """The results of training. `scored_rows` index the dataset, and all else is per scored row.

    `predictions` has every step's and member's out-of-fold predictions. `seconds` is the CPU time
    by STAGE.MEMBER, and by STAGE.features for the encoders. The counts are of member fits.
    """

    stack: StackConfig
    dataset: TrainingDataset
    scored_rows: np.ndarray
    predictions: pl.DataFrame
    seconds: Mapping[str, float]
    member_records: Sequence[MemberRecord]
    schedule: Schedule
    fit_count: int
    reused_fit_count: int

    @cached_property
    def scorer(self) -> Scorer:
        scorer = self.dataset.scorer.take_rows(self.scored_rows)
        # Errors within a period are correlated, so standard errors count whole time blocks.
        if self.is_time_ordered and len(np.unique(self.fold)) >= MIN_FOLD_COUNT:
            return replace(scorer, group=self.fold)
        return scorer

    @property
    def fold(self) -> np.ndarray:
        return self.dataset.fold_plan.assignment.fold[self.scored_rows]

    @property
    def is_time_ordered(self) -> bool:
        return self.dataset.fold_plan.assignment.is_time_ordered

    @property
    def validation(self) -> dict[str, Any]:
        """The validation scheme, the columns that define it, and the number of groups."""
        folds = self.stack.folds
        group_count = len(np.unique(self.scorer.group))
        if folds.time:
            scheme = "time"
        elif folds.column:
            scheme = "column"
        elif folds.group:
            scheme = "grouped"
        elif group_count < len(self.scored_rows):
            scheme = "duplicates"
        else:
            scheme = "random"
        return {"scheme": scheme, "columns": folds.required_columns, "groups": group_count}

    @property
    def source_rows(self) -> np.ndarray:
        """Each scored row's index in the table that was passed to `fit`."""
        return self.dataset.source_rows[self.scored_rows]

    @cached_property
    def features(self) -> pl.DataFrame:
        """The input columns and the computed features."""
        return self.dataset.features[self.scored_rows]

    @property
    def outcomes(self) -> pl.DataFrame:
        return self.dataset.outcomes[self.scored_rows]

    @property
    def final_predictions(self) -> list[pl.Series]:
        return [self.predictions[name] for name in self.stack.final_step_by_target.values()]

    @cached_property
    def baseline(self) -> list[pl.Series]:
        """The baseline's predictions, one column per target."""
        name = self.stack.baseline
        targets = self.scorer.targets
        if name in self.predictions.columns:
            return [self.predictions[name]] * len(targets)
        inputs = self.dataset.inputs
        if name:
            return [pl.Series(get_numeric_column(inputs[self.scored_rows], name))] * len(targets)
        if self.stack.changes:
            current_values = (inputs[str(target.current)] for target in targets)
            return [column.gather(self.scored_rows).cast(pl.String) for column in current_values]
        fold_plan = self.dataset.fold_plan
        get_rows = fold_plan.assignment.get_row_indices
        splits = [
            (get_rows(folds), get_rows([fold])) for folds, fold in fold_plan.scored_folds.items()
        ]
        return predict_constant_baseline(self.dataset.scorer, splits)

    @cached_property
    def scored(self) -> ScoredPredictions:
        raw_predictions = [
            get_raw_prediction(self.stack, target_name, self.predictions)
            for target_name in self.stack.final_step_by_target
        ]
        return ScoredPredictions(
            scorer=self.scorer,
            final_predictions=self.final_predictions,
            raw_predictions=raw_predictions,
            baseline=self.baseline,
            fold=self.fold,
        )

    @cached_property
    def layers(self) -> pl.DataFrame:
        """Each layer's score, its lift over the baseline, and its lift over the previous layer."""
        layers = [("baseline", self.baseline)]
        for label, names in (self.stack.layers or {}).items():
            step_names = [names] * len(self.scorer.targets) if isinstance(names, str) else names
            # A layer may name a member that was dropped or not selected.
            if set(step_names) <= set(self.predictions.columns):
                layers.append((label, [self.predictions[name] for name in step_names]))
        layers.append(("final", self.final_predictions))
        records = []
        previous_columns = self.baseline
        for label, columns in layers:
            lift = self.scorer.compute_difference(columns, self.baseline)
            increment = self.scorer.compute_difference(columns, previous_columns)
            records.append(
                {
                    "layer": label,
                    "score": self.scorer.compute_score(columns),
                    "lift": lift.value,
                    "lift_se": lift.standard_error,
                    "adds": increment.value,
                    "adds_se": increment.standard_error,
                }
            )
            previous_columns = columns
        return pl.DataFrame(records)

    @property
    def interval_scores(self) -> list[dict[str, Any]]:
        """The level, coverage and mean width of each target that has prediction intervals."""
        return [
            {"target": target_name, "level": self.stack.interval, **scores}
            for target_name, scores in score_target_intervals(self.predictions, self.scorer).items()
        ]

    @property
    def leaderboard(self) -> pl.DataFrame:
        """Each member's settings, score, blend weight, CPU seconds and status, in stack order."""
        records = []
        for record in self.member_records:
            seconds = self.seconds.get(f"{record.stage}.{record.member}", 0.0)
            records.append(asdict(record) | {"fit_seconds": round(seconds, 3)})
        return pl.DataFrame(records, _LEADERBOARD_SCHEMA).fill_nan(None)

    @cached_property
    def _oof_table(self) -> OofTable:
        return build_oof_table(
            ids=pl.DataFrame([column.gather(self.scored_rows) for column in self.dataset.ids]),
            source_rows=self.source_rows,
            fold=self.fold,
            scorer=self.scorer,
            outcomes=self.outcomes,
            predictions=flatten_step_columns(self.stack, self.predictions),
            id_names=self.stack.id_columns,
        )

    @property
    def oof(self) -> pl.DataFrame:
        return self._oof_table.table.clone()

    @property
    def oof_column_names(self) -> dict[str, Any]:
        return self._oof_table.column_names

    def get_stage_inputs(self, stage_name: str, indices: np.ndarray | None = None) -> FeatureMatrix:
        """Return a stage's input matrix for the scored rows, or for those at `indices` among them.

        Its inputs from earlier steps are their out-of-fold predictions.
        """
        stage = self.stack.get_stage(stage_name)
        if indices is None:
            indices = np.arange(len(self.scored_rows))
        rows = self.scored_rows[indices]
        table = self.dataset.features[rows].with_columns(self.predictions[indices])
        return stage.build_input_matrix(
            self.dataset.shared.matrix.take_block(rows, self.dataset.stage_features[stage_name]),
            stage.build_upstream_matrix(table, self.dataset.objectives[stage_name]),
        )

    def get_stage_labels(self, stage_name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a stage's labels and training weights for the scored rows.

        With an exposure, the labels are rates. The weights include the stack's `weight`.
        """
        table = self.features.with_columns(*self.outcomes, *self.predictions)
        stage = self.stack.get_stage(stage_name)
        y, weight = stage.build_labels(table, self.dataset.objectives[stage_name])
        return y, weight * self.scorer.weight

    def get_stage_training_data(
        self, stage_name: str
    ) -> tuple[FeatureMatrix, np.ndarray, np.ndarray]:
        """Return a first-level stage's features, labels and weights for all its training rows.

        Unlike the scored rows, these include extra rows and the first time blocks.
        """
        dataset = self.dataset
        data = dataset.build_stage_data(self.stack.get_stage(stage_name), dataset.features)
        rows = np.flatnonzero(data.weight)
        x = dataset.shared.matrix.take_block(rows, dataset.stage_features[stage_name])
        return x, data.y[rows], data.weight[rows]


def flatten_step_columns(stack: StackConfig, predictions: pl.DataFrame) -> pl.DataFrame:
    """Convert prediction columns to plain ones. Candidate plans are dropped."""
    candidate_names = [step.name for step in stack.steps if isinstance(step, Plans)]
    if stack.interval:
        predictions = predictions.unnest(INTERVAL_STEP_NAME)
    return flatten_structs(predictions.drop(candidate_names)).with_columns(
        cs.enum().cast(pl.String)
    )
