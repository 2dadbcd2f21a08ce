"""Run `stacking fit` on the TabArena tables, and rate it against the published results.

Each table's result is stored in --results, so an interrupted benchmark resumes. Errors can be
compared with the peers' only on the default split, on which no setting may be chosen.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from tabarena_tables import (
    PUBLISHED_SPLIT,
    TARGET,
    Split,
    compute_elo,
    compute_error,
    read_published_errors,
    read_split,
    read_tasks,
)
from timing import read_scores, time_stacking

from stacking import Model, load

METRICS = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}
PEERS = {
    "AutoGluon": "AutoGluon 1.4 (best, 4h)",
    "CatBoost": "CatBoost (tuned + ensemble)",
    "GPU AutoGluon": "AutoGluon 1.5 (extreme, 4h)",
}


@dataclass(frozen=True, kw_only=True)
class TableResult:
    """The errors on the test rows, the error that the run printed, and the cost of the fit."""

    error: float
    compact_error: float
    printed_error: float
    cpu_seconds: float
    wall_seconds: float


def benchmark_table(name: str, task: str, split: Split, options: list[str]) -> TableResult:
    train, test = read_split(name, split)
    with TemporaryDirectory() as directory:
        train_path = Path(directory, "train.parquet")
        run_directory = Path(directory, "run")
        train.write_parquet(train_path)
        arguments = ["--target", TARGET, "--task", task, "--metric", METRICS[task], *options]
        usage = time_stacking(
            "fit", train_path, *arguments, "--validation", "random", "--out", run_directory
        )
        printed_score = read_scores(run_directory)["score"]
        model = load(run_directory)
    return TableResult(
        error=compute_test_error(model, task, test),
        compact_error=compute_test_error(model.compact(), task, test),
        printed_error=1 - printed_score if task == "binary" else printed_score,
        cpu_seconds=usage.cpu_seconds,
        wall_seconds=usage.wall_seconds,
    )


def compute_test_error(model: Model, task: str, test: pl.DataFrame) -> float:
    predictions = model.predict(test.drop(TARGET))
    (target,) = model.targets
    if task == "multiclass":
        prediction = predictions.select(target.class_columns).to_numpy()
    else:
        prediction = predictions[TARGET].to_numpy()
    return compute_error(task, target.encode_labels(test), prediction)


def print_summary(results: dict[str, TableResult], split: Split) -> None:
    table = pl.DataFrame([{"table": name, **asdict(result)} for name, result in results.items()])
    published = read_published_errors().loc[list(results)]
    if split == PUBLISHED_SPLIT:
        table = table.with_columns(
            (pl.col("error") / published[method].to_numpy()).alias(f"/ {label}")
            for label, method in PEERS.items()
        )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=4):
        print(table)
    log_ratios = np.log(table["error"] / table["printed_error"]).to_numpy()
    print(
        f"{table['cpu_seconds'].sum():.0f} CPU s, {table['wall_seconds'].sum():.0f} s. The test "
        f"error is {np.exp(log_ratios.mean()):.3f} times the printed one on geometric average, "
        f"and {np.exp(np.median(log_ratios)):.3f} times in the median."
    )
    if split == PUBLISHED_SPLIT:
        ratings = compute_elo(published.assign(stacking=table["error"].to_numpy()))
        print(ratings[["stacking", *PEERS.values()]].round().to_string())
        ratings = compute_elo(published.assign(compact=table["compact_error"].to_numpy()))
        print(f"The compact models have {ratings['compact']:.0f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--repeat", type=int, default=PUBLISHED_SPLIT.repeat)
    parser.add_argument("--fold", type=int, default=PUBLISHED_SPLIT.fold)
    parser.add_argument("--jobs", default="-1")
    parser.add_argument("--tables", nargs="+", choices=list(read_tasks()), metavar="NAME")
    arguments = parser.parse_args()
    split = Split(arguments.repeat, arguments.fold)
    options = ["--effort", arguments.effort, "--jobs", arguments.jobs]
    results = {}
    for name, task in read_tasks().items():
        if arguments.tables and name not in arguments.tables:
            continue
        path = arguments.results / f"{arguments.effort}_{split}" / f"{name}.json"
        if not path.exists():
            result = benchmark_table(name, task, split, options)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(result)))
            print(f"{name}: {result.cpu_seconds:.0f} CPU s", flush=True)
        results[name] = TableResult(**json.loads(path.read_bytes()))
    print_summary(results, split)


if __name__ == "__main__":
    main()
