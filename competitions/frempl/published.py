"""The published setup, with its two leaks: `ClaimInd` as a feature, and duplicates across folds."""

from dataclasses import replace
from datetime import datetime
from functools import partial

import polars as pl
from sklearn.preprocessing import StandardScaler

from competitions.frempl.staged import AMOUNT, build_frempl_ordinal_features
from stacking import (
    Balanced,
    Constant,
    Folds,
    Forest,
    Formula,
    LightGBM,
    Linear,
    Model,
    Penalised,
    Stack,
    Stage,
    TargetEncode,
    TaskExecutor,
    benchmark,
    score_stack,
    what_if,
)
from stacking.features.columns import censored, interest

LAST_OBSERVED_DAY = datetime(2004, 12, 31)
FEATURES = [*censored("RecordEnd", LAST_OBSERVED_DAY), *build_frempl_ordinal_features()]
INTEREST_WEIGHT = interest("Exposure", centre=0.5, slope=12)
MEAN_ENCODER = TargetEncode(prior=0, cross_fit=False)
FOREST = Forest(trees=60, columns=0.5, leaf=1, bins=255)
# The test rows of the published scenario analysis, counted from 1.
SCENARIO_ROW_NUMBERS = (11386, 12286, 2119, 2238, 27833, 27988)


def build_reference_stack() -> Stack:
    """Build the best published model: an unpruned forest on target means, with interest weights."""
    return Stack(
        [Stage("forest", AMOUNT, [FOREST], prepare=[MEAN_ENCODER], weight=INTEREST_WEIGHT)],
        outcomes=[AMOUNT],
        folds=Folds(copies=False),
        features=FEATURES,
        metric="mse",
        task="regression",
        notes=[
            "This reproduces the published setup, in which ClaimInd is a feature and duplicate "
            "rows fall in different folds. Both leak the target, so every score here is "
            "optimistically biased."
        ],
    )


def build_comparison_tables(
    table: pl.DataFrame, test: pl.DataFrame, model: Model, seed: int, workers: TaskExecutor
) -> dict[str, pl.DataFrame]:
    """Reproduce the published benchmarks and scenarios, and measure the effect of duplicates."""
    run_benchmark = partial(
        benchmark,
        table,
        AMOUNT,
        features=FEATURES,
        task="regression",
        metrics=["mse"],
        test=test,
        subsets={"at exposure 1": pl.col("Exposure") == 1},
        seed=seed,
        workers=workers,
    )
    gam = Linear(penalty=1e-4, knots=6)
    booster = LightGBM(patience=None, n_estimators=100, learning_rate=0.1, num_leaves=31)
    learners = {
        "mean": Constant(),
        "elastic net": Penalised(mix=0.5, choose="aic", steps=15, smallest=0.01),
        "GAM": gam,
        "booster": booster,
    }
    grid_result = run_benchmark(
        learners,
        encodings={"dummy": [], "target": [MEAN_ENCODER, StandardScaler()]},
        weights={
            "none": None,
            "interest": INTEREST_WEIGHT,
            "inverse": Balanced,
            "both": (INTEREST_WEIGHT, Balanced),
        },
        folds=Folds(3, copies=False),
    )
    final_result = run_benchmark(
        {**learners, "GAM + booster": [gam, booster], "forest": FOREST},
        encodings={"target": [MEAN_ENCODER]},
        weights={"interest": INTEREST_WEIGHT},
        folds=Folds(copies=False),
    )
    holdout_scores = final_result.summary("holdout")
    return {
        "comparison": holdout_scores.with_columns(protocol=pl.lit("published, not nested")),
        "benchmark": grid_result.scores,
        "copies": _measure_duplicate_leakage(table, model, seed, workers),
        "what_if": _predict_scenarios(test, model),
    }


def _predict_scenarios(test: pl.DataFrame, model: Model) -> pl.DataFrame:
    """Predict the published example rows for a full year, without and with a forced claim."""
    row_indices = [number - 1 for number in SCENARIO_ROW_NUMBERS if number <= len(test)]
    full_year = {"Exposure": 1.0, "RecordEnd": pl.col("RecordBeg") + pl.duration(days=365)}
    scenarios = {"a full year": full_year, "and a claim": full_year | {"ClaimInd": 1}}
    return pl.DataFrame(what_if(model, test[row_indices or [0]], scenarios))


def _measure_duplicate_leakage(
    table: pl.DataFrame, model: Model, seed: int, workers: TaskExecutor
) -> pl.DataFrame:
    """Compare the forest with `ClaimInd` × the mean claim, without and with grouped duplicates."""
    steps = [
        Stage("mean_claim", AMOUNT, [Constant()], rows=pl.col("ClaimInd") == 1, features=[]),
        Formula("simple", pl.col("ClaimInd") * pl.col("mean_claim")),
        *model.stack.steps,
    ]
    records = []
    for label, groups_duplicates in (("fall apart", False), ("share a fold", True)):
        folds = Folds(copies=groups_duplicates)
        stack = replace(build_reference_stack(), steps=steps, baseline="simple", folds=folds)
        score = score_stack(stack, table, seed=seed, workers=workers)
        records.append(
            {
                "copies": label,
                "forest": score.score,
                "ClaimInd × mean": score.baseline,
                "lift": score.lift,
                "lift_se": score.lift_se,
            }
        )
    return pl.DataFrame(records)
