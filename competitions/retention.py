"""Retention: will a property policy be cancelled? A false negative costs five false positives."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from competitions.sampling import RandomSampler
from stacking import (
    Cutoff,
    Folds,
    Forest,
    Formula,
    InputTables,
    LightGBM,
    Linear,
    Model,
    Penalised,
    Stack,
    Stage,
    Study,
    TaskExecutor,
    benchmark,
    coefficient_table,
    cost_of_leaving_out,
    learning_curve,
    read_input_tables,
    search_interactions,
    stability_selection,
    stepwise,
    storable_result,
)
from stacking.recipes import build_kit

TARGET = "cancel"
ERROR_COSTS = (5, 1)  # of a false negative and of a false positive
METRIC = "cost:5:1"
IGNORED_COLUMNS = ("zip.code", "year")
PUBLISHED_MAIN_EFFECTS = (
    "claim.ind",
    "sales.channel",
    "credit",
    "zip",
    "n.adults",
    "n.children",
    "tenure",
    "len.at.res",
    "ni.age",
    "ni.marital.status",
)
PUBLISHED_INTERACTIONS = (("n.adults", "n.children"), ("len.at.res", "ni.age"))
REGULATED_COLUMNS = {
    "gender": ["ni.gender"],
    "marital status": ["ni.marital.status"],
    "location": ["zip"],
}
# The first digit of the ZIP code, as a category.
ZIP_REGION = (pl.col("zip.code") // 10_000).cast(pl.Int64).cast(pl.String).alias("zip")


def read_tables(data_directory: Path) -> InputTables:
    """Read the files, and drop invalid training rows. Every test row needs a prediction."""
    tables = read_input_tables(
        data_directory / "train.csv", data_directory / "test.csv", text=["id"]
    )
    is_valid = (pl.col(TARGET) >= 0) & (pl.col("ni.age") < 100).fill_null(True)
    # R writes a missing category as NA, which the reader keeps because it can be a real category.
    train = tables.train.filter(is_valid).with_columns(pl.col(pl.String).replace("NA", None))
    return replace(tables, train=train)


@storable_result()
def build_retention_interactions() -> Sequence[pl.Expr]:
    """Build the ZIP region and the published interaction terms."""
    return [ZIP_REGION, *_build_products(PUBLISHED_INTERACTIONS)]


@storable_result()
def build_retention_products() -> Sequence[pl.Expr]:
    """Build the ZIP region and all pairwise products of the numeric main effects."""
    pairs = combinations(["n.adults", "n.children", "tenure", "len.at.res", "ni.age"], 2)
    return [ZIP_REGION, *_build_products(pairs)]


@storable_result()
def is_retention_row_complete() -> pl.Expr:
    """Return whether a row has a value for every published main effect."""
    return pl.all_horizontal(pl.col(name).is_not_null() for name in PUBLISHED_MAIN_EFFECTS)


@storable_result("(pl.col({0!r}) + pl.col({1!r})) / 2")
def build_retention_mean(first_step: str, second_step: str) -> pl.Expr:
    return (pl.col(first_step) + pl.col(second_step)) / 2


def _build_products(pairs: Iterable[tuple[str, str]]) -> list[pl.Expr]:
    return [(pl.col(left) * pl.col(right)).alias(f"{left} × {right}") for left, right in pairs]


def build_best_stack(table: pl.DataFrame, effort: str = "normal") -> Stack:
    """Build the mean of the default blend and of a lasso that selects among the products."""
    excluded_names = ("id", TARGET, *IGNORED_COLUMNS)
    main_effects = ["zip", *(name for name in table.columns if name not in excluded_names)]
    kit = build_kit(effort, len(table), len(main_effects))
    return Stack(
        [
            kit.build_stage("blend", TARGET, "binary", features=main_effects),
            Stage("lasso", TARGET, [Penalised(steps=20, smallest=1e-3, tolerance=1e-4)]),
            Formula("chance", build_retention_mean("blend", "lasso")),
            Cutoff("label", "chance", cost=ERROR_COSTS),
        ],
        outcomes=[TARGET],
        features=build_retention_products(),
        id="id",
        ignore=IGNORED_COLUMNS,
        metric=METRIC,
    )


def build_reference_stack() -> Stack:
    """Build the published logistic regression, fitted on complete rows, with a threshold of 1/6."""
    terms = [*PUBLISHED_MAIN_EFFECTS, *(" × ".join(pair) for pair in PUBLISHED_INTERACTIONS)]
    is_complete = is_retention_row_complete()
    return Stack(
        [
            Stage("logistic", TARGET, [Linear(penalty=0)], features=terms, rows=is_complete),
            Cutoff("label", "logistic", cost=ERROR_COSTS),
        ],
        outcomes=[TARGET],
        # Distinct policies can have equal terms. Not grouping them gives the folds of `best`.
        folds=Folds(copies=False),
        features=build_retention_interactions(),
        id="id",
        metric=METRIC,
        notes=[
            "The published terms were selected on all of these rows, so this score is not nested."
        ],
    )


def build_comparison_tables(
    table: pl.DataFrame, seed: int, workers: TaskExecutor
) -> dict[str, pl.DataFrame]:
    """Reproduce the published comparisons of learners, missing-value strategies and terms."""
    rows = table.with_columns(ZIP_REGION).drop("id", *IGNORED_COLUMNS)
    complete_rows = table.drop_nulls().with_columns(ZIP_REGION).select(rows.columns)
    logistic = Linear(penalty=1e-4)
    learners = {
        "logistic": logistic,
        "forest": Forest(leaf=10),
        "SVM": make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), cv=2)),
        "neural network": make_pipeline(
            StandardScaler(), MLPClassifier((8,), alpha=1, max_iter=100)
        ),
        "boosting": LightGBM(patience=None, n_estimators=200, learning_rate=0.04, num_leaves=6),
    }
    metrics = ["auc", "log_loss"]
    run_benchmark = partial(benchmark, rows, TARGET, metrics=metrics, seed=seed, workers=workers)
    learner_result = run_benchmark(learners)
    is_complete = pl.all_horizontal(pl.col(name).is_not_null() for name in rows.columns)
    missing_value_result = run_benchmark(
        {"logistic": logistic},
        encodings={"imputed": [SimpleImputer()], "flagged": [SimpleImputer(add_indicator=True)]},
        weights={"kept": None, "deleted": is_complete},
    )
    logistic_model = run_benchmark({"logistic": logistic}).model
    published_terms = [*PUBLISHED_MAIN_EFFECTS, *PUBLISHED_INTERACTIONS]
    return {
        "comparison": learner_result.summary().with_columns(
            protocol=pl.lit("published, not nested")
        ),
        "benchmark": learner_result.scores,
        "missing_values": missing_value_result.summary(),
        "learning_curves": learning_curve(
            rows, TARGET, learners, metrics=metrics, seed=seed, workers=workers
        ),
        "regulated": _score_without_regulated_columns(logistic_model, workers),
        "coefficients": coefficient_table(complete_rows, TARGET, published_terms),
        **_build_term_selection_tables(complete_rows, seed),
    }


def _score_without_regulated_columns(model: Model, workers: TaskExecutor) -> pl.DataFrame:
    records = []
    for label, column_names in REGULATED_COLUMNS.items():
        score = cost_of_leaving_out(model, column_names, metric="auc", workers=workers)
        records.append(
            {"without": label, "auc": score.score, "lift": score.lift, "lift_se": score.lift_se}
        )
    return pl.DataFrame(records)


def _build_term_selection_tables(rows: pl.DataFrame, seed: int) -> dict[str, pl.DataFrame]:
    """Repeat the published term selection, and compare its result with the published terms."""
    penalties = np.arange(10, 73) / 10
    penalty_ranking = stepwise(rows, TARGET, penalties, share=0.2, cost=ERROR_COSTS, seed=seed)
    best_penalty = penalty_ranking["penalty"][0]
    selection_frequencies = stability_selection(rows, TARGET, best_penalty, seed=seed)
    main_effects = selection_frequencies["column"].head(10).to_list()
    search_steps = search_interactions(
        rows, TARGET, main_effects, repeats=100, cost=ERROR_COSTS, seed=seed
    )
    # The first step is the model without interactions.
    interactions = [term.split(" × ") for term in search_steps["added"][1:]]

    selected_terms = _format_terms(main_effects, interactions)
    published_terms = _format_terms(PUBLISHED_MAIN_EFFECTS, PUBLISHED_INTERACTIONS)
    terms = pl.DataFrame(
        {"term": term, "published": term in published_terms, "our search": term in selected_terms}
        for term in dict.fromkeys(published_terms + selected_terms)
    )
    return {"selection": selection_frequencies.with_columns(penalty=best_penalty), "terms": terms}


def _format_terms(main_effects: Sequence[str], interactions: Sequence[Sequence[str]]) -> list[str]:
    """Return the names of the terms, with each interaction's columns in alphabetical order."""
    return [*main_effects, *(" × ".join(sorted(pair)) for pair in interactions)]


