"""Time the prediction of one row, of 1,000 rows, and of a whole `stacking predict` process.

Each table gets a default fit, whose full and compact models are timed beside a default LightGBM.
"""

import argparse
import logging
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl
from lightgbm import LGBMRegressor
from tabarena_tables import PUBLISHED_SPLIT, TARGET, read_split
from timing import time_stacking

import stacking

DEFAULT_TABLES = ("credit-g", "credit_card_clients_default")
BATCH_ROW_COUNT = 1000
SMALL_FILE_ROW_COUNT = 100
ROW_REPEAT_COUNT = 51
BATCH_REPEAT_COUNT = 3
PROCESS_REPEAT_COUNT = 3


def time_interleaved(
    functions: Mapping[str, Callable[[], object]], repeat_count: int, clock: Callable[[], float]
) -> dict[str, float]:
    """Return each function's median seconds. They take turns, so they share any other load."""
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(repeat_count + 1):
        for name, function in functions.items():
            start_time = clock()
            function()
            seconds[name].append(clock() - start_time)
    # The first call parses the boosters.
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}


def to_feature_frame(table: pl.DataFrame) -> pd.DataFrame:
    """Return the features with text as categories, which LightGBM requires."""
    return table.drop(TARGET).with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()


def benchmark_table(name: str, run_directory: Path, scratch: Path, uses_cpu_time: bool) -> None:
    train, _ = read_split(name, PUBLISHED_SPLIT)
    if not run_directory.exists():
        train.write_parquet(scratch / "train.parquet")
        time_stacking("fit", scratch / "train.parquet", "--target", TARGET, "--out", run_directory)
    directories = {"default": run_directory, "compact": scratch / "compact"}
    stacking.load(run_directory).compact().save(directories["compact"])
    models = {kind: stacking.load(directory) for kind, directory in directories.items()}
    features = to_feature_frame(train)
    baseline = LGBMRegressor(verbose=-1).fit(features, train[TARGET].rank("dense").to_numpy())
    batch = features.sample(BATCH_ROW_COUNT, replace=True, random_state=0)
    batch.head(SMALL_FILE_ROW_COUNT).to_csv(scratch / "new.csv", index=False)

    row = batch.head(1)
    row_functions = {"baseline": partial(baseline.predict, row)}
    for kind, model in models.items():
        row_functions[kind] = partial(model.predict, row)
        row_functions[f"{kind} dict"] = partial(model.predict, row.to_dict("records")[0])
    # The CPU time of the process would include LightGBM's idle threads, which spin.
    row_clock = time.thread_time if uses_cpu_time else time.perf_counter
    row_seconds = time_interleaved(row_functions, ROW_REPEAT_COUNT, row_clock)
    batch_seconds = time_interleaved(
        {kind: partial(model.predict, batch) for kind, model in models.items()},
        BATCH_REPEAT_COUNT,
        time.process_time if uses_cpu_time else time.perf_counter,
    )
    print(f"{name}, {len(train):,} rows. LightGBM: one row {1000 * row_seconds['baseline']:.1f} ms")
    for kind, directory in directories.items():
        command = ("predict", directory, scratch / "new.csv", "--out", scratch / f"{kind}.csv")
        usages = [time_stacking(*command) for _ in range(PROCESS_REPEAT_COUNT)]
        process_seconds = statistics.median(
            usage.cpu_seconds if uses_cpu_time else usage.wall_seconds for usage in usages
        )
        score = models[kind].score
        print(
            f"  {kind}: one row {1000 * row_seconds[kind]:.1f} ms "
            f"({row_seconds[kind] / row_seconds['baseline']:.1f}× LightGBM), "
            f"a dict {1000 * row_seconds[f'{kind} dict']:.1f} ms, "
            f"{BATCH_ROW_COUNT:,} rows {batch_seconds[kind]:.3f} s, "
            f"process {process_seconds:.2f} s, nested {score.metric} {score.score:.5g}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=DEFAULT_TABLES, help="TabArena's names.")
    parser.add_argument("--runs", type=Path, help="Keeps each run as RUNS/TABLE, and reuses it.")
    parser.add_argument("--cpu-time", action="store_true", help="For a machine with other load.")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print("Targets: one row at most 6× LightGBM, 1,000 rows 0.1 s, process 1 s.")
    for name in arguments.tables:
        with TemporaryDirectory() as directory:
            run_directory = (arguments.runs or Path(directory)) / name
            benchmark_table(name, run_directory, Path(directory), arguments.cpu_time)


if __name__ == "__main__":
    main()
