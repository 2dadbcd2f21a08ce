"""Time `stacking fit` on a synthetic table, and with ten times its rows, columns or categories."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import time_stacking


def generate_table(row_count: int, column_count: int, category_count: int) -> pl.DataFrame:
    """Generate numeric columns, one categorical column and a binary target `y`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, column_count)).astype(np.float32)
    category_codes = rng.integers(category_count, size=row_count)
    category_effects = rng.normal(size=category_count)
    log_odds = x[:, 0] + np.sin(2 * x[:, 1]) * x[:, 2] + category_effects[category_codes]
    return pl.DataFrame(x, orient="row").with_columns(
        level="L" + pl.Series(category_codes).cast(pl.String),
        y=(rng.logistic(size=row_count) < log_odds).astype(int),
    )


def benchmark_scaling(base_row_count: int, effort: str) -> None:
    shapes = {
        "base": (base_row_count, 10, 100),
        "rows": (10 * base_row_count, 10, 100),
        "columns": (base_row_count, 100, 100),
        "categories": (base_row_count, 10, 1000),
    }
    for name, (row_count, column_count, category_count) in shapes.items():
        with TemporaryDirectory() as directory:
            train_path = Path(directory, "train.parquet")
            run_directory = Path(directory, "run")
            generate_table(row_count, column_count, category_count).write_parquet(train_path)
            usage = time_stacking(
                "fit", train_path, "--target", "y", "--effort", effort, "--out", run_directory
            )
        print(
            f"{name} {shapes[name]}: {usage.wall_seconds:.0f} s, {usage.cpu_seconds:.0f} CPU s, "
            f"{usage.peak_gigabytes:.2f} GB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_row_count", nargs="?", type=int, default=20_000)
    parser.add_argument("effort", nargs="?", default="normal")
    benchmark_scaling(**vars(parser.parse_args()))
