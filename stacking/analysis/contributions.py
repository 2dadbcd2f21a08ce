"""A summary of the contributions on a sample of training rows, fast enough for the report."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.analysis.importance import get_evenly_spaced_indices
from stacking.core.formatting import format_value
from stacking.explanations.explainer import MIN_SAMPLE_COUNT
from stacking.stacks.explanation import build_explainer
from stacking.stacks.model import Model
from stacking.tables.conversion import sample_row_indices

# About a second of a default model, whose time per prediction grows beyond `_NARROW_COLUMN_COUNT`.
MAX_PREDICTION_COUNT = 36_000
_NARROW_COLUMN_COUNT = 100
_MIN_ROW_COUNT = 10
_MAX_ROW_COUNT = 100
_EXAMPLE_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class RowExplanation:
    """One training row's contributions to the output `output_name`.

    `source_row` is its index in the training table. `table` has `column`, `value` and
    `contribution`, by decreasing magnitude. `value` is text, and null for a related table's column
    that only has aggregates.
    """

    source_row: int
    output_name: str
    base_value: float
    prediction: float
    table: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class ContributionSummary:
    """The contributions to one target on `row_count` training rows.

    `table` has `column` and `mean_absolute_contribution`, largest first. `examples` are the rows
    with the lowest, the median and the highest prediction.
    """

    target_name: str
    row_count: int
    table: pl.DataFrame
    examples: list[RowExplanation]


def summarise_contributions(
    model: Model, max_prediction_count: int = MAX_PREDICTION_COUNT
) -> ContributionSummary | None:
    """Summarise the first target of a model from `fit`. Return None for a very wide table."""
    dataset = model.training_result.dataset
    assert model.background is not None
    width_factor = max(1, model.background.quantiles.width / _NARROW_COLUMN_COUNT)
    cost_per_row = 2 * MIN_SAMPLE_COUNT * len(model.background.groups) * width_factor
    if _MIN_ROW_COUNT * cost_per_row > max_prediction_count:
        return None
    max_row_count = min(_MAX_ROW_COUNT, int(max_prediction_count / cost_per_row))
    row_indices = sample_row_indices(len(dataset.features), max_row_count)
    explainer = build_explainer(model, model.background)
    first_target, *_ = explainer.compute_contributions(
        dataset.features[row_indices], MIN_SAMPLE_COUNT
    )
    rows = first_target.select_outputs()

    examples = []
    ranks = get_evenly_spaced_indices(len(row_indices), _EXAMPLE_COUNT)
    for index in np.argsort(rows.predictions, kind="stable")[ranks].tolist():
        row_index = int(row_indices[index])
        inputs = dataset.inputs.row(row_index, named=True)
        values = [_format_cell(inputs[name]) if name in inputs else None for name in rows.names]
        table = pl.DataFrame(
            {"column": rows.names, "value": values, "contribution": rows.values[index]},
            schema_overrides={"value": pl.String},
        )
        examples.append(
            RowExplanation(
                source_row=int(dataset.source_rows[row_index]),
                output_name=rows.output_names[index],
                base_value=float(rows.base_values[index]),
                prediction=float(rows.predictions[index]),
                table=table.sort(
                    pl.col("contribution").abs(), descending=True, maintain_order=True
                ),
            )
        )
    means = np.abs(rows.values).mean(axis=0)
    table = pl.DataFrame({"column": rows.names, "mean_absolute_contribution": means})
    return ContributionSummary(
        target_name=first_target.target.name,
        row_count=len(row_indices),
        table=table.sort("mean_absolute_contribution", descending=True, maintain_order=True),
        examples=examples,
    )


def _format_cell(value: object) -> str:
    if value is None:
        return "(missing)"
    return format_value(value)
