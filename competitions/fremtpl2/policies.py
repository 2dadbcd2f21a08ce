"""Reading the policies and their claims, and the rating factors."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from stacking import (
    InputTables,
    Lookup,
    parse_columns,
    read_table,
    storable_function,
    storable_result,
)

COUNT = "ClaimNb"
AMOUNT = "ClaimAmount"
EXPOSURE = "Exposure"
MAX_CLAIM_COUNT = 5
RATING_FACTORS = [
    "Area",
    "VehPower",
    "VehAge",
    "DrivAge",
    "BonusMalus",
    "VehBrand",
    "VehGas",
    "Density",
    "Region",
]
GLM_FEATURES = [
    "area",
    "power",
    "vehicle_age",
    "driver_age",
    "bonus_malus",
    "log_density",
    "VehBrand",
    "VehGas",
    "Region",
]
EXTENDED_FEATURES = ["bonus_level", "claim_free", "bonus_for_age", "town_count"]
# The French bonus-malus falls by 5% per year without a claim. Any other level implies a claim.
CLAIM_FREE_LEVELS = (100, 95, 90, 85, 80, 76, 72, 68, 64, 60, 57, 54, 51, 50)


def read_tables(data_directory: Path) -> InputTables:
    """Read the policies, with the number and the total amount of their claims."""
    policies = _read_any_format(data_directory, "freMTPL2freq").cast({"IDpol": pl.Int64})
    claims = _read_any_format(data_directory, "freMTPL2sev").cast({"IDpol": pl.Int64})
    # The counts are recomputed, because the policy file counts thousands of claims with no amount.
    claim_totals = claims.group_by("IDpol").agg(pl.len().alias(COUNT), pl.sum(AMOUNT))
    table = (
        policies.drop(COUNT)
        .join(claim_totals, on="IDpol", how="left", maintain_order="left")
        .with_columns(pl.col(COUNT, AMOUNT).fill_null(0))
        .filter(pl.col(COUNT) <= MAX_CLAIM_COUNT)
    )
    return InputTables(train=cap_fremtpl2_exposure(table))


def _read_any_format(data_directory: Path, stem: str) -> pl.DataFrame:
    """Read the file named `stem` with any suffix. If none exists, the error names the CSV file."""
    return read_table(min(data_directory.glob(f"{stem}.*"), default=data_directory / f"{stem}.csv"))


@storable_function
def cap_fremtpl2_exposure(policies: pl.DataFrame) -> pl.DataFrame:
    """Parse the exposure, and cap it at one year."""
    parsed_policies = parse_columns(policies, numbers=[EXPOSURE])
    return parsed_policies.with_columns(pl.col(EXPOSURE).clip(upper_bound=1))


@storable_result()
def build_fremtpl2_features() -> Sequence[pl.Expr]:
    """Build the textbook GLM's transformations of the rating factors."""
    return [
        pl.col("Area").replace_strict(list("ABCDEF"), range(1, 7), default=None).alias("area"),
        pl.col("VehPower").clip(upper_bound=9).cast(pl.String).alias("power"),
        _build_age_bands("VehAge", [5, 12]).alias("vehicle_age"),
        _build_age_bands("DrivAge", [20, 25, 30, 40, 50, 70]).alias("driver_age"),
        pl.col("BonusMalus").clip(upper_bound=150).alias("bonus_malus"),
        pl.col("Density").log().alias("log_density"),
    ]


def _build_age_bands(name: str, upper_bounds: Sequence[int]) -> pl.Expr:
    bands = [pl.when(pl.col(name) <= bound).then(pl.lit(f"to {bound}")) for bound in upper_bounds]
    return pl.coalesce(*bands, pl.lit("older"))


@storable_result()
def build_fremtpl2_extended_features() -> Sequence[pl.Expr | Lookup]:
    """Build the GLM's features, and the `EXTENDED_FEATURES` for the boosters."""
    bonus_malus = pl.col("BonusMalus")
    min_level_for_age = (100 * 0.95 ** (pl.col("DrivAge") - 18)).clip(lower_bound=50)
    return [
        *build_fremtpl2_features(),
        bonus_malus.cast(pl.String).alias("bonus_level"),
        bonus_malus.is_in(CLAIM_FREE_LEVELS).alias("claim_free"),
        (bonus_malus / min_level_for_age).log().alias("bonus_for_age"),
        # A region and a population density nearly identify a town.
        Lookup("town", by=["Region", "Density"], group="IDpol"),
    ]
