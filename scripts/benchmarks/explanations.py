"""Time `stacking explain` on 1,000 rows of 30 columns, and measure the error of its contributions.

Each case fits a default model on simulated rows. Runs in --directory are reused.
"""

import argparse
from dataclasses import dataclass
from itertools import product
from math import comb
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import time_stacking

from stacking import Model, load
from stacking.stacks.explanation import build_explainer

EXPLAINED_ROW_COUNT = 1000
ERROR_ROW_COUNT = 10
REFERENCE_SAMPLE_COUNT = 600
EXACT_BACKGROUND_ROW_COUNT = 200
MAX_EXACT_COLUMN_COUNT = 6


@dataclass(frozen=True)
class Case:
    task: str
    column_count: int


CASES = {
    "binary": Case("binary", 30),
    "regression": Case("regression", 30),
    "amount": Case("amount", 30),
    "small": Case("binary", 6),
}


def simulate_table(case: Case, row_count: int, seed: int) -> pl.DataFrame:
    """Simulate nonlinear effects and an interaction. The last numeric column is noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, case.column_count - 1))
    levels = rng.integers(5, size=row_count)
    signal = 1.5 * x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.5 * (levels - 2)
    weak_columns = x[:, 4 : case.column_count // 2]
    signal += weak_columns @ np.linspace(0.5, 0.1, weak_columns.shape[1])
    y = signal + 0.7 * rng.logistic(size=row_count)
    if case.task == "binary":
        y = (y > 0).astype(int)
    elif case.task == "amount":
        y = (y > 1) * rng.gamma(3, 300 * np.exp(0.3 * x[:, 1]))
    table = pl.DataFrame(x, [f"x{index}" for index in range(x.shape[1])])
    return table.with_columns(category=np.array(list("abcde"))[levels], y=y)


def compute_exact_shapley_values(model: Model, rows: pl.DataFrame) -> np.ndarray:
    """Enumerate all coalitions with `predict`, against independent columns of the background."""
    assert model.background is not None
    quantiles = model.background.quantiles
    repeat_count = round(EXACT_BACKGROUND_ROW_COUNT / len(quantiles))
    reference = pl.DataFrame(
        pl.concat([column] * repeat_count).shuffle(seed) for seed, column in enumerate(quantiles)
    )
    pairs = rows.join(reference, how="cross", suffix=" reference", maintain_order="left_right")
    values = np.zeros(rows.shape)
    for mask in product([False, True], repeat=rows.width):
        mixed_rows = pairs.select(
            pl.col(name if is_kept else f"{name} reference").alias(name)
            for name, is_kept in zip(rows.columns, mask, strict=True)
        )
        means = model.predict(mixed_rows)["y"].to_numpy().reshape(len(rows), -1).mean(axis=1)
        for index, is_kept in enumerate(mask):
            weight = 1 / (rows.width * comb(rows.width - 1, sum(mask) - is_kept))
            values[:, index] += weight * (means if is_kept else -means)
    return values


def compute_reference_values(model: Model, rows: pl.DataFrame) -> np.ndarray:
    """Return the exact Shapley values of a few columns, or else an estimate from many samples."""
    if rows.width <= MAX_EXACT_COLUMN_COUNT:
        return compute_exact_shapley_values(model, rows)
    assert model.background is not None
    explainer = build_explainer(model, model.background)
    (contributions,) = explainer.compute_contributions(rows, REFERENCE_SAMPLE_COUNT)
    return contributions.values[:, :, 0]


def benchmark_case(name: str, directory: Path, row_count: int, jobs: int) -> None:
    case = CASES[name]
    run_directory = directory / name
    train_path, test_path, output_path = (
        directory / f"{name}_{suffix}.csv" for suffix in ("train", "test", "contributions")
    )
    rows = simulate_table(case, EXPLAINED_ROW_COUNT, seed=1).drop("y")
    rows.write_csv(test_path)
    if not run_directory.exists():
        simulate_table(case, row_count, seed=0).write_csv(train_path)
        time_stacking("fit", train_path, "--target", "y", "--out", run_directory, "--jobs", jobs)
    usage = time_stacking("explain", run_directory, test_path, "--out", output_path, "--jobs", jobs)

    model = load(run_directory)
    assert isinstance(model, Model)
    explained = pl.read_csv(output_path)
    contributions = explained[rows.columns]
    totals = explained["base_value"] + contributions.sum_horizontal()
    sum_error = np.abs(totals.to_numpy() - model.predict(rows)["y"].to_numpy()).max()
    expected = compute_reference_values(model, rows.head(ERROR_ROW_COUNT))
    errors = contributions.head(ERROR_ROW_COUNT).to_numpy() - expected
    magnitudes = np.abs(contributions.to_numpy()).mean(axis=0)
    print(
        f"{name}: {usage.wall_seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU; "
        f"sums differ by {sum_error:.0e}; "
        f"relative error {np.linalg.norm(errors) / np.linalg.norm(expected):.1%}; "
        f"the noise column has {magnitudes[-2] / magnitudes.sum():.1%} of the magnitudes"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), help="The default is all.")
    parser.add_argument("--directory", type=Path)
    parser.add_argument("--rows", type=int, default=2000, help="The number of training rows.")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        directory = arguments.directory or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        for case_name in arguments.cases or CASES:
            benchmark_case(case_name, directory, arguments.rows, arguments.jobs)
