"""Which columns a stack and each of its stages read."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import polars as pl

from stacking.core.errors import StackingError, build_missing_column_error, format_values
from stacking.features.base import Feature, get_feature_inputs
from stacking.features.text import Text
from stacking.stacks.config import StackConfig
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.schema import Schema


def select_input_columns(stack: StackConfig, table: pl.DataFrame) -> tuple[pl.DataFrame, Schema]:
    """Return the columns that the stack reads, without outcomes, and the schema of new rows."""
    if conflicting_names := [name for name in stack.step_names if name in table.columns]:
        raise StackingError(
            f"The table has a column {format_values(conflicting_names)}. Rename that step."
        )
    prediction_names = {name for step in stack.steps for name in step.reads}
    prediction_names |= {name for feature in stack.features for name in get_feature_inputs(feature)}
    if any(stage.features is None for stage in stack.stages):
        prediction_names |= set(table.columns) - {LINE_COLUMN, *stack.role_columns, *stack.ignore}
    # Columns that only filter or weight the training rows are not required of new rows.
    training_names = {name for step in stack.steps for name in step.learns_from} | {stack.baseline}
    required_names = (prediction_names | training_names) - set(stack.outcomes)
    input_names = [name for name in table.columns if name in required_names]
    if not input_names:
        raise StackingError("The table has no columns to predict from.")
    numeric_names = [stack.exposure, *(stage.offset for stage in stack.stages)]
    numeric_schema = Schema({name: "number" for name in input_names if name in numeric_names})
    inputs = numeric_schema.apply(table).select(input_names)
    string_names = {*stack.text_columns, *stack.categorical_columns}.intersection(input_names)
    inputs = inputs.with_columns(normalise_categories(inputs[name]) for name in string_names)
    schema = Schema.from_table(
        inputs.select(name for name in input_names if name in prediction_names)
    )
    return inputs, schema


def find_text_sources(
    stack: StackConfig, feature_outputs: Sequence[Sequence[str]], table_names: Sequence[str]
) -> dict[str, str]:
    """Return the text column behind each output of a `Text` feature."""
    text_sources: dict[str, str] = {}
    for feature, output_names in zip(stack.features, feature_outputs, strict=True):
        if isinstance(feature, Text):
            text_sources |= dict.fromkeys(output_names, feature.column)
    if conflicting_names := [name for name in table_names if name in text_sources]:
        raise StackingError(
            f"The column {format_values(conflicting_names)} has the name of a feature that is "
            "derived from a text column. Rename it."
        )
    return text_sources


def select_stage_features(
    stack: StackConfig,
    feature_names: Sequence[str],
    table_names: Sequence[str],
    text_sources: Mapping[str, str],
) -> dict[str, tuple[str, ...]]:
    """Return the features of each stage, after checking that all named columns exist.

    `feature_names` are the input columns and the computed features. A text column is replaced by
    the features that `text_sources` maps to it.
    """
    table_names = [name for name in table_names if name != LINE_COLUMN]
    reserved_names = {*stack.step_names, *stack.outcomes}
    if conflicting_names := sorted(reserved_names.intersection(feature_names)):
        raise StackingError(
            f"The feature {format_values(conflicting_names)} has the name of a step or an outcome. "
            "Rename it."
        )
    readable_names = reserved_names.union(feature_names)
    for step in stack.steps:
        if missing_names := sorted({*step.reads, *step.learns_from} - readable_names):
            raise build_missing_column_error(
                missing_names[0], table_names, "The table", f"which {step.name!r} reads"
            )
    if missing_names := sorted(set(stack.ignore) - {*feature_names, *table_names}):
        raise build_missing_column_error(
            missing_names[0], table_names, "The table", "which is to be left out"
        )
    excluded_names = {*stack.role_columns, *stack.ignore, *stack.text_columns}
    default_names = [name for name in feature_names if name not in excluded_names]
    return {
        stage.name: _expand_text_columns(
            default_names if stage.features is None else stage.features, text_sources
        )
        for stage in stack.stages
    }


def _expand_text_columns(names: Sequence[str], text_sources: Mapping[str, str]) -> tuple[str, ...]:
    expanded_names = []
    for name in names:
        derived_names = [derived for derived, source in text_sources.items() if source == name]
        expanded_names += derived_names or [name]
    return tuple(dict.fromkeys(expanded_names))


def check_features_are_read(
    stack: StackConfig,
    outputs: Sequence[list[str]],
    stage_features: Mapping[str, Sequence[str]],
) -> None:
    """Reject an entry of `stack.features` of which no step and no later entry reads any column.

    `outputs` has the names of each entry's columns.
    """
    read_names = {name for names in stage_features.values() for name in names}
    read_names.update(name for step in stack.steps for name in (*step.reads, *step.learns_from))
    unread_names: list[str] = []
    for feature, output_names in zip(stack.features[::-1], outputs[::-1], strict=True):
        if read_names.isdisjoint(output_names):
            unread_names = output_names + unread_names
        else:
            # An expression over a selector has no named inputs, and may read any column.
            read_names.update(get_feature_inputs(feature) or chain.from_iterable(outputs))
    if unread_names:
        raise StackingError(
            f"`features` computes {format_values(unread_names)}, which no step reads. List it in "
            "a stage's `features`, give it a name that is not ignored and has no other role, or "
            "remove it from the stack's `features`."
        )


def list_feature_outputs(
    features: Sequence[Feature], states: Sequence[Any], inputs: pl.DataFrame
) -> list[list[str]]:
    """Return the names of each feature's columns, by computing them in order for one row."""
    row = inputs.head(1)
    output_names = []
    for feature, state in zip(features, states, strict=True):
        columns = row.select(feature) if isinstance(feature, pl.Expr) else feature.apply(state, row)
        output_names.append(columns.columns)
        row = row.with_columns(columns)
    return output_names
