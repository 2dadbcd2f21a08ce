"""List the validation scheme that `auto` infers for each shared table, and its CPU time.

With `--scaling`, time it on growing samples of the 678,013 freMTPL2 policies instead.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from unittest.mock import patch

import polars as pl
from timing import DATA_DIRECTORY

from stacking import read_table
from stacking.audit import table_audit
from stacking.recipes import auto

FREMTPL2_PATH = "fremtpl2/freMTPL2freq.parquet"


@dataclass(frozen=True)
class Dataset:
    """`outcomes` is a regular expression that matches the target and any other outcome."""

    train_path: str
    target: str
    outcomes: str = ""
    test_path: str | None = None


DATASETS = [
    Dataset("allstate/train.csv", "G"),
    Dataset("bnp/train.csv", "target", test_path="bnp/test.csv"),
    Dataset("bnp-all-columns/train.csv", "target"),
    Dataset("cracker/Cracker.csv", "choice"),
    Dataset("disaster_tweets/main.parquet", "target"),
    Dataset("frempl/train.csv", "ClaimAmount", "Claim.*", "frempl/test.csv"),
    Dataset(FREMTPL2_PATH, "ClaimNb", "ClaimNb|Exposure"),
    Dataset("lgpif/PropertyFundInsample.csv", "y", "Freq|y|lny|yAvg"),
    Dataset("oulad/main.parquet", "target"),
    Dataset("readability/features.parquet", "target"),
    Dataset("recidivism/recidivism.csv", "Recidivism_Arrest_Year2", "Recidivism_.*"),
    Dataset("retention/train.csv", "cancel", test_path="retention/test.csv"),
    Dataset("yeast/train.csv", "Class1", r"Class\d+", "yeast/test.csv"),
]


def infer_scheme(table: pl.DataFrame, target: str, test: pl.DataFrame | None) -> tuple[str, float]:
    """Return the printed line without its last sentence, and the CPU seconds of the inference."""
    infer = table_audit.infer_validation_scheme
    durations = []

    def infer_and_time(*arguments, **keywords):
        start_time = time.process_time()
        scheme = infer(*arguments, **keywords)
        durations.append(time.process_time() - start_time)
        return scheme

    with patch.object(table_audit, "infer_validation_scheme", infer_and_time):
        notes = auto(table, target, test=test).notes
    note = next(note for note in notes if note.startswith("Validation: "))
    return note.removeprefix("Validation: ").rpartition(". ")[0], durations[0]


def read_tables() -> Iterator[tuple[str, pl.DataFrame, str, pl.DataFrame | None]]:
    """Yield each table's name, training rows, target and test rows."""
    for dataset in DATASETS:
        table = read_table(DATA_DIRECTORY / dataset.train_path)
        table = table.select(pl.exclude(f"^({dataset.outcomes}|{dataset.target})$"), dataset.target)
        test = read_table(DATA_DIRECTORY / dataset.test_path) if dataset.test_path else None
        yield dataset.train_path.partition("/")[0], table, dataset.target, test
    for path in sorted((DATA_DIRECTORY / "tabarena" / "data").iterdir()):
        table = read_table(path)
        is_test = pl.read_parquet(DATA_DIRECTORY / "tabarena" / "splits" / path.name)["r0"] == 0
        yield path.stem, table.filter(~is_test), "target", table.filter(is_test)


def list_schemes() -> None:
    for name, table, target, test in read_tables():
        scheme, seconds = infer_scheme(table, target, None)
        print(f"{name}, {len(table):,} rows, {seconds:.2f} s: {scheme}")
        if test is not None:
            print(f"    with its test rows: {infer_scheme(table, target, test)[0]}")


def measure_scaling() -> None:
    table = read_table(DATA_DIRECTORY / FREMTPL2_PATH)
    for divisor in (16, 4, 1):
        sample = table.sample(len(table) // divisor, seed=0)
        print(f"{len(sample):,} rows: {infer_scheme(sample, 'ClaimNb', None)[1]:.2f} s")


if __name__ == "__main__":
    measure_scaling() if "--scaling" in sys.argv else list_schemes()
