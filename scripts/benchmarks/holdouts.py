"""Score `stacking fit` on four holdouts, against AutoGluon at 300 s and FLAML at our run time.

A peer runs only if its environment's interpreter is given: --autogluon PYTHON, --flaml PYTHON.
"""

import argparse
import json
import timeit
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from timing import DATA_DIRECTORY, read_scores, time_command, time_stacking

from stacking import Model, load, read_table

AUTOGLUON_TIME_LIMIT_SECONDS = 300
PEER_SCRIPT = Path(__file__).with_name("peer.py")


@dataclass(frozen=True, kw_only=True)
class HoldoutCase:
    """A table, and the mask of its rows that are held out."""

    name: str
    target: str
    table: pl.DataFrame
    is_holdout: pl.Series


def read_cases() -> Iterator[HoldoutCase]:
    table = read_table(DATA_DIRECTORY / "retention/train.csv").filter(pl.col("cancel") >= 0)
    yield HoldoutCase(
        name="retention", target="cancel", table=table.drop("id"), is_holdout=table["year"] == 2016
    )

    table = read_table(DATA_DIRECTORY / "recidivism/recidivism.csv")
    target = "Recidivism_Arrest_Year2"
    yield HoldoutCase(
        name="recidivism",
        target=target,
        table=table.select(pl.exclude("ID", "Training_Sample", "^Recidivism_.*$"), target),
        is_holdout=table["Training_Sample"] == 0,
    )

    table = read_table(DATA_DIRECTORY / "readability/features.parquet")
    is_holdout = pl.int_range(len(table), eager=True) % 5 == 0
    yield HoldoutCase(
        name="readability", target="target", table=table.drop("id"), is_holdout=is_holdout
    )

    table = read_table(DATA_DIRECTORY / "bnp/train.csv")
    yield HoldoutCase(
        name="bnp", target="target", table=table.drop("ID"), is_holdout=table["ID"] % 5 == 0
    )


def time_prediction(model: Model, rows: pl.DataFrame) -> float:
    """Return the minimum duration of three predictions, in seconds."""
    return min(timeit.repeat(lambda: model.predict(rows), number=1, repeat=3))


def benchmark_case(
    case: HoldoutCase, directory: Path, peer_interpreters: Mapping[str, str | None]
) -> None:
    train_path = directory / "train.parquet"
    test_path = directory / "test.parquet"
    run_directory = directory / "run"
    test = case.table.filter(case.is_holdout)
    case.table.filter(~case.is_holdout).write_parquet(train_path)
    test.write_parquet(test_path)

    usage = time_stacking(
        "fit", train_path, "--test", test_path, "--target", case.target, "--out", run_directory
    )
    model = load(run_directory)
    scores = read_scores(run_directory)
    print(
        f"{case.name}: holdout {scores['holdout']:.5f} (nested {scores['score']:.5f}) "
        f"in {usage.wall_seconds:.0f} s, predicts in {time_prediction(model, test):.2f} s, "
        f"one row in {1000 * time_prediction(model, test[:1]):.0f} ms"
    )
    time_limits = {"autogluon": AUTOGLUON_TIME_LIMIT_SECONDS, "flaml": usage.wall_seconds}
    for name, interpreter in peer_interpreters.items():
        if interpreter is None:
            continue
        peer_usage = time_command(
            interpreter, PEER_SCRIPT, name, directory, case.target, time_limits[name]
        )
        result = json.loads((directory / f"{name}.json").read_bytes())
        print(
            f"  {name}: {result['loss']:.5f} in {peer_usage.wall_seconds:.0f} s, "
            f"predicts in {result['prediction_seconds']:.2f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--autogluon", metavar="PYTHON")
    parser.add_argument("--flaml", metavar="PYTHON")
    peer_interpreters = vars(parser.parse_args())
    for case in read_cases():
        with TemporaryDirectory() as directory:
            benchmark_case(case, Path(directory), peer_interpreters)


if __name__ == "__main__":
    main()
