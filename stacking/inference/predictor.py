"""Computing every step's predictions from input columns and fitted states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from stacking.core.threads import map_in_threads
from stacking.features.base import Feature, apply_features
from stacking.features.embeddings import EMBEDDING_THREAD_COUNT
from stacking.related.join import RelatedJoin
from stacking.steps.base import RepredictCallback, Rule, Step, StepInputs, can_average
from stacking.steps.graph import StepGraph
from stacking.tables.matrix import ColumnSpec, to_matrix
from stacking.tables.schema import Schema

# Up to this many rows, starting threads takes longer than it saves.
_MAX_SEQUENTIAL_ROW_COUNT = 200
# The state of each step, by name, as fitted for one outer fold.
FoldState = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class StackPredictor:
    """Applies the features and steps of a stack. `thread_count=None` uses every core."""

    graph: StepGraph
    schema: Schema
    features: Sequence[Feature]
    feature_states: Sequence[Any]
    columns: Sequence[ColumnSpec]
    related_joins: Sequence[RelatedJoin] = ()  # their columns are among the inputs
    thread_count: int | None = 1

    def predict_steps(
        self, inputs: pl.DataFrame, fold_states: Sequence[FoldState], include_members: bool = False
    ) -> pl.DataFrame:
        """Return each step's column, and with `include_members` each learner's too.

        Predictions are averaged over `fold_states`. Decisions are made once, from the averages.
        """
        with EMBEDDING_THREAD_COUNT.set(self.thread_count):
            table = apply_features(self.features, self.feature_states, inputs)
        return self.apply_steps(self.graph.steps, inputs, table, fold_states, include_members)

    def make_repredict_callback(
        self, inputs: pl.DataFrame, fold_states: Sequence[FoldState]
    ) -> RepredictCallback:
        """Return the function with which a `Repeat` predicts rows of `inputs` again."""

        def repredict_rows(step_name: str, rows: np.ndarray, values: pl.DataFrame) -> pl.Series:
            current = inputs.select(values.columns).cast(pl.String)
            new_columns = [current[column.name].scatter(rows, column) for column in values]
            new_inputs = self.schema.apply(inputs.with_columns(new_columns))
            # Rows are selected after the features, because a history feature reads other rows.
            table = apply_features(self.features, self.feature_states, new_inputs)[rows]
            steps = self.graph.get_ancestors(step_name)
            return self.apply_steps(steps, new_inputs[rows], table, fold_states)[step_name]

        return repredict_rows

    def apply_steps(
        self,
        steps: Sequence[Step],
        inputs: pl.DataFrame,
        table: pl.DataFrame,
        fold_states: Sequence[FoldState],
        include_members: bool = False,
    ) -> pl.DataFrame:
        averaged = StepInputs(
            table=table,
            matrix=to_matrix(table, self.columns),
            repredict=self.make_repredict_callback(inputs, fold_states),
            include_members=include_members,
        )
        inputs_by_fold = [averaged] * len(fold_states)
        decided_names: set[str] = set()
        output_columns: list[pl.Series] = []
        for step in steps:
            states = [fold_state[step.name] for fold_state in fold_states]
            parent_names = set(self.graph.parents[step.name])
            reads_only_decisions = bool(parent_names) and parent_names <= decided_names
            is_decision = step.decides or (isinstance(step, Rule) and reads_only_decisions)
            if not is_decision:
                columns_by_fold = self._predict_each_fold(step, states, inputs_by_fold)
                # Labels cannot be averaged, so a rule that returns them is a decision too.
                is_decision = isinstance(step, Rule) and not can_average(columns_by_fold[0][0])
            if is_decision:
                decided_names.add(step.name)
                columns = step.predict_columns(step.merge(states), averaged)
                columns_by_fold = [columns] * len(states)
            else:
                columns = list(map(step.average_folds, zip(*columns_by_fold, strict=True)))
            output_columns += columns
            averaged = _append_column(averaged, columns[0])
            pairs = zip(inputs_by_fold, columns_by_fold, strict=True)
            inputs_by_fold = [_append_column(previous, new[0]) for previous, new in pairs]
        return pl.DataFrame(output_columns)

    def _predict_each_fold(
        self, step: Step, states: Sequence[Any], inputs_by_fold: Sequence[StepInputs]
    ) -> list[list[pl.Series]]:
        is_small = len(inputs_by_fold[0].table) <= _MAX_SEQUENTIAL_ROW_COUNT
        return map_in_threads(
            lambda index: step.predict_columns(states[index], inputs_by_fold[index]),
            range(len(states)),
            1 if is_small else self.thread_count,
        )


def _append_column(inputs: StepInputs, column: pl.Series) -> StepInputs:
    table = inputs.table
    # Unlike `with_columns`, `hstack` runs no query, which would dominate the time for one row.
    if table.width and column.name not in table.columns and len(column) == len(table):
        return replace(inputs, table=table.hstack([column]))
    return replace(inputs, table=table.with_columns(column))
