"""Simulated motor policies, for trying the commands and for the manual's examples."""

from pathlib import Path

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values

EXAMPLE_FILES = ("train.csv", "test.csv", "sample_submission.csv")
_OUTCOME_COLUMNS = ("y", "claims", "amount", "next_cover")


def write_example(directory: Path, row_count: int) -> None:
    """Write `row_count` training rows, a quarter as many test rows, and a sample submission."""
    existing_files = [name for name in EXAMPLE_FILES if (directory / name).exists()]
    if existing_files:
        raise StackingError(
            f"{directory} already has {format_values(existing_files)}. Choose another directory."
        )
    test_row_count = row_count // 4
    policies = _simulate_policies(row_count + test_row_count)
    test = policies.tail(test_row_count).drop(_OUTCOME_COLUMNS)
    tables = (policies.head(row_count), test, test.select("id", y=0.5))
    directory.mkdir(parents=True, exist_ok=True)
    for name, table in zip(EXAMPLE_FILES, tables, strict=True):
        table.write_csv(directory / name)


def _simulate_policies(row_count: int) -> pl.DataFrame:
    """Return policies with four outcomes. `y` is 1 if the policy lapsed."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 85, row_count)
    bonus = rng.integers(50, 130, row_count)
    region = rng.choice(["north", "east", "south", "west"], row_count)
    cover = rng.choice(["basic", "plus", "full"], row_count)
    car_value = rng.lognormal(9.5, 0.6, row_count)
    exposure = rng.uniform(0.1, 1, row_count).round(2)
    is_high_risk = (age < 35) & (region == "east")
    claim_count = rng.poisson(0.25 * exposure * np.exp(0.025 * (bonus - 80) + is_high_risk))
    changes_cover = rng.logistic(size=row_count) < np.where(bonus > 110, 1.5, -2.5)
    preferred_cover = np.where(car_value > 13_000, "plus", "basic")
    customer_numbers = rng.integers(row_count // 2, size=row_count)
    lapse_log_odds = 0.04 * (bonus - age - 60) + np.where(is_high_risk, 1.5, 0.0)
    has_lapsed = rng.logistic(size=row_count) < lapse_log_odds
    return pl.DataFrame(
        {
            "id": np.arange(1, row_count + 1),
            "customer": [f"c{number}" for number in customer_numbers],
            "age": age,
            "region": region,
            "bonus": bonus,
            "car_value": car_value.round(),
            "cover": cover,
            "exposure": exposure,
            "y": has_lapsed.astype(np.int64),
            "claims": claim_count,
            "amount": rng.gamma(2 * claim_count, 5 * car_value**0.5).round(2),
            "next_cover": np.where(changes_cover, preferred_cover, cover),
        }
    )
