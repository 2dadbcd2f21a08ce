"""Time `stacking fit` on freMTPL2 with a monotone constraint on the bonus-malus.

With the effort `quick`, it also runs on ten times as many policies.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import DATA_DIRECTORY, read_scores, time_stacking

from competitions.fremtpl2.policies import read_tables
from stacking import Model, load

FLAGS = "--target ClaimAmount --count ClaimNb --exposure Exposure --id IDpol --rising BonusMalus"


def replicate_policies(policies: pl.DataFrame, replica_count: int) -> pl.DataFrame:
    """Concatenate replicas, each with shifted IDs and densities so that it adds no duplicates."""
    return pl.concat(
        policies.with_columns(pl.col("IDpol") + index * 10**7, pl.col("Density") + index / 10)
        for index in range(replica_count)
    )


def count_monotonicity_violations(model: Model, policies: pl.DataFrame) -> int:
    """Count the premium decreases between consecutive points of a bonus-malus grid."""
    premiums = [
        model.predict(policies.with_columns(BonusMalus=level))["ClaimAmount"]
        for level in range(50, 231, 3)
    ]
    return int((np.diff(premiums, axis=0) < 0).sum())


def benchmark_pricing(table: pl.DataFrame, effort: str, sample: pl.DataFrame) -> None:
    with TemporaryDirectory() as directory:
        train_path = Path(directory, "train.parquet")
        run_directory = Path(directory, "run")
        table.write_parquet(train_path)
        usage = time_stacking(
            "fit", train_path, *FLAGS.split(), "--effort", effort, "--out", run_directory
        )
        scores = read_scores(run_directory)
        model = load(run_directory)
    print(
        f"{len(table):,} policies: {usage.wall_seconds:.0f} s, {usage.peak_gigabytes:.1f} GB; "
        f"tweedie {scores['score']:.5g} against {scores['baseline']:.5g}; "
        f"{count_monotonicity_violations(model, sample)} monotonicity violations"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("effort", nargs="?", default="normal")
    effort = parser.parse_args().effort
    policies = read_tables(DATA_DIRECTORY / "fremtpl2").train
    sample = policies.sample(2000, seed=0)
    benchmark_pricing(policies, effort, sample)
    if effort == "quick":
        benchmark_pricing(replicate_policies(policies, 10), effort, sample)


if __name__ == "__main__":
    main()