def write_simulated_files(data_directory: Path, row_count: int = 1200) -> None:
    """Write synthetic training and test policies, with missing values and invalid labels."""
    sampler = RandomSampler(row_count)
    adult_count = sampler.draw_integers(1, 5)
    child_count = sampler.draw_integers(0, 4)
    age = sampler.draw_integers(18, 80)
    credit = sampler.draw_categories(["high", "medium", "low"])
    channel = sampler.draw_categories(["Broker", "Online", "Phone"])
    log_odds = (
        1.5 * (credit == "low")
        + 0.8 * (channel == "Phone")
        + 0.08 * adult_count * child_count
        - 0.04 * age
        - 0.4
    )
    table = pl.DataFrame(
        {
            "tenure": sampler.mask_values(sampler.draw_integers(0, 25), 0.005),
            "claim.ind": sampler.draw_bernoulli(-1.4),
            "n.adults": adult_count,
            "n.children": child_count,
            "ni.gender": sampler.draw_categories(["F", "M"]),
            "ni.marital.status": sampler.draw_bernoulli(1),
            "premium": 600 + 600 * sampler.draw_uniform(),
            "sales.channel": channel,
            "coverage.type": sampler.draw_categories(list("ABC")),
            "dwelling.type": sampler.draw_categories(["Condo", "House", "Tenant"]),
            "len.at.res": sampler.draw_integers(1, 30),
            "credit": sampler.mask_values(credit, 0.005),
            "house.color": sampler.draw_categories(["blue", "red", "white"]),
            "ni.age": age,
            "year": sampler.draw_integers(2013, 2016),
            "zip.code": sampler.draw_categories([15001, 20101, 50001, 80005, 98027]),
            TARGET: np.where(sampler.draw_uniform() < 0.005, -1, sampler.draw_bernoulli(log_odds)),
            "id": np.arange(1, row_count + 1),
        }
    )
    table.head(row_count * 3 // 4).write_csv(data_directory / "train.csv", null_value="NA")
    table.tail(row_count // 4).with_columns(year=2017, cancel=None).write_csv(
        data_directory / "test.csv"
    )


study = Study(
    "retention",
    best=build_best_stack,
    reference=build_reference_stack,
    about="Will a property policy be cancelled?",
    read=read_tables,
    simulate=write_simulated_files,
    tables={"reference": build_comparison_tables},
)
