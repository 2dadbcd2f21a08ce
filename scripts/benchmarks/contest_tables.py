"""Score `stacking fit` on free text and on a related table, with every fourth row held out.

The baseline of `tfidf` and `embeddings` is a logistic regression on word and character TF-IDF. The
run with embeddings needs the extra `embeddings`, and downloads its model. The baseline of `oulad`
is a bagged LightGBM on seven aggregates per column. `related-scale` runs only if it is named, and
measures 1 and 10 million synthetic related rows. Other arguments are passed to `stacking fit`.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import DATA_DIRECTORY, ResourceUsage, read_scores, time_stacking

SCALE_VARIANT = "related-scale"
MAIN_ROW_COUNT = 20_000
RELATED_ROW_COUNTS = (1_000_000, 10_000_000)


@dataclass(frozen=True)
class Variant:
    """A data set, its baseline's holdout log loss, and additional arguments of `stacking fit`."""

    data_name: str
    baseline_log_loss: float
    arguments: Sequence[object] = ()


VARIANTS = {
    "tfidf": Variant("disaster_tweets", 0.444),
    "embeddings": Variant("disaster_tweets", 0.444, ["--embeddings", "Xenova/all-MiniLM-L6-v2"]),
    "oulad": Variant("oulad", 0.425, ["--related", DATA_DIRECTORY / "oulad/assessments.parquet"]),
}


def format_usage(usage: ResourceUsage) -> str:
    return (
        f"{usage.wall_seconds:.0f} s ({usage.cpu_seconds:.0f} s of CPU), "
        f"{usage.peak_gigabytes:.1f} GB"
    )


def benchmark_holdout(name: str, fit_arguments: Sequence[str], directory: Path) -> None:
    variant = VARIANTS[name]
    table = pl.read_parquet(DATA_DIRECTORY / variant.data_name / "main.parquet")
    is_holdout = pl.int_range(pl.len()) % 4 == 0
    train_path = directory / "train.parquet"
    test_path = directory / "test.parquet"
    run_directory = directory / "run"
    table.filter(~is_holdout).write_parquet(train_path)
    table.filter(is_holdout).write_parquet(test_path)

    arguments = ["--test", test_path, "--target", "target", "--out", run_directory]
    usage = time_stacking("fit", train_path, *arguments, *variant.arguments, *fit_arguments)
    scores = read_scores(run_directory)
    print(
        f"{variant.data_name}, {name}: holdout {scores['holdout']:.4f} "
        f"({scores['holdout'] / variant.baseline_log_loss - 1:+.1%} against the baseline), "
        f"nested {scores['score']:.4f}, {format_usage(usage)}"
    )


def write_orders(directory: Path, order_count: int) -> None:
    """Write customers.parquet, and orders.parquet with `order_count` rows in random order."""
    rng = np.random.default_rng(0)
    spending = rng.normal(size=MAIN_ROW_COUNT)
    customers = {
        "customer_id": np.arange(MAIN_ROW_COUNT),
        "age": rng.integers(18, 80, MAIN_ROW_COUNT),
        "day": rng.integers(300, 400, MAIN_ROW_COUNT),
        "target": spending > rng.logistic(size=MAIN_ROW_COUNT),
    }
    pl.DataFrame(customers).write_parquet(directory / "customers.parquet")
    customer_ids = rng.integers(MAIN_ROW_COUNT, size=order_count)
    products = pl.Series([f"product {number}" for number in range(12)])
    orders = {
        "customer_id": customer_ids,
        "day": rng.integers(365, size=order_count),
        "amount": spending[customer_ids] + rng.normal(size=order_count),
        "discount": rng.random(order_count),
        "product": products.gather(rng.integers(len(products), size=order_count)),
    }
    pl.DataFrame(orders).write_parquet(directory / "orders.parquet")


def benchmark_related_scale(fit_arguments: Sequence[str], directory: Path) -> None:
    usages = []
    for order_count in RELATED_ROW_COUNTS:
        write_orders(directory, order_count)
        arguments = ["--target", "target", "--out", directory / str(order_count)]
        arguments += ["--related", directory / "orders.parquet", "--related-time", "day"]
        usage = time_stacking("fit", directory / "customers.parquet", *arguments, *fit_arguments)
        print(f"{order_count:,} related rows: {format_usage(usage)}", flush=True)
        usages.append(usage)
    small, large = usages
    print(
        f"Ten times the rows take {large.cpu_seconds / small.cpu_seconds:.1f} times the CPU time "
        f"and {large.peak_gigabytes / small.peak_gigabytes:.1f} times the memory."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--variant", choices=[*VARIANTS, SCALE_VARIANT], help="The default is all holdouts."
    )
    options, fit_arguments = parser.parse_known_args()
    for name in [options.variant] if options.variant else VARIANTS:
        with TemporaryDirectory() as directory:
            if name == SCALE_VARIANT:
                benchmark_related_scale(fit_arguments, Path(directory))
            else:
                benchmark_holdout(name, fit_arguments, Path(directory))


if __name__ == "__main__":
    main()
