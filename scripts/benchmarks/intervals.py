"""The coverage of 90% prediction intervals on new rows, through the final model.

The noisiest sixth of a simulated table has the largest true standard deviation, and that of a real
table has the widest intervals. A small real table is predicted in three parts, each by a model of
the other two. TabArena's published test rows are never read.
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from tabarena_tables import PUBLISHED_SPLIT, TARGET, read_split
from timing import DATA_DIRECTORY

from stacking import Folds, read_table, recipes

LEVEL = 0.9
NEW_ROW_COUNT = 12_000
MAX_CROSS_VALIDATED_ROW_COUNT = 3000
MAX_REAL_TRAINING_ROW_COUNT = 10_000
NOISE = "noise"
TABARENA_NAMES = ("QSAR_fish_toxicity", "airfoil_self_noise", "wine_quality", "houses", "diamonds")

type Split = tuple[pl.DataFrame, pl.DataFrame]


@dataclass(frozen=True)
class Case:
    """Training rows and new rows by seed, and the keyword arguments of `auto`."""

    build_splits: Callable[[int], Iterator[Split]]
    options: dict[str, Any] = field(default_factory=dict)


def simulate_table(kind: str, row_count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return features, the target, and its true standard deviation up to a factor."""
    a, b, c, d, e = rng.normal(size=(5, row_count))
    region = rng.choice(list("uvwxyz"), row_count)
    columns = {"a": a, "b": b, "c": c, "d": d, "e": e, "region": region}
    signal = a + np.sin(2 * b) + 0.5 * a * d
    error = rng.normal(size=row_count)
    if kind in ("count", "amount"):
        columns["exposure"] = rng.uniform(0.1, 1, row_count)
        frequency = columns["exposure"] * np.exp(0.6 * signal + (0.5 if kind == "count" else -2))
        y = rng.poisson(frequency)
        noise = np.sqrt(frequency)
        if kind == "amount":
            y = rng.gamma(2 * y, 500 * np.exp(0.5 * c))
            noise *= np.exp(0.5 * c)
    elif kind == "lognormal":
        y = np.exp(6 + 0.6 * signal + 0.5 * error)
        noise = np.exp(0.6 * signal)
    else:
        noise = {
            "low noise": np.full(row_count, 0.1),
            "noisy region": np.where(region == "u", 4, 0.7),
        }.get(kind, np.exp(0.7 * c))
        if kind == "heavy tails":
            error = rng.standard_t(2, row_count)
        y = 2 * signal + noise * error
    if kind == "weighted":
        columns["weight"] = rng.gamma(2, size=row_count)
    if kind == "time":
        columns["day"] = np.arange(row_count)
    if kind == "two targets":
        columns["second"] = signal + rng.normal(size=row_count)
    return pl.DataFrame(columns | {TARGET: y, NOISE: noise})


def split_simulated_table(kind: str, row_count: int, seed: int) -> Iterator[Split]:
    table = simulate_table(kind, row_count + NEW_ROW_COUNT, np.random.default_rng(seed))
    yield table.head(row_count).drop(NOISE), table.tail(NEW_ROW_COUNT)


