"""`BlendModel`: a weighted average of fitted models, which predicts new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from stacking.core.errors import StackingError
from stacking.ensembling.blend import FittedBlend, to_blend_input
from stacking.explanations.contributions import TableExplanation, blend_contributions
from stacking.related.join import RelatedJoin, match_related_tables
from stacking.related.spec import RelatedTables, to_related_tables
from stacking.scoring.metrics import Metric, get_metric
from stacking.scoring.results import Score
from stacking.scoring.targets import Target
from stacking.serialization.model_directory import (
    EncodedModel,
    encode_blend,
    encode_model,
    write_encoded_model,
)
from stacking.stacks.compact_score import withhold_score
from stacking.stacks.holdout_scorer import build_holdout_scorer
from stacking.stacks.model import STORED_FIELDS, Model, log_warnings
from stacking.stacks.submission import (
    SubmissionFormat,
    apply_submission_format,
    build_default_format,
    build_target_columns,
    get_raw_prediction,
)
from stacking.tables.conversion import Table, convert_new_rows, to_input_frame_type
from stacking.tables.records import Records
from stacking.tables.row_ids import select_id_cells

BLEND_FIELDS = (
    "member_names",
    "targets",
    "blends",
    "metric_setting",
    "score",
    "notes",
    "submission_format",
)


@dataclass(frozen=True, kw_only=True)
class _RawPredictions:
    """A model's predictions before any decision, with one column per target."""

    ids: pl.DataFrame
    columns: Sequence[pl.Series]
    warnings: Sequence[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlendModel:
    """The model of `stacking blend`, from `load`. It holds a copy of each member's model.

    Its `score` is cross-validated over the blend weights, and is not nested.
    """

    members: Sequence[Model | BlendModel]
    member_names: Sequence[str]
    targets: tuple[Target, ...]
    blends: Sequence[FittedBlend]  # one per target
    metric_setting: str
    score: Score
    notes: Sequence[str]
    submission_format: SubmissionFormat | None

    @property
    def metric(self) -> Metric:
        return get_metric(self.metric_setting)

    @property
    def has_decimal_comma(self) -> bool:
        return all(member.has_decimal_comma for member in self.members)

    @property
    def weighted_indices(self) -> list[int]:
        """The indices of the members that have a weight for any target."""
        indices = range(len(self.members))
        return [index for index in indices if any(blend.weights[index] for blend in self.blends)]

    def predict(
        self,
        table: Table | Records,
        *,
        related: Mapping[str, Table | Records] | None = None,
        allow_unusable: bool = False,
    ) -> Table | Records:
        """Return the ID, if there is one, and the targets' columns as a submission holds them.

        Parameters
        ----------
        table
            The rows to predict, as in `Model.predict`, with the columns of every member.
        related
            The related tables of every member, by name.
        allow_unusable
            As in `Model.predict`.
        """
        new_rows = convert_new_rows(table, self.has_decimal_comma)
        submission, warnings = self.predict_submission(
            new_rows, "The table", allow_unusable, to_related_tables(related)
        )
        log_warnings(warnings)
        return to_input_frame_type(table, submission)

    def compact(self) -> BlendModel:
        """Return the blend of the members' compact versions, whose `score` is NaN."""
        members = [member.compact() for member in self.members]
        if members == list(self.members):
            return self
        return replace(
            self,
            members=members,
            score=withhold_score(self.score),
            notes=[*self.notes, "This is a blend of compact models."],
        )

    def compute_contributions(
        self,
        table: Table | Records,
        *,
        related: Mapping[str, Table | Records] | None = None,
        allow_unusable: bool = False,
    ) -> Table | Records:
        """Return the ID, `base_value`, each input column's contribution, and `prediction`.

        The contributions are the weighted sums of the members'. See `Model.compute_contributions`.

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
        """Return the blend's metric on held-out rows.

        Parameters
        ----------
        table
            Labelled rows that no member was trained on.
        related
            As in `predict`.
        """
        new_rows = convert_new_rows(table, self.has_decimal_comma)
        tables = match_related_tables(_list_related_joins(self), to_related_tables(related))
        first_model = _get_first_model(self)
        holdout = build_holdout_scorer(
            first_model.stack,
            first_model.prepare_rows(new_rows, related=tables),
            targets=self.targets,
            metric=self.metric,
            parse_options=first_model.schema.parse_options,
        )
        raw = _predict_blend(self, new_rows, "The table", allow_unusable=True, related=tables)
        log_warnings([*raw.warnings, *holdout.notes])
        columns = [
            blend.apply_decision(column)
            for blend, column in zip(self.blends, raw.columns, strict=True)
        ]
        return holdout.scorer.compute_score(holdout.convert_predictions(columns))

    def save(self, folder: str | Path) -> None:
        """Write the blend and its members to a directory.

        Parameters
        ----------
        folder
            The directory. A model that was saved there before is replaced.
        """
        write_encoded_model(Path(folder), _encode_recursively(self))

    def predict_submission(
        self, table: pl.DataFrame, source_name: str, allow_unusable: bool, related: RelatedTables
    ) -> tuple[pl.DataFrame, Sequence[str]]:
        """Return the submission columns for a raw `table`, and the warnings on its values."""
        related = match_related_tables(_list_related_joins(self), related)
        raw = _predict_blend(self, table, source_name, allow_unusable, related)
        available = build_blend_columns(
            raw.ids, raw.columns, targets=self.targets, blends=self.blends, metric=self.metric
        )
        default_format = build_default_format(self.targets, available.columns)
        submission = apply_submission_format(available, self.submission_format or default_format)
        return submission, raw.warnings

    def explain_table(
        self, table: pl.DataFrame, source_name: str, allow_unusable: bool, related: RelatedTables
    ) -> TableExplanation:
        """Combine the explanations of a raw `table` by the members that have a weight."""
        related = match_related_tables(_list_related_joins(self), related)
        raw = _predict_blend(self, table, source_name, allow_unusable, related)
        explanations = {
            index: self.members[index].explain_table(table, source_name, allow_unusable, related)
            for index in self.weighted_indices
        }
        contributions = [
            blend_contributions(
                [explanation.contributions[target_index] for explanation in explanations.values()],
                [blend.weights[index] for index in explanations],
                to_blend_input(raw.columns[target_index], self.targets[target_index]),
                blend.apply_decision(raw.columns[target_index]),
            )
            for target_index, blend in enumerate(self.blends)
        ]
        warnings = dict.fromkeys(text for item in explanations.values() for text in item.warnings)
        return TableExplanation(ids=raw.ids, contributions=contributions, warnings=list(warnings))

    def __repr__(self) -> str:
        lines = []
        for target, blend in zip(self.targets, self.blends, strict=True):
            terms = [
                f"{weight:.3f} × {name}"
                for weight, name in zip(blend.weights, self.member_names, strict=True)
            ]
            lines.append(f"Blend for {target.name!r}: {' + '.join(terms)}")
        return "\n".join([*lines, str(self.score), *self.notes])


def build_blend_columns(
    ids: pl.DataFrame,
    blended_columns: Sequence[pl.Series],
    *,
    targets: Sequence[Target],
    blends: Sequence[FittedBlend],
    metric: Metric,
) -> pl.DataFrame:
    """Return every column that a blend's submission could hold."""
    columns = ids.get_columns()
    for target, blend, blended in zip(targets, blends, blended_columns, strict=True):
        columns += build_target_columns(target, metric, blend.apply_decision(blended), blended)
    return pl.DataFrame(columns)


def _get_first_model(model: Model | BlendModel) -> Model:
    return model if isinstance(model, Model) else _get_first_model(model.members[0])


def _list_related_joins(model: Model | BlendModel) -> list[RelatedJoin]:
    """Return the joins of the members that `_predict_blend` evaluates."""
    if isinstance(model, Model):
        return list(model.related_joins)
    return [
        join
        for index, member in enumerate(model.members)
        if index == 0 or index in model.weighted_indices
        for join in _list_related_joins(member)
    ]


def _predict_blend(
    model: BlendModel,
    table: pl.DataFrame,
    source_name: str,
    allow_unusable: bool,
    related: RelatedTables,
) -> _RawPredictions:
    """Blend the members' predictions. The IDs are those of the first member."""
    results: list[_RawPredictions] = []
    for index, member in enumerate(model.members):
        is_unused = index not in model.weighted_indices
        if is_unused and results:
            # Its predictions are multiplied by 0, so its columns need not be in `table`.
            results.append(results[0])
            continue
        results.append(
            _predict_member(member, table, source_name, allow_unusable or is_unused, related)
        )
        if not _have_same_rows(results[0], results[-1]):
            raise StackingError(
                f"The members {model.member_names[0]} and {model.member_names[index]} reshape "
                f"{source_name} to different rows. Blend runs that have the same `reshape`."
            )
    columns = [
        blend.predict_raw([to_blend_input(result.columns[index], target) for result in results])
        for index, (target, blend) in enumerate(zip(model.targets, model.blends, strict=True))
    ]
    warnings = dict.fromkeys(warning for result in results for warning in result.warnings)
    return _RawPredictions(ids=results[0].ids, columns=columns, warnings=list(warnings))


def _predict_member(
    member: Model | BlendModel,
    table: pl.DataFrame,
    source_name: str,
    allow_unusable: bool,
    related: RelatedTables,
) -> _RawPredictions:
    if isinstance(member, BlendModel):
        return _predict_blend(member, table, source_name, allow_unusable, related)
    rows = member.prepare_rows(table, source_name, related, allow_unusable)
    warnings = member.check_inputs(rows, allow_unusable)
    predictions = member.predict_steps(rows)
    return _RawPredictions(
        ids=select_id_cells(rows, member.stack.id_columns),
        columns=[
            get_raw_prediction(member.stack, target.name, predictions) for target in member.targets
        ],
        warnings=warnings,
    )


def _have_same_rows(first: _RawPredictions, second: _RawPredictions) -> bool:
    if len(first.columns[0]) != len(second.columns[0]):
        return False
    return first.ids.schema != second.ids.schema or first.ids.equals(second.ids)


def _encode_recursively(model: Model | BlendModel) -> EncodedModel:
    if isinstance(model, Model):
        return encode_model({name: getattr(model, name) for name in STORED_FIELDS})
    members = [_encode_recursively(member) for member in model.members]
    return encode_blend({name: getattr(model, name) for name in BLEND_FIELDS}, members)
