"""The textbook GLMs, and boosted frequency × severity."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from competitions.fremtpl2.policies import (
    AMOUNT,
    COUNT,
    EXPOSURE,
    EXTENDED_FEATURES,
    GLM_FEATURES,
    RATING_FACTORS,
    build_fremtpl2_extended_features,
    build_fremtpl2_features,
    cap_fremtpl2_exposure,
)
from stacking import (
    Constant,
    Folds,
    Formula,
    LightGBM,
    Linear,
    Metric,
    Stack,
    Stage,
    get_metric,
    storable_result,
)


def build_reference_stack() -> Stack:
    """Build the textbook Poisson × gamma GLM."""
    glm = Linear(penalty=0)
    return Stack(
        [
            Stage(
                "glm_frequency",
                COUNT,
                [glm],
                objective="poisson",
                exposure=EXPOSURE,
                features=GLM_FEATURES,
            ),
            _build_severity_stage("glm_severity", [glm], GLM_FEATURES),
            Formula("glm_premium", build_fremtpl2_premium("glm_frequency", "glm_severity")),
        ],
        outcomes=[COUNT, AMOUNT],
        folds=Folds(copies=True),
        features=build_fremtpl2_features(),
        metric=build_fremtpl2_metric(),
        task="count",
        id="IDpol",
        answers={COUNT: "glm_frequency"},
        reshape=cap_fremtpl2_exposure,
        submit=build_fremtpl2_submission_columns("glm_"),
    )


def build_best_stack() -> Stack:
    """Build boosted frequency × severity, scaled to the observed total, with a GLM baseline."""
    build_booster = partial(
        LightGBM,
        min_data_in_leaf=50,
        lambda_l2=10,
        path_smooth=200,
        cat_smooth=200,
        cat_l2=100,
        learning_rate=0.06,
    )
    frequency_learners = [
        build_booster(num_leaves=24, feature_fraction=0.4),
        build_booster(num_leaves=31, feature_fraction=0.6, feature_fraction_bynode=0.5),
    ]
    severity_learners = [
        LightGBM(learning_rate=0.03, num_leaves=4, min_data_in_leaf=500, lambda_l2=100),
        Linear(),
    ]
    frequency_features = [*RATING_FACTORS, *EXTENDED_FEATURES]
    steps = [
        Stage(
            "frequency", COUNT, frequency_learners, exposure=EXPOSURE, features=frequency_features
        ),
        _build_severity_stage("severity", severity_learners, RATING_FACTORS),
        Formula("unscaled", build_fremtpl2_premium("frequency", "severity")),
        # With an offset, a Poisson constant is the factor that matches the observed total.
        Stage("premium", AMOUNT, [Constant()], objective="poisson", features=[], offset="unscaled"),
    ]
    glm_stack = build_reference_stack()
    return replace(
        glm_stack,
        steps=[*glm_stack.steps, *steps],
        features=build_fremtpl2_extended_features(),
        answers={COUNT: "frequency"},
        baseline="glm_frequency",
        submit=build_fremtpl2_submission_columns(""),
    )


def _build_severity_stage(name: str, learners: Sequence[object], features: Sequence[str]) -> Stage:
    """Build a gamma stage for the amount per claim, on the policies that have claims."""
    return Stage(
        name,
        target=build_fremtpl2_severity(),
        learners=learners,
        objective="gamma",
        rows=has_fremtpl2_claim(),
        weight=build_fremtpl2_severity_weight(),
        features=features,
    )


@storable_result()
def has_fremtpl2_claim() -> pl.Expr:
    return pl.col(COUNT) > 0


@storable_result()
def build_fremtpl2_severity() -> pl.Expr:
    return pl.col(AMOUNT).cast(float).clip(0) / pl.max_horizontal(COUNT, 1)


@storable_result()
def build_fremtpl2_severity_weight() -> pl.Expr:
    return pl.max_horizontal(COUNT, 1)


@storable_result("pl.col({0!r}) * pl.col({1!r})")
def build_fremtpl2_premium(frequency_step: str, severity_step: str) -> pl.Expr:
    return pl.col(frequency_step) * pl.col(severity_step)


@storable_result()
def build_fremtpl2_metric() -> Metric:
    """Build the literature's Poisson deviance, which averages over policies, not over exposure."""
    return replace(get_metric("poisson"), on_rate=False)


@storable_result()
def build_fremtpl2_submission_columns(prefix: str) -> Sequence[pl.Expr]:
    """Build the output columns from the steps whose names start with `prefix`."""
    return [
        pl.col(COUNT),
        pl.col(f"{prefix}severity").alias("Severity"),
        pl.col(f"{prefix}premium").alias(AMOUNT),
    ]
