"""Recidivism: a benchmark of methods, unfit for decisions about people.

Its supervision columns were recorded during the period whose outcome it predicts.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from competitions.lecture import TUNING_NOTE, build_lecture_tables
from competitions.sampling import RandomSampler
from stacking import (
    Folds,
    Forest,
    InputTables,
    Model,
    Stack,
    Stage,
    Study,
    TaskExecutor,
    Transformer,
    read_table,
    scores_by,
)
from stacking.features.columns import logit
from stacking.recipes import auto

TARGET = "Recidivism_Arrest_Year2"
METRICS = ("log_loss", "auc", "accuracy", "tpr", "tnr", "fpr", "precision")
WARNING = "This is a benchmark of methods. It is unfit for decisions about people."


def read_tables(data_directory: Path) -> InputTables:
    """Read the published training and test rows, without the outcomes other than the target."""
    table = read_table(data_directory / "recidivism.csv", text=["ID"])
    is_training_row = table["Training_Sample"] == 1
    other_outcomes = [
        name for name in table.columns if name.startswith("Recidivism_") and name != TARGET
    ]
    table = table.drop(*other_outcomes, "Training_Sample")
    return InputTables(train=table.filter(is_training_row), test=table.filter(~is_training_row))


def build_best_stack(table: pl.DataFrame, effort: str = "normal") -> Stack:
    """Build the automatic stack."""
    stack = auto(table, TARGET, id="ID", effort=effort)
    return replace(stack, notes=[WARNING, *stack.notes])


def build_reference_stack(table: pl.DataFrame) -> Stack:
    """Build the lecture's forest, with its preprocessing and 80 candidate columns per split."""
    inputs = table.drop("ID", TARGET)
    logits = [logit(name) for name in inputs.columns if name.startswith(("DrugTests_", "Percent_"))]
    squares = {
        f"{column.name} squared": pl.col(column.name) ** 2
        for column in inputs
        if column.dtype.is_numeric() and column.n_unique() > 3 and column.name != "Residence_PUMA"
    }
    one_hot_encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    column_transformer = make_column_transformer(
        (one_hot_encoder, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
        verbose_feature_names_out=False,
    )
    encoder = Transformer(column_transformer, [*inputs.columns, *squares])
    forest = Forest(trees=200, columns=80, leaf=2, bins=31)
    return Stack(
        [Stage("forest", TARGET, [forest], prepare=[encoder])],
        outcomes=[TARGET],
        folds=Folds(10),
        features=[
            *logits,
            pl.col("Residence_PUMA").cast(pl.String),
            *(square.alias(name) for name, square in squares.items()),
        ],
        id="ID",
        notes=[WARNING, TUNING_NOTE],
    )


def build_subgroup_tables(model: Model) -> dict[str, pl.DataFrame]:
    """Score the out-of-fold predictions by race and by gender."""
    return {"subgroups": pl.concat(scores_by(model, name, METRICS) for name in ("Race", "Gender"))}


def build_comparison_tables(
    table: pl.DataFrame, test: pl.DataFrame, model: Model, seed: int, workers: TaskExecutor
) -> dict[str, pl.DataFrame]:
    """Compare the forest with the lecture's other classifiers, and score it by subgroup."""
    extra_learners = {
        "nearest neighbours": KNeighborsClassifier(50),
        "tree": DecisionTreeClassifier(max_depth=4, min_samples_leaf=20),
    }
    lecture_tables = build_lecture_tables(
        table,
        test,
        model,
        extra_learners=extra_learners,
        metrics=METRICS,
        seed=seed,
        workers=workers,
    )
    return lecture_tables | build_subgroup_tables(model)


def write_simulated_files(data_directory: Path, row_count: int = 900) -> None:
    """Write a synthetic recidivism.csv, with a subset of the real columns."""
    sampler = RandomSampler(row_count)
    arrest_count = sampler.draw_integers(0, 10)
    employed_fraction = sampler.draw_uniform()
    age = sampler.draw_categories(["18-22", "23-27", "48 or older"])
    log_odds = 0.2 * arrest_count - 2.5 * employed_fraction + (age == "18-22") - 1
    second_year_arrest = sampler.draw_bernoulli(log_odds)
    third_year_arrest = np.where(second_year_arrest, 0, sampler.draw_bernoulli(-2))
    table = pl.DataFrame(
        {
            "ID": np.arange(1, row_count + 1),
            "Gender": sampler.draw_categories(["F", "M"]),
            "Race": sampler.draw_categories(["BLACK", "WHITE"]),
            "Age_at_Release": age,
            "Residence_PUMA": sampler.draw_integers(1, 25),
            "Gang_Affiliated": sampler.mask_values(sampler.draw_bernoulli(-2), 0.1),
            "Prior_Arrest_Episodes_Felony": arrest_count,
            "DrugTests_THC_Positive": sampler.mask_values(sampler.draw_uniform() ** 4, 0.15),
            "Percent_Days_Employed": sampler.mask_values(employed_fraction, 0.03),
            "Jobs_Per_Year": 3 * sampler.draw_uniform(),
            "Recidivism_Within_3years": second_year_arrest + third_year_arrest,
            "Recidivism_Arrest_Year1": np.zeros(row_count, dtype=int),
            TARGET: second_year_arrest,
            "Recidivism_Arrest_Year3": third_year_arrest,
            "Training_Sample": sampler.draw_bernoulli(0.9),
        }
    )
    table.write_csv(data_directory / "recidivism.csv", null_value="NA")


study = Study(
    "recidivism",
    best=build_best_stack,
    reference=build_reference_stack,
    about="Will a person on parole be arrested? A benchmark of methods only.",
    read=read_tables,
    simulate=write_simulated_files,
    tables={"best": build_subgroup_tables, "reference": build_comparison_tables},
)
