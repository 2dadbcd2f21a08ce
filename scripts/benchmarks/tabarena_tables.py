"""TabArena's tables, splits and published results."""

import runpy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from timing import DATA_DIRECTORY

TABARENA_DIRECTORY = DATA_DIRECTORY / "tabarena"
TARGET = "target"


@dataclass(frozen=True)
class Split:
    """One fold of one repeat. The published results are for repeat 0, fold 0."""

    repeat: int
    fold: int

    def __str__(self) -> str:
        return f"repeat{self.repeat}_fold{self.fold}"


PUBLISHED_SPLIT = Split(0, 0)


def read_tasks() -> dict[str, str]:
    """Return each table's task by its name, from the smallest table to the largest."""
    catalog = pl.read_csv(TABARENA_DIRECTORY / "catalog.csv").sort("rows")
    return dict(catalog.select("name", "task").iter_rows())


def read_split(name: str, split: Split) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the training rows and the test rows of the table `name`."""
    table = pl.read_parquet(TABARENA_DIRECTORY / "data" / f"{name}.parquet")
    folds = pl.read_parquet(TABARENA_DIRECTORY / "splits" / f"{name}.parquet")
    is_test = folds[f"r{split.repeat}"] == split.fold
    return table.filter(~is_test), table.filter(is_test)


def compute_error(task: str, y_true: np.ndarray, prediction: np.ndarray) -> float:
    """Return 1 − AUC, log loss or RMSE. Class labels are codes from 0."""
    if task == "binary":
        return 1 - roc_auc_score(y_true, prediction)
    if task == "multiclass":
        return log_loss(y_true, prediction, labels=range(prediction.shape[1]))
    return root_mean_squared_error(y_true, prediction)


def read_published_errors() -> pd.DataFrame:
    """Return the published errors, with a row per table that is here and a column per method."""
    return _load_elo_module()["load_published_errors"]().loc[list(read_tasks())]


def compute_elo(errors: pd.DataFrame) -> pd.Series:
    """Return the rating of each column of `errors`."""
    return _load_elo_module()["compute_elo"](errors)


def _load_elo_module() -> dict:
    return runpy.run_path(str(DATA_DIRECTORY.parent / "tabarena_elo.py"))
