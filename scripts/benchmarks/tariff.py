"""Check tariff.csv against `predict` on real policies, and the banded GLM against the textbook GLM.

The prices are computed with pandas alone, on unseen policies with missing values and new levels.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from timing import DATA_DIRECTORY, time_stacking

from competitions.fremtpl2.policies import COUNT, RATING_FACTORS, read_tables
from competitions.fremtpl2.recipes import build_reference_stack
from stacking import GLM, Stack

FLAGS = {
    "frempl": "--target ClaimAmount --exposure Exposure --drop ClaimInd",
    "fremtpl2": "--target ClaimAmount --exposure Exposure --count ClaimNb --cap 50000 --id IDpol "
    "--rising BonusMalus",
}
CORRUPTED_FRACTION = 0.02


def compute_prices(tariff_path: Path, policy_path: Path) -> pd.Series:
    """Price the policies in a CSV file from a tariff.csv, without this package."""
    tariff = pd.read_csv(tariff_path, dtype={"level": str}, keep_default_na=False, na_values=[""])
    tariff = tariff.replace(r"^'(?='*\s*[=+\-@])", "", regex=True)
    policies = pd.read_csv(policy_path, dtype=str, keep_default_na=False, na_values=[""])
    prices = tariff["relativity"][0] * policies["Exposure"].astype(float)
    for factor, rows in tariff[1:].groupby("factor"):
        values = policies[factor].str.strip()
        levels = rows.dropna(subset="level").set_index("level")["relativity"]
        relativity = values.map(levels)
        relativity = relativity.fillna(
            values.str.lower().map(dict(levels.rename(str.lower).items()))
        )
        for band in rows[rows["level"].isna()].itertuples():
            numbers = values.astype(float)
            is_outside = numbers.isna() | (numbers < band.lower) | (numbers >= band.upper)
            relativity[~is_outside] = band.relativity
        prices *= relativity.fillna(levels["(missing)"])
    return prices


def corrupt_policies(policies: pl.DataFrame) -> pl.DataFrame:
    """Give each factor some missing values, and each category some new and upper-case levels."""
    rng = np.random.default_rng(0)

    def select_rows() -> pl.Series:
        return pl.Series(rng.random(len(policies)) < CORRUPTED_FRACTION)

    for column in policies.drop("IDpol", "Exposure", "ClaimAmount", COUNT, strict=False):
        values = pl.when(~select_rows()).then(column)
        if column.dtype == pl.String:
            values = pl.when(select_rows()).then(values.str.to_uppercase()).otherwise(values)
            values = pl.when(select_rows()).then(pl.lit("a new level")).otherwise(values)
        policies = policies.with_columns(values.alias(column.name))
    return policies


def read_split(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the training rows and the unseen rows of a data set."""
    directory = DATA_DIRECTORY / name
    if name == "frempl":
        options = {"try_parse_dates": True, "infer_schema_length": None}
        return pl.read_csv(directory / "train.csv", **options), pl.read_csv(
            directory / "test.csv", **options
        )
    policies = read_tables(directory).train
    is_unseen = pl.col("IDpol") % 10 == 0
    return policies.filter(~is_unseen), policies.filter(is_unseen)


def benchmark_prices(name: str, directory: Path, jobs: int) -> None:
    train, test = read_split(name)
    train_path = directory / "train.parquet"
    test_path = directory / "test.csv"
    run_directory = directory / name
    prediction_path = directory / f"{name}.csv"
    train.write_parquet(train_path)
    corrupt_policies(test).write_csv(test_path)
    flags = [*FLAGS[name].split(), "--learner", "glm", "--jobs", jobs, "--out", run_directory]
    usage = time_stacking("fit", train_path, *flags)
    time_stacking("predict", run_directory, test_path, "--out", prediction_path)
    prices = compute_prices(run_directory / "tariff.csv", test_path)
    errors = (prices / pd.read_csv(prediction_path)["ClaimAmount"] - 1).abs()
    print(
        f"{name}: fitted {len(train):,} policies in {usage.wall_seconds:.0f} s "
        f"({usage.cpu_seconds:.0f} CPU s, {usage.peak_gigabytes:.1f} GB); largest relative price "
        f"error on {len(test):,} unseen policies: {errors.max(skipna=False):.1e}"
    )


def benchmark_deviance(jobs: int) -> None:
    """Fit both frequency GLMs on the study's folds, with the literature's deviance."""
    policies = read_tables(DATA_DIRECTORY / "fremtpl2").train
    reference = build_reference_stack()
    textbook_stage = reference.stages[0]
    banded_stage = replace(textbook_stage, learners=[GLM()], features=RATING_FACTORS)
    stacks: dict[str, Stack] = {
        "textbook": replace(reference, steps=[textbook_stage], submit=()),
        "banded": replace(reference, steps=[banded_stage], features=(), submit=()),
    }
    for name, stack in stacks.items():
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        score = stack.fit(policies, jobs=jobs).score
        print(
            f"{name} GLM: 100 × mean Poisson deviance {100 * score.score:.3f}, in "
            f"{time.perf_counter() - start_time:.0f} s "
            f"({time.process_time() - start_cpu_time:.0f} CPU s)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", choices=["deviance", *FLAGS], help="Default: all.")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        for name in arguments.checks or ["deviance", *FLAGS]:
            if name == "deviance":
                benchmark_deviance(arguments.jobs)
            else:
                benchmark_prices(name, Path(directory), arguments.jobs)


if __name__ == "__main__":
    main()
