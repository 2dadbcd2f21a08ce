"""The out-of-fold table of a fit or a blend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stacking.scoring.scorer import Scorer
from stacking.tables.column_names import make_unique_name
from stacking.tables.row_ids import to_id_setting


@dataclass(frozen=True)
class OofTable:
    """`column_names` maps the roles id, row, fold, weight, unit and exposure to columns.

    An ID of several columns is a list.
    """

    table: pl.DataFrame
    column_names: dict[str, Any]


def build_oof_table(
    *,
    ids: pl.DataFrame,
    source_rows: np.ndarray,
    fold: np.ndarray,
    scorer: Scorer,
    outcomes: pl.DataFrame,
    predictions: pl.DataFrame,
    id_names: Sequence[str],
) -> OofTable:
    """Combine arguments that have one entry per scored row. `ids` may have no columns.

    The column `row` is the index in the training table, and `unit` numbers the groups of rows
    that share a fold. A role's column is renamed if another column has its name.
    """
    values_by_role = {
        "row": source_rows,
        "fold": fold,
        "weight": scorer.weight,
        "unit": scorer.group,
    }
    if scorer.exposure is not None:
        values_by_role["exposure"] = scorer.exposure
    reserved_names = [*ids.columns, *outcomes.columns, *predictions.columns]
    role_names = {role: make_unique_name(role, reserved_names) for role in values_by_role}
    role_columns = [pl.Series(role_names[role], values) for role, values in values_by_role.items()]
    return OofTable(
        pl.DataFrame([*ids, *role_columns, *outcomes, *predictions]),
        {"id": to_id_setting(id_names), **role_names, "exposure": role_names.get("exposure")},
    )