def split_real_table(read_rows: Callable[[], pl.DataFrame], seed: int) -> Iterator[Split]:
    table = read_rows().sample(fraction=1, shuffle=True, seed=seed)
    if len(table) <= MAX_CROSS_VALIDATED_ROW_COUNT:
        parts = np.arange(len(table)) % 3
        for part in range(3):
            yield table.filter(parts != part), table.filter(parts == part)
    else:
        row_count = min(len(table) // 2, MAX_REAL_TRAINING_ROW_COUNT)
        yield table.head(row_count), table.slice(row_count, NEW_ROW_COUNT)


def read_claim_counts() -> pl.DataFrame:
    table = read_table(DATA_DIRECTORY / "fremtpl2" / "freMTPL2freq.parquet")
    return table.drop("IDpol").rename({"ClaimNb": TARGET})


def read_fund_claims() -> pl.DataFrame:
    (path,) = (DATA_DIRECTORY / "lgpif").glob("*.csv")
    return read_table(path).drop("Freq", "lny", "yAvg", "PolicyNum").rename({"y": TARGET})


def build_simulated_case(kind: str, row_count: int, **options: Any) -> Case:
    return Case(partial(split_simulated_table, kind, row_count), options)


def build_tabarena_case(name: str) -> Case:
    splits = partial(split_real_table, lambda: read_split(name, PUBLISHED_SPLIT)[0])
    return Case(splits, {"task": "regression"})


CASES = {
    "heteroscedastic_300": build_simulated_case("heteroscedastic", 300),
    "heteroscedastic_2000": build_simulated_case("heteroscedastic", 2000),
    "heteroscedastic_20000": build_simulated_case("heteroscedastic", 20_000),
    "noisy_region": build_simulated_case("noisy region", 1000),
    "low_noise": build_simulated_case("low noise", 600),
    "heavy_tails": build_simulated_case("heavy tails", 2000),
    "lognormal_rmsle": build_simulated_case("lognormal", 2000, metric="rmsle"),
    "weighted": build_simulated_case("weighted", 2000, weight="weight"),
    "time": build_simulated_case("time", 2000, folds=Folds(time="day")),
    "two_targets": build_simulated_case("two targets", 1000, target=[TARGET, "second"]),
    "count": build_simulated_case("count", 2000, exposure="exposure"),
    "amount": build_simulated_case("amount", 3000, exposure="exposure"),
    **{name: build_tabarena_case(name) for name in TABARENA_NAMES},
    "fremtpl2": Case(partial(split_real_table, read_claim_counts), {"exposure": "Exposure"}),
    "lgpif": Case(partial(split_real_table, read_fund_claims), {"task": "amount"}),
}


def measure_case(case: Case, effort: str, seed: int) -> dict[str, float]:
    """Return the nested coverage, the coverage and width on new rows, and the CPU seconds."""
    start_time = time.process_time()
    options = {"target": TARGET, "validation": "random", **case.options}
    nested_coverages = []
    tables = []
    for train, new_rows in case.build_splits(seed):
        stack = recipes.auto(train, effort=effort, interval=LEVEL, **options)
        model = stack.fit(train, seed=seed, jobs=1)
        nested_coverages.append(model.interval_scores["coverage"][0])
        bounds = model.predict(new_rows)
        tables.append(
            new_rows.with_columns(lower=bounds[f"{TARGET}_lower"], upper=bounds[f"{TARGET}_upper"])
        )
    table = pl.concat(tables)
    is_covered = table.select(pl.col(TARGET).is_between("lower", "upper")).to_series().to_numpy()
    width = (table["upper"] - table["lower"]).to_numpy()
    noise = table[NOISE].to_numpy() if NOISE in table.columns else width
    rows_by_noise = np.argsort(noise, kind="stable")
    sixth = len(table) // 6
    return {
        "training rows": len(train),
        "new rows": len(table),
        "nested %": 100 * np.mean(nested_coverages),
        "new %": 100 * is_covered.mean(),
        "noisiest %": 100 * is_covered[rows_by_noise[-sixth:]].mean(),
        "quietest %": 100 * is_covered[rows_by_noise[:sixth]].mean(),
        "width": width.mean(),
        "CPU s": time.process_time() - start_time,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=list(CASES), help="Default: all.")
    parser.add_argument("--effort", default="light")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # some new rows are outside the training range
    for index, name in enumerate(arguments.tables or CASES):
        result = measure_case(CASES[name], arguments.effort, arguments.seed)
        if index == 0:
            print(f"{'table':22}", *(f"{heading:>13}" for heading in result))
        print(f"{name:22}", *(f"{value:13.5g}" for value in result.values()), flush=True)


if __name__ == "__main__":
    main()
