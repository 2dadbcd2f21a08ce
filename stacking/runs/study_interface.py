"""The exported functions with which a study reads its files and scores further stacks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from stacking.runs.inputs import InputFiles
from stacking.runs.study import InputTables
from stacking.scoring.results import Score
from stacking.stacks.stack import Stack, fit_dataset
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.reading import read_cells
from stacking.tables.schema import ColumnType, Schema
from stacking.training.executor import TaskExecutor


def read_input_tables(
    train: str | Path,
    test: str | Path | None = None,
    sample: str | Path | None = None,
    *,
    text: Sequence[str] = (),
) -> InputTables:
    """Read a study's files as `stacking fit` does, for the `read` function of a `Study`.

    Parameters
    ----------
    train
        The training file. Its column types and formats are inferred.
    test
        The file of rows to predict, which the model parses with the training file's formats.
    sample
        The sample submission.
    text
        The names of columns that are not parsed, such as IDs with leading zeros.
    """
    files = InputFiles(
        train=Path(train),
        test=Path(test) if test else None,
        sample=Path(sample) if sample else None,
    )
    tables = files.read_tables(text)
    return replace(tables, train=tables.train.drop(LINE_COLUMN, strict=False))


def read_raw_table(path: str | Path) -> pl.DataFrame:
    """Read a file without parsing its text, as a stack's `reshape` receives it.

    A table from CSV or Excel has an additional column of line numbers, for error messages.

    Parameters
    ----------
    path
        A file in any format that `read_table` accepts.
    """
    return read_cells(Path(path))


def parse_columns(
    table: pl.DataFrame,
    *,
    numbers: Sequence[str] = (),
    text: Sequence[str] = (),
    source_name: str = "The table",
) -> pl.DataFrame:
    """Give the named columns their types, and leave the others unchanged.

    Names are matched case-insensitively. A missing column or an invalid number is an error.

    Parameters
    ----------
    table
        A table from `read_raw_table`, or one whose columns already have types.
    numbers
        The columns that are parsed as numbers.
    text
        The columns that are converted to text.
    source_name
        The name of `table` in error messages.
    """
    column_types: dict[str, ColumnType] = dict.fromkeys(text, "text")
    column_types.update(dict.fromkeys(numbers, "number"))
    return Schema(column_types).apply(table, source_name)


def score_stack(stack: Stack, table: pl.DataFrame, *, seed: int, workers: TaskExecutor) -> Score:
    """Return a stack's nested score like `evaluate`, with the cache and the workers of a run.

    Parameters
    ----------
    stack
        The stack to fit.
    table
        The training rows.
    seed
        The seed of the folds and the learners.
    workers
        The executor that a function in the `tables` of a `Study` receives.
    """
    return fit_dataset(stack, stack.prepare_dataset(table, seed=seed), workers).score
