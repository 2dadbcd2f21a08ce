"""A step that computes an expression."""

from dataclasses import dataclass

import polars as pl

from stacking.core.errors import StackingError
from stacking.serialization.registry import storable
from stacking.steps.base import Rule, StepInputs
from stacking.tables.validation import evaluate_row_wise


@storable
@dataclass(frozen=True)
class Formula(Rule):
    """A step that computes its column from features and earlier steps.

    Parameters
    ----------
    name
        The name of its prediction column.
    expression
        A polars expression. Its value for a row must not depend on other rows.
    """

    expression: pl.Expr

    def __post_init__(self) -> None:
        if not isinstance(self.expression, pl.Expr):
            raise StackingError(
                f"Formula {self.name!r} needs a polars expression, such as pl.col('a') * 2."
            )

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(self.expression.meta.root_names())

    def apply(self, state: None, table: pl.DataFrame) -> pl.Series:
        return evaluate_row_wise(table, self.expression, f"Formula {self.name!r}")

    def predict_columns(self, state: None, inputs: StepInputs) -> list[pl.Series]:
        # Fitting has already called `apply`, which rejects an expression that reads other rows.
        return [inputs.table.with_columns(self.expression.alias(self.name))[self.name]]
