"""BNP Paribas Cardif: can a claim be fast-tracked?"""

from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from competitions.sampling import RandomSampler
from stacking import (
    Folds,
    InputTables,
    Linear,
    Model,
    NearZeroVariance,
    Penalised,
    Stack,
    Stage,
    Study,
    TaskExecutor,
    Transformer,
    penalty_path,
    read_input_tables,
    three_way,
)
from stacking.features.columns import characters, missing_count
from stacking.recipes import auto

SCAD = Penalised(scad=True, choose="aic", tolerance=1e-3)


def read_tables(data_directory: Path) -> InputTables:
    """Read Kaggle's files, with any subset of the 131 features. Only train.csv is required."""
    test_path = data_directory / "test.csv"
    sample_path = data_directory / "sample_submission.csv"
    return read_input_tables(
        train=data_directory / "train.csv",
        test=test_path if test_path.exists() else None,
        sample=sample_path if sample_path.exists() else None,
        text=["ID"],
    )


def build_best_stack(table: pl.DataFrame, effort: str = "normal") -> Stack:
    """Build the automatic stack, whose feature search finds interactions of the categories."""
    # Rows with equal features are distinct claims, and are as frequent in the test file.
    return auto(table, "target", id="ID", folds=Folds(copies=False), effort=effort)


def build_reference_stack(table: pl.DataFrame) -> Stack:
    """Build the best published model: logistic regression with a SCAD penalty, selected by AIC."""
    return _build_published_stack(table, {"scad": SCAD})


def _build_published_stack(
    table: pl.DataFrame, learners: Mapping[str, Linear | Penalised]
) -> Stack:
    """Build one stage per learner, on the numeric columns and the categories' one-hot letters."""
    inputs = table.select(pl.exclude("ID", "target", "v22"))
    letters = []
    for name in inputs.select(pl.col(pl.String)).columns:
        max_length = inputs.select(pl.col(name).str.len_chars().max()).item()
        letters += characters(name, max_length or 1)
    missing_indicators = [
        (pl.col("missing_count") > 0).alias("any_missing"),
        (pl.col("missing_count") >= 100).alias("mostly_missing"),
    ]
    feature_names = [
        *inputs.select(pl.exclude(pl.String)).columns,
        "missing_count",
        *(feature.meta.output_name() for feature in (*letters, *missing_indicators)),
    ]

    # The categories are declared, because the training rows of most fits lack some rare letter.
    categories = [
        [*column.drop_nulls().unique().sort(), np.nan] for column in inputs.select(letters)
    ]
    one_hot_encoder = OneHotEncoder(categories=categories, drop="first")
    column_transformer = make_column_transformer(
        (one_hot_encoder, make_column_selector(dtype_include="category")),
        remainder=SimpleImputer(keep_empty_features=True),
        verbose_feature_names_out=False,
    )
    encoders = [Transformer(column_transformer, feature_names), NearZeroVariance()]
    return Stack(
        [
            Stage(name, "target", [learner], features=feature_names, prepare=encoders)
            for name, learner in learners.items()
        ],
        outcomes=["target"],
        folds=Folds(3),
        features=[missing_count(inputs.columns), *missing_indicators, *letters],
        id="ID",
        notes=["comparison.csv follows the published three-way split once, and is not nested."],
    )


def build_comparison_tables(
    table: pl.DataFrame, model: Model, seed: int, workers: TaskExecutor
) -> dict[str, pl.DataFrame]:
    """Compare the published penalties on one training, validation and test split."""
    l1_ratios = {"lasso": 1.0, "ridge": 0.0}
    l1_ratios |= {f"elastic net {tenths / 10}": tenths / 10 for tenths in range(1, 10)}
    learners: dict[str, Linear | Penalised] = {"plain": Linear(penalty=0)}
    for name, l1_ratio in l1_ratios.items():
        learners[name] = Penalised(mix=l1_ratio, choose="aic", tolerance=1e-3)
    learners["lasso, BIC"] = Penalised(choose="bic", tolerance=1e-3)
    learners["SCAD"] = SCAD
    scores = three_way(_build_published_stack(table, learners), table, seed=seed, workers=workers)
    return {
        "comparison": scores.with_columns(protocol=pl.lit("published, not nested")),
        "penalty_path": penalty_path(model, "scad"),
    }


def write_simulated_files(data_directory: Path, row_count: int = 4000) -> None:
    """Write synthetic claims whose target depends on an interaction of two categories."""
    sampler = RandomSampler(row_count)
    letters = list(ascii_uppercase)
    letter_pairs = [first + second for first in letters[:8] for second in letters]
    columns = {
        f"v{number}": sampler.draw_categories(letters[: 3 + number % 5])
        for number in (3, 24, 30, 31, 47, 66, 79)
    }
    columns["v22"] = sampler.draw_categories(letter_pairs)
    columns["v56"] = sampler.draw_categories(letter_pairs[:40])
    columns["v50"] = 10 * sampler.draw_uniform()
    interaction = (columns["v24"] == "A") ^ (columns["v66"] == "B")
    log_odds = 0.25 * columns["v50"] + 1.5 * interaction - (columns["v31"] == "B") - 0.5
    table = pl.DataFrame(
        {
            "ID": 2 * np.arange(row_count),
            "target": sampler.draw_bernoulli(log_odds),
            **{name: sampler.mask_values(values, 0.05) for name, values in columns.items()},
        }
    )
    test = table.tail(row_count // 4).drop("target")
    table.head(row_count * 3 // 4).write_csv(data_directory / "train.csv")
    test.write_csv(data_directory / "test.csv")
    test.select("ID", PredictedProb=0.5).write_csv(data_directory / "sample_submission.csv")


study = Study(
    "bnp",
    best=build_best_stack,
    reference=build_reference_stack,
    about="Can an insurance claim be fast-tracked?",
    read=read_tables,
    simulate=write_simulated_files,
    tables={"reference": build_comparison_tables},
)
