"""The benchmark that the readability and recidivism studies share: forests against other models."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from stacking import Forest, Linear, Model, Penalised, TaskExecutor, benchmark, tree_curve

TUNING_NOTE = "The forest's settings are the lecture's, tuned on these rows, so this is not nested."


def build_lecture_tables(
    table: pl.DataFrame,
    test: pl.DataFrame,
    model: Model,
    *,
    extra_learners: Mapping[str, Any],
    metrics: Sequence[str],
    seed: int,
    workers: TaskExecutor,
) -> dict[str, pl.DataFrame]:
    """Compare the forest of `model` with bagged trees, linear models and `extra_learners`.

    All use the model's folds, features and encoders.
    """
    stack = model.stack
    (stage,) = stack.stages
    (forest,) = stage.learners
    (target,) = stack.outcomes
    learners = {
        "forest": forest,
        "bagged trees": Forest(
            trees=forest.trees // 2, columns=1.0, leaf=forest.leaf, bins=forest.bins
        ),
        "linear": Linear(penalty=0),
        "ridge": Penalised(mix=0.0, choose="aic", steps=15, smallest=1e-4, tolerance=1e-3),
        "lasso": Penalised(mix=1.0, choose="aic", steps=15, smallest=1e-2, tolerance=1e-3),
        "elastic net": Penalised(mix=0.5, choose="aic", steps=15, smallest=1e-2, tolerance=1e-3),
        **extra_learners,
    }
    result = benchmark(
        table,
        target,
        learners,
        encodings={"none": stage.prepare},
        metrics=metrics,
        test=test,
        seed=seed,
        workers=workers,
        outcomes=stack.outcomes,
        folds=stack.folds,
        features=stack.features,
        id=stack.id,
        ignore=stack.ignore,
    )
    summaries = pl.concat(
        result.summary(fold).insert_column(1, pl.lit(label).alias("rows"))
        for fold, label in (("all", "10 folds"), ("holdout", "holdout"))
    ).drop("encoding", "weight")
    tree_curves = [tree_curve(result.model, name) for name in ("forest", "bagged trees")]
    return {
        "comparison": summaries.with_columns(protocol=pl.lit("published, not nested")),
        "benchmark": result.scores,
        "tree_curves": pl.concat(tree_curves),
    }
