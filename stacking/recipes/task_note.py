"""The note that states the task of an automatic stack."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stacking.core.errors import format_values
from stacking.recipes.kit import Kit
from stacking.recipes.options import ColumnRoles
from stacking.scoring.targets import Target


def describe_task(
    table: pl.DataFrame, targets: Sequence[Target], kit: Kit, roles: ColumnRoles
) -> str:
    """Return the note that states the task and the reason for it."""
    names = format_values([target.name for target in targets], 3)
    if targets[0].current:
        return f"Task: change → choose, since there is a current value for {names}."
    if len(targets) > 1:
        tasks = ", ".join(sorted({target.task for target in targets}))
        note = f"Task: {len(targets)} targets ({tasks})."
        if not kit.lean:
            note += " A second stage for each target uses the predictions for all targets."
        return note
    (target,) = targets
    if target.task == "binary":
        negative, positive = target.classes
        return (
            f"Task: binary, since {names} is {negative!r} or {positive!r}. "
            f"The positive class is {positive!r}."
        )
    if target.classes:
        return (
            f"Task: multiclass, since {names} has {len(target.classes)} values, treated as classes."
        )
    if target.task == "regression":
        return f"Task: regression, since {names} is numeric."
    labels = target.encode_labels(table)
    zero_fraction = np.mean(labels[~np.isnan(labels)] == 0)
    note = f"Task: {target.task}; {names} is 0 in {zero_fraction:.0%} of the rows."
    if not kit.lean:
        two_stage_model = "frequency × severity" if roles.count else "claim × amount"
        note += f" Inner folds compare {two_stage_model} with a direct model."
    return note
