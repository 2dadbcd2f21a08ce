"""The feature protocol, and fitting and applying a sequence of features."""

from collections.abc import Sequence
from typing import Any, Protocol

import polars as pl

from stacking.core.errors import StackingError, build_missing_column_error, format_values
from stacking.features.window_order import evaluate_feature_expression
from stacking.tables.row_dependence import depends_on_other_rows


class StatefulFeature(Protocol):
    """A feature that aggregates other rows. It is fitted once, on a table without outcomes."""

    @property
    def reads(self) -> tuple[str, ...]:
        """The names of the input columns."""

    def learn(self, table: pl.DataFrame) -> Any:
        """Compute the state from the input columns."""

    def apply(self, state: Any, table: pl.DataFrame) -> pl.DataFrame:
        """Return the output columns for `table`."""


Feature = pl.Expr | StatefulFeature


def get_feature_inputs(feature: Feature) -> tuple[str, ...]:
    """Return the names of the columns that `feature` reads."""
    return tuple(feature.meta.root_names()) if isinstance(feature, pl.Expr) else feature.reads


def fit_features(
    features: Sequence[Feature], table: pl.DataFrame, other_tables: Sequence[pl.DataFrame]
) -> tuple[pl.DataFrame, tuple[Any, ...]]:
    """Fit `features` in order, and return `table` with them and one state per feature.

    A `StatefulFeature` is fitted on the rows of `table` and `other_tables` together. The state of
    an expression is None.

    An expression is evaluated again on each table to predict, so it may read other rows only inside
    an ordered window, `over(KEYS, order_by=ORDER)`, such as `History` builds. That declares
    that a group's rows form a sequence and are passed together; no other group affects the result.
    The contents of a hand-written window are not checked, so it may read the group's later rows.
    Any other cross-row expression, such as a column mean or a window without `order_by`, would make
    a row's prediction depend on its batch, and raises `StackingError`.
    """
    tables = [table, *other_tables]
    states = []
    for feature in features:
        if isinstance(feature, pl.Expr):
            _check_batch_independence(feature, tables[0])
            state = None
        else:
            input_names = list(dict.fromkeys(feature.reads))
            if missing_names := [name for name in input_names if name not in tables[0].columns]:
                purpose = f"which the feature {type(feature).__name__} reads"
                raise build_missing_column_error(
                    missing_names[0], table.columns, "The table", purpose
                )
            inputs = [frame.select(input_names) for frame in tables]
            state = feature.learn(pl.concat(inputs, how="vertical_relaxed"))
        states.append(state)
        tables = [_apply_feature(feature, state, frame) for frame in tables]
    return tables[0], tuple(states)


def apply_features(
    features: Sequence[Feature], states: Sequence[Any], table: pl.DataFrame
) -> pl.DataFrame:
    """Return `table` with `features`, given the `states` that `fit_features` returned."""
    for feature, state in zip(features, states, strict=True):
        table = _apply_feature(feature, state, table)
    return table


def _apply_feature(feature: Feature, state: Any, table: pl.DataFrame) -> pl.DataFrame:
    if isinstance(feature, pl.Expr):
        return evaluate_feature_expression(table, feature)
    return table.with_columns(feature.apply(state, table))


def _check_batch_independence(feature: pl.Expr, table: pl.DataFrame) -> None:
    """Raise `StackingError` if `feature` reads other rows outside an ordered window."""
    if depends_on_other_rows(table, feature, allow_ordered_windows=True):
        output_names = table.select(feature).columns
        raise StackingError(
            f"The feature {format_values(output_names)} in `features` depends on other rows, so a "
            "row's prediction would change with the rows that are predicted with it. Use Lookup "
            "for a statistic across rows, History for a group's earlier rows, or a constant."
        )
