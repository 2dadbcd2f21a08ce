"""Compare the duration of `stacking fit` with its `--time-limit`, on tables of different shapes.

A run passes if it ends within 10% over the limit, and uses 60% of it or fits every member.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import read_scores

MIN_USED_FRACTION = 0.6
MAX_USED_FRACTION = 1.1


@dataclass(frozen=True)
class TableShape:
    """The size of a synthetic table, and the flags that name its outcomes."""

    row_count: int
    column_count: int
    flags: str


SHAPES = {
    "tiny": TableShape(300, 8, "--target flag"),
    "medium": TableShape(20_000, 20, "--target value"),
    "wide": TableShape(2000, 1000, "--target flag"),
    "large": TableShape(500_000, 15, "--target flag"),
    "multiclass": TableShape(10_000, 20, "--target kind"),
    "amount": TableShape(20_000, 12, "--target amount --exposure exposure"),
    "several": TableShape(5000, 15, "--target flag --target flag2 --target flag3"),
    "change": TableShape(10_000, 12, "--target next --current current"),
}


def make_table(row_count: int, column_count: int) -> pl.DataFrame:
    """Return numeric and categorical features, and an outcome of each kind."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, column_count - 2)).round(3)
    region = rng.integers(40, size=row_count)
    signal = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + rng.normal(size=40)[region] / 2
    value = signal + rng.normal(size=row_count)
    exposure = rng.uniform(0.2, 1, row_count).round(2)
    claim_count = rng.poisson(exposure * np.exp(signal / 3 - 1.5))
    current = rng.choice(list("abcd"), row_count)
    return pl.DataFrame(x).with_columns(
        region=pl.Series(np.char.add("r", region.astype(str))),
        current=pl.Series(current),
        flag=(value > 0).astype(int),
        flag2=(value + x[:, 4] > 1).astype(int),
        flag3=(x[:, 5] - value > 1).astype(int),
        value=value.round(3),
        kind=pl.Series(np.array(list("uvwxyz"))[np.digitize(value, [-2, -1, 0, 1, 2])]),
        exposure=exposure,
        amount=(claim_count * rng.gamma(2, 500 * np.exp(x[:, 4] / 3))).round(2),
        next=pl.Series(np.where(value > 1, np.where(x[:, 4] > 0, "a", "b"), current)),
    )


def write_tables(shape: TableShape, directory: Path) -> None:
    """Write train.csv, and a test.csv of half as many rows."""
    flags = shape.flags.split()
    outcomes = ["flag", "flag2", "flag3", "value", "kind", "exposure", "amount", "next"]
    table = make_table(shape.row_count * 3 // 2, shape.column_count)
    table = table.drop(name for name in outcomes if name not in flags)
    table.head(shape.row_count).write_csv(directory / "train.csv")
    table.slice(shape.row_count).write_csv(directory / "test.csv")


def benchmark_limit(name: str, directory: Path, limit_seconds: float, options: list[str]) -> None:
    output_directory = directory / f"run_{limit_seconds:g}"
    command = [sys.executable, "-m", "stacking", "fit", str(directory / "train.csv")]
    command += ["--test", str(directory / "test.csv"), "--out", str(output_directory)]
    command += [*SHAPES[name].flags.split(), "--time-limit", str(limit_seconds), *options]
    start_time = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start_time
    used_fraction = seconds / limit_seconds
    summary = f"{name}, limit {limit_seconds:g} s: {seconds:.1f} s ({used_fraction:.0%})"
    if process.returncode:
        print(f"{summary}, exit status {process.returncode}: {process.stderr.strip()}", flush=True)
        return
    leaderboard = pl.read_csv(output_directory / "leaderboard.csv")
    statuses = Counter(leaderboard.filter(pl.col("member") != "constant")["status"])
    is_exhausted = not (statuses["timed out"] or statuses["not started"])
    is_long_enough = is_exhausted or used_fraction >= MIN_USED_FRACTION
    verdict = "pass" if is_long_enough and used_fraction <= MAX_USED_FRACTION else "FAIL"
    fitted_count = statuses["selected"] + statuses["not selected"]
    scores = read_scores(output_directory)
    print(
        f"{summary}, {verdict}; {fitted_count} of {statuses.total()} members fitted; "
        f"{scores['metric']} {scores['score']:.5g}"
    )
    for note in scores["notes"]:
        if "time limit" in note:
            print(f"    {note}")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as --jobs, are passed to `stacking fit`."
    )
    parser.add_argument("--limits", type=float, nargs="+", default=[15, 60, 300])
    parser.add_argument("--tables", choices=SHAPES, nargs="+", default=list(SHAPES))
    arguments, fit_options = parser.parse_known_args()
    for name in arguments.tables:
        with TemporaryDirectory() as directory:
            write_tables(SHAPES[name], Path(directory))
            for limit_seconds in arguments.limits:
                benchmark_limit(name, Path(directory), limit_seconds, fit_options)


if __name__ == "__main__":
    main()
