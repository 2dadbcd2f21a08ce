"""`ReportContent`: the plain data that a report shows, from a fit, a saved run or a new file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from stacking.analysis.actual_expected import (
    actual_against_expected,
    compute_double_lift_table,
    compute_lift_table,
    compute_period_table,
)
from stacking.analysis.evaluation import Evaluation

TRANSPARENCY_TABLE_NAME = "transparency_cost"
# The tables that describe fitted GLMs, and therefore also belong in a report on new rows.
GLM_TABLE_NAMES = ("tariff", "glm_statistics", "drop_one", "glm_coefficients", "rating_table")


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportContent:
    """Everything that a report shows. None of it refers to a model.

    `scores` has the contents of scores.json. `model_tables` describe the fitted steps, and
    `tables` are those of a tariff, a study or a blend, by file name without ".csv".
    `factor_names` replace the default factors of actual against expected.
    """

    scores: Mapping[str, Any]
    evaluation: Evaluation
    model_tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    factor_names: Sequence[str] = ()
    notes: Sequence[str] = ()

    @cached_property
    def evaluation_tables(self) -> dict[str, pl.DataFrame]:
        """The tables behind the charts by factor, by decile and by period."""
        evaluation = self.evaluation
        tables = {}
        if self.factor_names or (evaluation.has_claims and evaluation.factors.width):
            tables["actual_expected"] = actual_against_expected(evaluation, self.factor_names)
        if evaluation.has_claims:
            tables["lift"] = compute_lift_table(evaluation)
            if evaluation.baseline_name:
                tables["double_lift"] = compute_double_lift_table(evaluation)
        if evaluation.time is not None and evaluation.time.n_unique() > 1:
            tables["periods"] = compute_period_table(evaluation, evaluation.time)
        return tables
