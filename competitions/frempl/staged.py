"""The staged model that the study's authors propose: claim occurrence, and then claim size."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

import polars as pl

from stacking import Folds, Stack, storable_result
from stacking.features.columns import band_midpoint, ordered
from stacking.recipes import build_kit, claim_amount

AMOUNT = "ClaimAmount"


@storable_result()
def build_frempl_ordinal_features() -> Sequence[pl.Expr]:
    """Convert the ordinal categories to numbers."""
    return [
        pl.col("SocioCateg").str.extract(r"(\d+)").cast(pl.Int32),
        ordered("VehPrice", [*ascii_uppercase, "Z1"]),
        band_midpoint("VehAge"),
    ]


def build_best_stack(table: pl.DataFrame, effort: str = "light") -> Stack:
    """Build the claim amount stack, without the two columns that leak the target."""
    stack = claim_amount(
        AMOUNT,
        kit=build_kit(effort, len(table), table.width),
        exposure="Exposure",
        negatives=True,
        metric="tweedie",
        folds=Folds(copies=True),
        features=build_frempl_ordinal_features(),
        outcomes=[AMOUNT, "ClaimInd"],
        ignore=["RecordEnd"],  # a claim can end a policy
    )
    note = (
        "In the published split, most test rows duplicate a training row, so the holdout score "
        "is optimistically biased."
    )
    return replace(stack, notes=[note])
