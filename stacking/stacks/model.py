"""`Model`: a fitted stack, which predicts new rows and holds its nested score."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.core.threads import limit_loaded_thread_pools
from stacking.explanations.background import Background
from stacking.explanations.contributions import TableExplanation
from stacking.inference.compaction import list_portfolio_names, prune_state, strip_state
from stacking.inference.input_profile import InputProfile
from stacking.inference.predictor import FoldState, StackPredictor
from stacking.related.join import RelatedJoin, join_related_tables
from stacking.related.spec import RelatedTables, to_related_tables
from stacking.scoring.metrics import Metric, get_metric
from stacking.scoring.results import Score
from stacking.scoring.targets import Target
from stacking.serialization.model_directory import write_model
from stacking.stacks.compact_score import describe_compact_state, withhold_score
from stacking.stacks.config import StackConfig
from stacking.stacks.explanation import explain_stack
from stacking.stacks.holdout_scorer import HoldoutScorer, build_holdout_scorer
from stacking.stacks.input_check import check_input_batches, to_prediction_matrix
from stacking.stacks.intervals import reset_error_ratios
from stacking.stacks.submission import (
    SubmissionFormat,
    apply_submission_format,
    build_default_format,
    build_target_columns,
    get_raw_prediction,
)
from stacking.stacks.training_result import TrainingResult, flatten_step_columns
from stacking.steps.intervals.step import get_bound_columns
from stacking.tables.batches import Batches
from stacking.tables.conversion import Table, convert_new_rows, to_input_frame_type
from stacking.tables.matrix import ColumnSpec
from stacking.tables.records import Records
from stacking.tables.row_ids import preserve_id_cells, select_id_cells
from stacking.tables.schema import Schema
from stacking.tables.validation import get_non_negative_column

if TYPE_CHECKING:
    import pandas as pd

_LOGGER = logging.getLogger(__name__)

STORED_FIELDS = (
    "stack",
    "targets",
    "schema",
    "feature_states",
    "columns",
    "fold_states",
    "score",
    "notes",
    "submission_format",
    "compact_score",
    "is_compact",
    "input_profile",
    "related_joins",
    "background",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A fitted stack, from `Stack.fit` or `load`.

    It averages the predictions of the outer folds' models, and then makes decisions once. Its
    `score` is the nested cross-validation score, and its `notes` are remarks on the training data.
    """

    stack: StackConfig
    targets: tuple[Target, ...]
    schema: Schema
    feature_states: Sequence[Any]
    columns: Sequence[ColumnSpec]
    fold_states: Sequence[FoldState]
    score: Score
    notes: Sequence[str]
    submission_format: SubmissionFormat | None = None  # from a sample submission
    compact_score: Score | None = None  # of the result of `compact`, if a stage is a portfolio
    is_compact: bool = False
    input_profile: InputProfile | None = None  # models of earlier formats have none
    related_joins: Sequence[RelatedJoin] = ()
    background: Background | None = None  # models of earlier formats have none
    in_memory_result: TrainingResult | None = None
    thread_count: int | None = None
    pandas_index: pd.Index | None = None  # of the scored rows, if the training table was pandas

    @property
    def training_result(self) -> TrainingResult:
        if self.in_memory_result is None:
            raise StackingError(
                "A loaded model keeps no training rows, nor does a compact one. Read its run's "
                "oof.parquet."
            )
        return self.in_memory_result

    @property
    def oof(self) -> Table:
        """The out-of-fold table: ID, fold, weight, outcomes and every step's predictions."""
        table = self.training_result.oof
        return table if self.pandas_index is None else table.to_pandas().set_axis(self.pandas_index)

    @property
    def layers(self) -> Table:
        """The score after each of the stack's `layers`, with lifts and their standard errors."""
        table = self.training_result.layers
        return table if self.pandas_index is None else table.to_pandas()

    @property
    def leaderboard(self) -> Table:
        """Each member's settings, score, weight, fit time and status, as in leaderboard.csv."""
        table = self.training_result.leaderboard
        return table if self.pandas_index is None else table.to_pandas()

    @property
    def interval_scores(self) -> Table:
        """The nested coverage and the mean width of each target's prediction intervals."""
        table = pl.DataFrame(self.training_result.interval_scores)
        return table if self.pandas_index is None else table.to_pandas()

    @property
    def metric(self) -> Metric:
        return get_metric(self.stack.metric or self.score.metric)

    @property
    def has_decimal_comma(self) -> bool:
        return bool(self.schema.parse_options.decimal_comma)

    @cached_property
    def predictor(self) -> StackPredictor:
        return StackPredictor(
            graph=self.stack.graph,
            schema=self.schema,
            features=self.stack.features,
            feature_states=self.feature_states,
            columns=self.columns,
            related_joins=self.related_joins,
            thread_count=self.thread_count,
        )

    def predict(
        self,
        table: Table | Records,
        *,
        related: Mapping[str, Table | Records] | None = None,
        allow_unusable: bool = False,
    ) -> Table | Records:
        """Return the ID, if there is one, and the targets' columns as a submission holds them.

        Several threads may call it at once.

        Parameters
        ----------
        table
            The rows to predict: a polars or pandas data frame, one row as a dict, or a list of
            dicts. The result is of the same kind.
        related
            The related tables by name, if the stack has any. They must cover these rows.
        allow_unusable
            Whether to predict even if a column that the predictions depend on is empty or has only
            unseen categories. By default that is an error, unless `table` has one row. Other
            unseen categories, and numbers far outside the training range, are logged as warnings.
        """
        new_rows = convert_new_rows(table, self.has_decimal_comma)
        submission, warnings = self.predict_submission(
            new_rows, "The table", allow_unusable, to_related_tables(related)
        )
        log_warnings(warnings)
        return to_input_frame_type(table, submission)

    def explain(
        self, table: Table | Records, *, related: Mapping[str, Table | Records] | None = None
    ) -> Table | Records:
        """Return the intermediate predictions: a column for every step and every learner.

        Parameters
        ----------
        table
            The rows to predict.
        related
            As in `predict`.
        """
        new_rows = convert_new_rows(table, self.has_decimal_comma)
        rows = self.prepare_rows(new_rows, related=to_related_tables(related))
        predictions = self.predict_steps(rows, include_members=True)
        return to_input_frame_type(table, flatten_step_columns(self.stack, predictions))

    def compute_contributions(
        self,
        table: Table | Records,
        *,
        related: Mapping[str, Table | Records] | None = None,
        allow_unusable: bool = False,
    ) -> Table | Records:
        """Return the ID, `base_value`, each input column's contribution, and `prediction`.

        The contributions are estimated Shapley values, which add up from `base_value` to
        `prediction`. For a classifier, that is the probability of the positive or the predicted
        class. Several targets each get their own rows.

        Parameters
        ----------
        table
            The rows to explain, as in `predict`. The result is of the same kind, except that with
            several targets, one dict gives a list.
        related
            As in `predict`.
        allow_unusable
            As in `predict`.
        """
        new_rows = convert_new_rows(table, self.has_decimal_comma)
        explanation = self.explain_table(
            new_rows, "The table", allow_unusable, to_related_tables(related)
        )
        log_warnings(explanation.warnings)
        return explanation.build_result_like(table)

    def holdout(
        self, table: Table | Records, *, related: Mapping[str, Table | Records] | None = None
    ) -> float:
        """Return the stack's metric on held-out rows.

        Parameters
        ----------
        table
            Labelled rows that the model was not trained on.
        related
            As in `predict`.
        """
        new_rows = convert_new_rows(table, self.has_decimal_comma)
        rows = self.prepare_rows(new_rows, related=to_related_tables(related))
        holdout = self.build_holdout_scorer(rows)
        log_warnings(holdout.notes)
        columns = self.select_final_predictions(self.predict_steps(rows))
        return holdout.scorer.compute_score(holdout.convert_predictions(columns))

    def compact(self) -> Model:
        """Return a version that predicts several times faster, without fitting anything.

        It keeps one fit of each stage: the one on all rows, if there is one. A portfolio keeps its
        members with the largest weights, within a budget of prediction time. Its `score` is the
        nested score of that procedure, or NaN if the fit did not record it.
        """
        if self.is_compact:
            return self
        state = strip_state(prune_state(self.stack.steps, self.fold_states[-1]))
        score = self.score
        if list_portfolio_names(self.stack.steps):
            score = self.compact_score or withhold_score(score)
        return replace(
            self,
            fold_states=[reset_error_ratios(state)],
            score=score,
            notes=[*self.notes, describe_compact_state(self.stack, state)],
            compact_score=None,
            is_compact=True,
            in_memory_result=None,
            pandas_index=None,
        )

    def save(self, folder: str | Path) -> None:
        """Write the model to a directory, without its training rows.

        Parameters
        ----------
        folder
            The directory. A model that was saved there before is replaced.
        """
        write_model(Path(folder), {name: getattr(self, name) for name in STORED_FIELDS})

    def write_report(
        self,
        output_directory: str | Path,
        data: Table | None = None,
        *,
        title: str | None = None,
        related: Mapping[str, Table] | None = None,
    ) -> None:
        """Write report.html and its tables, as `stacking fit` does. See also `build_report`.

        Parameters
        ----------
        output_directory
            The directory. Only the unedited files of an earlier report there are replaced.
        data
            Labelled rows that the model was not fitted on. The default is the out-of-fold rows.
        title
            The report's title.
        related
            The related tables of `data`, as in `predict`.
        """
        from stacking.runs.report import build_report

        build_report(self, data, title=title, related=related).save(output_directory)

    def predict_submission(
        self, table: pl.DataFrame, source_name: str, allow_unusable: bool, related: RelatedTables
    ) -> tuple[pl.DataFrame, Sequence[str]]:
        """Return the submission columns for a raw `table`, and the warnings on its values."""
        rows = self.prepare_rows(table, source_name, related, allow_unusable)
        warnings = self.check_inputs(rows, allow_unusable)
        return self.build_submission(rows, self.predict_steps(rows)), warnings

    def prepare_rows(
        self,
        table: pl.DataFrame,
        source_name: str = "The table",
        related: RelatedTables | None = None,
        allow_unmatched: bool = False,
    ) -> pl.DataFrame:
        return prepare_new_rows(
            self.stack, self.predictor, table, source_name, related or {}, allow_unmatched
        )

    def explain_table(
        self, table: pl.DataFrame, source_name: str, allow_unusable: bool, related: RelatedTables
    ) -> TableExplanation:
        return explain_stack(self, table, source_name, allow_unusable, related)

    def predict_steps(self, rows: pl.DataFrame, include_members: bool = False) -> pl.DataFrame:
        """Return every step's column, and optionally every member's, for prepared `rows`."""
        inputs = rows[list(self.schema.column_types)]
        with limit_loaded_thread_pools():
            return self.predictor.predict_steps(inputs, self.fold_states, include_members)

    def build_output_columns(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> pl.DataFrame:
        """Return every column that a submission could hold, from the steps' `predictions`."""
        stack = self.stack
        columns: dict[str, pl.Series] = {}
        for target in self.targets:
            target_column, *other_columns = build_target_columns(
                target,
                self.metric,
                predictions[stack.final_step_by_target[target.name]],
                get_raw_prediction(stack, target.name, predictions),
            )
            columns[target_column.name] = target_column
            for column in [*other_columns, *get_bound_columns(predictions, target.name)]:
                columns.setdefault(column.name, column)
        table = pl.DataFrame(columns)
        if stack.submit:
            table = predictions.with_columns(table).select(stack.submit)
        ids = select_id_cells(rows, stack.id_columns)
        return pl.DataFrame([*ids, *table.drop(stack.id_columns, strict=False)])

    def build_submission(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> pl.DataFrame:
        available = self.build_output_columns(rows, predictions)
        default_format = build_default_format(self.targets, available.columns)
        return apply_submission_format(available, self.submission_format or default_format)

    def select_final_predictions(self, predictions: pl.DataFrame) -> list[pl.Series]:
        return [predictions[name] for name in self.stack.final_step_by_target.values()]

    def build_holdout_scorer(self, rows: pl.DataFrame) -> HoldoutScorer:
        return build_holdout_scorer(
            self.stack,
            rows,
            targets=self.targets,
            metric=self.metric,
            parse_options=self.schema.parse_options,
        )

    def check_inputs(self, rows: pl.DataFrame, allow_unusable: bool) -> list[str]:
        """Return warnings on prepared `rows`. Raise if the predictions need an unusable column."""
        return self.check_batches([rows], allow_unusable)

    def check_batches(self, batches: Batches, allow_unusable: bool) -> list[str]:
        if self.input_profile is None:
            return []
        return check_input_batches(
            batches,
            profile=self.input_profile,
            model_columns=self.columns,
            text_columns=self.stack.text_columns,
            predict_matrix=self._predict_matrix,
            allow_unusable=allow_unusable,
        )

    def _predict_matrix(self, rows: pl.DataFrame) -> np.ndarray:
        predictions = self.predict_steps(rows)
        columns = [
            get_raw_prediction(self.stack, target.name, predictions) for target in self.targets
        ]
        return to_prediction_matrix(columns, self.targets)

    def __repr__(self) -> str:
        return "\n".join([repr(self.stack), str(self.score), *self.notes])

    def _repr_html_(self) -> str:
        from stacking.report.render import render_summary

        return render_summary(self)


def log_warnings(messages: Sequence[str]) -> None:
    for message in messages:
        _LOGGER.warning("%s", message)


def prepare_new_rows(
    stack: StackConfig,
    predictor: StackPredictor,
    table: pl.DataFrame,
    source_name: str,
    related: RelatedTables,
    allow_unmatched: bool = False,
) -> pl.DataFrame:
    """Convert new rows from their raw layout to the layout and types of the training table."""
    if not len(table):
        raise StackingError(f"{source_name} has no rows to predict.")
    table = stack.reshape(table) if stack.reshape else table
    table = join_related_tables(
        predictor.related_joins, table, related, source_name, allow_unmatched
    )
    schema = predictor.schema
    table = preserve_id_cells(table, stack.id_columns, schema.column_types, source_name)
    table = schema.apply(table, source_name)
    if stack.exposure:
        get_non_negative_column(table, stack.exposure, "an exposure", source_name)
    return table
