"""Converting the steps' prediction columns to the columns of a submission."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.scoring.metric_functions import rank_classes
from stacking.scoring.metrics import Metric
from stacking.scoring.predictions import (
    OutputKind,
    get_probabilities,
    get_target_column,
    infer_output_kind,
)
from stacking.scoring.targets import Target
from stacking.stacks.config import StackConfig
from stacking.tables.categories import encode_categories, normalise_categories, to_label_column


@dataclass(frozen=True)
class JoinedId:
    """An ID that joins several columns with a separator, as in Store_Dept_Date."""

    columns: tuple[str, ...]
    separator: str

    def build_column(self, table: pl.DataFrame) -> pl.Series:
        parts = [normalise_categories(table[name]).fill_null("") for name in self.columns]
        return pl.select(pl.concat_str(parts, separator=self.separator)).to_series()


# An available column's name, the start of a row counter, or the fields of a `JoinedId`.
type ColumnSource = str | int | tuple[tuple[str, ...], str]
type SubmissionFormat = Mapping[str, ColumnSource]


def get_label_column_name(target: Target) -> str:
    """Return the name of the column with the label, even if the target's holds a probability."""
    return f"{target.name} (label)"


def get_indicator_column_name(target: Target) -> str:
    """Return the name of the column with a binary label as 1 for the positive class, or else 0."""
    return f"{target.name} (indicator)"


def get_raw_prediction(
    stack: StackConfig, target_name: str, predictions: pl.DataFrame
) -> pl.Series:
    """Return a target's final prediction, or if that is a label, the column that it came from."""
    step = stack.get_step(stack.final_step_by_target[target_name])
    if step.source_step and infer_output_kind(predictions[step.name]) is OutputKind.LABEL:
        return predictions[step.source_step]
    return predictions[step.name]


def build_target_columns(
    target: Target, metric: Metric, final_prediction: pl.Series, raw_prediction: pl.Series
) -> list[pl.Series]:
    """Return the target's column and, where they are known, class probabilities and the label."""
    prediction = get_target_column(target, final_prediction).alias(target.name)
    if not target.classes:
        return [prediction.cast(pl.Float64)]
    raw_kind = infer_output_kind(raw_prediction)
    is_ordinal_score = raw_kind is OutputKind.VALUE and target.task == "multiclass"
    if target.current or is_ordinal_score or raw_kind is OutputKind.LABEL:
        return [target.decode_labels(prediction)]

    probabilities = get_probabilities(raw_prediction, target.classes)
    most_probable = _decode_class_codes(target, probabilities.argmax(axis=1))
    if infer_output_kind(prediction) is OutputKind.LABEL:
        prediction = target.decode_labels(prediction)
    elif metric.top_k:
        prediction = _join_top_labels(target, probabilities, metric.top_k)
    elif target.task == "multiclass" or metric.reads == "label":
        prediction = most_probable
    label = most_probable if prediction.dtype.is_float() else prediction
    columns = [
        prediction.alias(target.name),
        *map(pl.Series, target.class_columns, probabilities.T, strict=True),
        label.alias(get_label_column_name(target)),
    ]
    if target.task == "binary":
        is_positive = encode_categories(label, target.classes) == 1
        columns.append(pl.Series(get_indicator_column_name(target), is_positive).cast(pl.Int64))
    return columns


def build_default_format(
    targets: Sequence[Target], available_names: Sequence[str]
) -> SubmissionFormat:
    """Return the format of a submission that has no sample to follow."""
    redundant_names = {get_label_column_name(target) for target in targets}
    for target in targets:
        if target.task == "binary":
            redundant_names.update([*target.class_columns, get_indicator_column_name(target)])
    redundant_names -= {target.name for target in targets}
    return {name: name for name in available_names if name not in redundant_names}


def apply_submission_format(
    available: pl.DataFrame, submission_format: SubmissionFormat
) -> pl.DataFrame:
    """Return the columns of `submission_format`. The ID is omitted if the rows have none."""
    columns: dict[str, range | pl.Series] = {}
    for name, source in submission_format.items():
        if isinstance(source, int):
            columns[name] = range(source, source + len(available))
        elif isinstance(source, tuple):
            id_names, separator = source
            if set(id_names) <= set(available.columns):
                columns[name] = JoinedId(id_names, separator).build_column(available)
        elif source in available.columns:
            columns[name] = available[source]
    return pl.DataFrame(columns)


def _decode_class_codes(target: Target, class_codes: np.ndarray) -> pl.Series:
    return target.decode_labels(to_label_column(class_codes, target.classes))


def _join_top_labels(target: Target, probabilities: np.ndarray, top_k: int) -> pl.Series:
    """Return each row's `top_k` most probable labels, separated by spaces."""
    codes_by_rank = rank_classes(probabilities)[:, :top_k].T
    labels = {
        str(rank): _decode_class_codes(target, codes) for rank, codes in enumerate(codes_by_rank)
    }
    return pl.DataFrame(labels).select(pl.concat_str(pl.all(), separator=" ")).to_series()
