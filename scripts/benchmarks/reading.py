"""Time `read_table` on a generated CSV file, in this checkout and in a reference checkout.

Usage: python scripts/benchmarks/reading.py REFERENCE_CHECKOUT [--megabytes 100] [--repeats 3]
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

CHECKOUT = Path(__file__).resolve().parents[2]
ROWS_PER_CHUNK = 50_000
MEASUREMENT_PROGRAM = """
import json, resource, sys, time
from stacking import read_table

wall_start = time.perf_counter()
cpu_start = time.process_time()
table = read_table(sys.argv[1])
print(json.dumps({
    "wall_seconds": time.perf_counter() - wall_start,
    "cpu_seconds": time.process_time() - cpu_start,
    "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    "layout": f"{table.shape} {table.schema}",
}))
"""


@dataclass(frozen=True)
class Measurement:
    """The cost of one `read_table` call, and the shape and data types of its result."""

    wall_seconds: float
    cpu_seconds: float
    peak_gigabytes: float
    layout: str


def generate_chunk(rng: np.random.Generator, first_id: int) -> pl.DataFrame:
    """Generate rows of integers, floats, missing values, categories, dates and quoted text."""
    size = ROWS_PER_CHUNK
    seconds = rng.integers(1_500_000_000, 1_700_000_000, size)
    timestamps = pl.from_epoch(pl.Series(seconds), time_unit="s")
    incomes = rng.lognormal(10, 1, size).round(2)
    return pl.DataFrame(
        {
            "id": np.arange(first_id, first_id + size),
            **{f"count_{index}": rng.poisson(10**index, size) for index in range(4)},
            **{f"measure_{index}": rng.normal(size=size).round(6) for index in range(8)},
            "income": pl.Series(np.where(rng.random(size) < 0.1, np.nan, incomes)).fill_nan(None),
            "region": rng.choice(["north", "south", "Zürich", "São Paulo"], size),
            "product": "P" + pl.Series(rng.integers(5000, size=size)).cast(pl.String),
            "active": rng.random(size) < 0.5,
            "day": timestamps.dt.date(),
            "timestamp": timestamps.dt.to_string("%Y-%m-%d %H:%M:%S"),
            "note": rng.choice(["paid late, twice", 'said "no"', "no remarks"], size),
        }
    )


def write_csv_file(path: Path, megabytes: float) -> None:
    """Write chunks of rows to `path` until it holds at least `megabytes`."""
    rng = np.random.default_rng(0)
    row_count = 0
    with path.open("wb", buffering=0) as file:
        while file.tell() < megabytes * 1e6:
            generate_chunk(rng, row_count).write_csv(file, include_header=row_count == 0)
            row_count += ROWS_PER_CHUNK


def measure_reading(checkout: Path, path: Path) -> Measurement:
    """Read `path` in a subprocess that imports `stacking` from `checkout`."""
    output = subprocess.check_output(
        [sys.executable, "-c", MEASUREMENT_PROGRAM, str(path)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
    )
    return Measurement(**json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the root of the checkout to compare with")
    parser.add_argument("--megabytes", type=float, default=100, help="the size of the CSV file")
    parser.add_argument("--repeats", type=int, default=3, help="the reads per checkout")
    arguments = parser.parse_args()
    if not (arguments.reference / "stacking").is_dir():
        parser.error(f"{arguments.reference} has no `stacking` package. Pass a checkout's root.")

    checkouts = {"reference": arguments.reference.resolve(), "current": CHECKOUT}
    measurements: dict[str, list[Measurement]] = {name: [] for name in checkouts}
    with TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        write_csv_file(path, arguments.megabytes)
        print(f"{path.stat().st_size / 1e6:,.0f} MB, median of {arguments.repeats} reads")
        # Alternating the checkouts spreads any background load over both.
        for _ in range(arguments.repeats):
            for name, checkout in checkouts.items():
                measurements[name].append(measure_reading(checkout, path))

    for name, runs in measurements.items():
        print(
            f"{name:<10} {median(run.wall_seconds for run in runs):6.2f} s wall "
            f"{median(run.cpu_seconds for run in runs):6.2f} s CPU "
            f"{median(run.peak_gigabytes for run in runs):6.2f} GB peak"
        )
    layouts = {run.layout for runs in measurements.values() for run in runs}
    if len(layouts) > 1:
        raise SystemExit("The checkouts read different tables:\n" + "\n".join(layouts))


if __name__ == "__main__":
    main()
