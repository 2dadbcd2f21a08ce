"""CommonLit: how easy is a text to read, given its embedding?"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from competitions.lecture import TUNING_NOTE, build_lecture_tables
from stacking import (
    Folds,
    Forest,
    InputTables,
    Model,
    NearZeroVariance,
    Stack,
    Stage,
    Study,
    TaskExecutor,
    read_table,
)
from stacking.recipes import auto


def read_tables(data_directory: Path) -> InputTables:
    """Read the embeddings, and hold out every fifth row, starting with the first."""
    table = read_table(data_directory / "features.parquet")
    is_holdout = pl.int_range(pl.len()) % 5 == 0
    return InputTables(train=table.filter(~is_holdout), test=table.filter(is_holdout))


def build_best_stack(table: pl.DataFrame, effort: str = "normal") -> Stack:
    """Build the automatic stack."""
    return auto(table, "target", id="id", effort=effort)


def build_reference_stack() -> Stack:
    """Build the lecture's forest, with 300 candidate columns per split."""
    forest = Forest(trees=180, columns=300, leaf=2, bins=15)
    return Stack(
        [Stage("forest", "target", [forest], prepare=[NearZeroVariance(), StandardScaler()])],
        outcomes=["target"],
        folds=Folds(10),
        id="id",
        notes=[TUNING_NOTE],
    )


def build_comparison_tables(
    table: pl.DataFrame, test: pl.DataFrame, model: Model, seed: int, workers: TaskExecutor
) -> dict[str, pl.DataFrame]:
    """Compare the forest with the lecture's other regressors."""
    return build_lecture_tables(
        table,
        test,
        model,
        extra_learners={
            "nearest neighbours": KNeighborsRegressor(10),
            "tree": DecisionTreeRegressor(max_depth=5, min_samples_leaf=20),
        },
        metrics=["rmse", "mae", "squared_correlation"],
        seed=seed,
        workers=workers,
    )


def write_simulated_files(
    data_directory: Path, row_count: int = 400, column_count: int = 24
) -> None:
    """Write synthetic embeddings of four latent factors, two of which determine the target."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(row_count, 4))
    loadings = rng.normal(size=(4, column_count))
    embeddings = factors @ loadings + rng.normal(size=(row_count, column_count))
    table = pl.DataFrame(
        {
            "id": [f"t{index:08x}" for index in range(row_count)],
            **{f"V{index + 1}": column for index, column in enumerate(embeddings.T)},
            "target": factors[:, 0] - 0.4 * np.abs(factors[:, 1]) + rng.normal(0, 0.4, row_count),
        }
    )
    table.write_parquet(data_directory / "features.parquet")


study = Study(
    "readability",
    best=build_best_stack,
    reference=build_reference_stack,
    about="How easy is a text to read?",
    read=read_tables,
    simulate=write_simulated_files,
    tables={"reference": build_comparison_tables},
)
