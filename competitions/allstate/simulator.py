"""Synthetic quotes in Kaggle's format, with structure for each layer of the stack to learn.

Options A, E and F change together, as do C and D. Two states forbid low values of G. Some
customers return to their first plan.
"""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from competitions.allstate.features import CUSTOMER, OPTION_VALUES, OPTIONS
from competitions.allstate.quotes import TRUNCATION_PROBABILITY

_STATES = ("FL", "NY", "OH", "PA", "MD", "IN", "WA", "CO")
_MIN_G_BY_STATE = {"FL": 3, "OH": 2}
_MIN_VALUES = np.array([int(values[0]) for values in OPTION_VALUES.values()])
_MAX_VALUES = np.array([int(values[-1]) for values in OPTION_VALUES.values()])

type Record = dict[str, Any]
type Plan = dict[str, int]


def write_simulated_files(data_directory: Path, customer_count: int = 2000, seed: int = 0) -> None:
    """Write complete training histories, truncated test histories and a sample submission."""
    rng = np.random.default_rng(seed)
    train_records = []
    for index in range(customer_count):
        train_records += _draw_history(2 * index, rng, is_truncated=False)
    test_records = []
    for index in range(customer_count // 2):
        test_records += _draw_history(2 * index + 1, rng, is_truncated=True)
    _write_records(train_records, data_directory / "train.csv")
    _write_records(test_records, data_directory / "test_v2.csv")
    test_customers = pl.Series(CUSTOMER, [record[CUSTOMER] for record in test_records])
    sample = test_customers.unique(maintain_order=True).to_frame()
    sample.with_columns(plan=pl.lit("1111111")).write_csv(data_directory / "sampleSubmission.csv")


def _write_records(records: list[Record], path: Path) -> None:
    table = pl.DataFrame(records, infer_schema_length=None)
    table.with_columns(pl.col("car_value").fill_null("")).write_csv(path, null_value="NA")


def _draw_history(
    customer_index: int, rng: np.random.Generator, is_truncated: bool
) -> list[Record]:
    """Draw a customer's quotes, followed by the purchase unless `is_truncated`."""
    details = _draw_customer_details(rng)
    plans = _draw_plans(details, rng)
    purchase_index = len(plans) - 1
    if is_truncated:
        plans = plans[: min(purchase_index, 1 + rng.geometric(TRUNCATION_PROBABILITY))]
    start_minute = int(rng.integers(480, 1020))
    day = int(rng.integers(5))
    records = []
    for index, plan in enumerate(plans):
        hour, minute = divmod(start_minute + 2 * index, 60)
        expected_cost = 560 + 9 * sum(plan.values()) - 2 * details["car_age"]
        records.append(
            {
                CUSTOMER: 10_000_000 + customer_index,
                "shopping_pt": index + 1,
                "record_type": int(index == purchase_index),
                "day": day,
                "time": f"{hour:02}:{minute:02}",
                **details,
                **plan,
                "cost": int(expected_cost + rng.normal(0, 3)),
            }
        )
    return records


def _draw_customer_details(rng: np.random.Generator) -> Record:
    state_index = int(rng.integers(len(_STATES)))
    car_age = int(rng.gamma(2, 4))
    spouse_count = int(rng.random() < 0.2)
    oldest_age = int(rng.integers(18, 76))
    previous_c = int(rng.integers(1, 5))
    return {
        "state": _STATES[state_index],
        "location": 10_001 + 20 * state_index + int(rng.integers(20)),
        "group_size": 1 + spouse_count,
        "homeowner": int(rng.random() < 0.5),
        "car_age": car_age,
        "car_value": str(rng.choice(list("cdefgh"))) if rng.random() > 0.01 else None,
        "risk_factor": int(rng.integers(1, 5)) if rng.random() > 0.35 else None,
        "age_oldest": oldest_age,
        "age_youngest": max(16, oldest_age - spouse_count * int(rng.integers(6))),
        "married_couple": spouse_count,
        "C_previous": previous_c,
        "duration_previous": int(rng.integers(16)),
    }


def _draw_plans(details: Record, rng: np.random.Generator) -> list[Plan]:
    """Draw the quoted plans, followed by the purchased plan."""
    initial_values = rng.integers(_MIN_VALUES, _MAX_VALUES + 1).tolist()
    plans = [dict(zip(OPTIONS, initial_values, strict=True))]
    previous_c = details["C_previous"]
    for _ in range(2 + rng.poisson(3)):
        plan = plans[-1].copy()
        if rng.random() < 0.3:
            index = rng.integers(len(OPTIONS))
            plan[OPTIONS[index]] = int(rng.integers(_MIN_VALUES[index], _MAX_VALUES[index] + 1))
        if details["car_age"] > 12 and rng.random() < 0.35:
            plan.update(A=0, E=0, F=0)
        if plan["C"] != previous_c and rng.random() < 0.15:
            plan.update(C=previous_c, D=min(3, previous_c))
        plans.append(plan)
    is_first_plan_cheaper = sum(plans[0].values()) < sum(plans[-2].values())
    if is_first_plan_cheaper and rng.random() < 0.6:
        plans[-1] = plans[0].copy()
    plans[-1]["G"] = max(plans[-1]["G"], _MIN_G_BY_STATE.get(details["state"], 1))
    return plans
