"""Fit seeded random tables at each effort level, and compare with the constant baseline.

A fit fails if it raises, if it warns, or if its loss on fresh rows is clearly above the baseline's:
by more than 5% and by more than three standard errors.

Usage: robustness.py [TABLE_COUNT [FIRST_SEED [EFFORT ...]]]
"""

import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import softmax

from stacking.recipes import auto
from stacking.recipes.presets import EFFORTS
from stacking.scoring.objectives import Objective

TARGET_KINDS = (
    "binary",
    "rare",
    "multiclass",
    "regression",
    "shifted",
    "skewed",
    "count",
    "amount",
)
HOLDOUT_ROW_COUNT = 5000
MAX_LOSS_RATIO = 1.05
MAX_Z_SCORE = 3


@dataclass(frozen=True)
class Problem:
    """A random table, more rows from its distribution, and the loss to compare on."""

    description: str
    train: pl.DataFrame
    holdout: pl.DataFrame
    task: str
    metric: str
    objective: Objective


def build_features(rng: np.random.Generator, row_count: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Return columns with extreme scales, constants and missing values, and their total effect."""
    columns = {"constant": np.full(row_count, 7.0), "empty": np.full(row_count, np.nan)}
    effect = np.zeros(row_count)
    for index in range(rng.integers(1, 8)):
        values = rng.normal(size=row_count)
        effect += rng.normal() * (np.sin(2 * values) if index % 2 else values)
        if rng.random() < 0.3:
            values = np.exp(3 * values)
        values[rng.random(row_count) < rng.choice([0, 0.3])] = np.nan
        columns[f"x{index}"] = values * 10.0 ** rng.choice([-12, 0, 0, 12])
    for index in range(rng.integers(3)):
        level_count = rng.choice([2, 8, 60])
        codes = rng.integers(level_count, size=row_count)
        effect += rng.normal(size=level_count)[codes]
        columns[f"category{index}"] = np.char.add("level", codes.astype(str))
    return pl.DataFrame(columns, nan_to_null=True), effect / effect.std()


def build_problem(seed: int, max_row_count: int = 2000) -> Problem:
    """Return the problem of `seed`. Consecutive seeds have different kinds of target."""
    rng = np.random.default_rng(seed)
    kind = TARGET_KINDS[seed % len(TARGET_KINDS)]
    row_count = round(np.exp(rng.uniform(np.log(50), np.log(max_row_count))))
    features, effect = build_features(rng, row_count + HOLDOUT_ROW_COUNT)
    strength = rng.choice([0, 0.5, 2])
    effect = strength * effect
    noise = rng.normal(size=len(effect))
    scale = 10.0 ** rng.choice([-8, 0, 8])
    task, metric, objective = "regression", "rmse", Objective("regression")
    match kind:
        case "binary" | "rare":
            positive_count = row_count // 3 if kind == "binary" else rng.integers(2, 7)
            y = (effect + noise >= np.sort((effect + noise)[:row_count])[-positive_count]).astype(
                int
            )
            task, metric, objective = "binary", "log_loss", Objective("binary")
        case "multiclass":
            probabilities = softmax(
                np.outer(effect, [1, -1, 0, 0]) + np.array([0, 0, 0, -4]), axis=1
            )
            y = rng.multinomial(1, probabilities).argmax(axis=1)
            y[:4] = range(4)
            task, metric, objective = kind, "log_loss", Objective(kind, ("0", "1", "2", "3"))
        case "regression":
            y = scale * (effect + noise)
        case "shifted":
            y = 1.7e9 + effect + noise
        case "skewed":
            y = scale * np.exp(effect / 2 + 1.5 * noise)
            metric, objective = "mae", Objective("absolute")
        case "count":
            y = rng.poisson(0.5 * np.exp(effect / 2))
            task, metric, objective = kind, "poisson", Objective.from_name("poisson")
        case _:
            y = scale * (effect + noise > 0.5) * rng.gamma(2, size=len(effect))
            task, metric, objective = kind, "tweedie", Objective.from_name("tweedie")
    table = features.with_columns(y=y)
    return Problem(
        description=f"{kind}, {row_count} rows, signal {strength}",
        train=table[:row_count],
        holdout=table[row_count:],
        task=task,
        metric=metric,
        objective=objective,
    )


def compare_with_baseline(problem: Problem, effort: str) -> tuple[float, bool, list[str]]:
    """Return the ratio of the holdout losses, whether it is clearly above 1, and the notes."""
    stack = auto(problem.train, "y", task=problem.task, metric=problem.metric, effort=effort)
    model = stack.fit(problem.train)
    objective = problem.objective
    submission = model.predict(problem.holdout.drop("y"))
    # The last columns hold the class probabilities, or the only prediction.
    predictions = submission[:, -max(1, len(objective.classes)) :].to_numpy().squeeze()
    y_train = problem.train["y"].to_numpy()
    constant = objective.compute_best_constant(y_train, np.ones(len(y_train)))
    y_true = problem.holdout["y"].to_numpy()
    losses = objective.compute_loss(y_true, predictions)
    baseline_losses = objective.compute_loss(y_true, np.zeros_like(predictions) + constant)
    ratio = losses.mean() / baseline_losses.mean()
    differences = losses - baseline_losses
    standard_error = differences.std() / np.sqrt(len(differences))
    is_acceptable = ratio <= MAX_LOSS_RATIO or differences.mean() <= MAX_Z_SCORE * standard_error
    return ratio, not is_acceptable, [note for note in model.notes if "converge" in note]


def main() -> None:
    table_count = int(sys.argv[1]) if len(sys.argv) > 1 else 24
    first_seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    warnings.simplefilter("error")
    failure_count = 0
    for seed in range(first_seed, first_seed + table_count):
        problem = build_problem(seed)
        for effort in sys.argv[3:] or EFFORTS:
            start_time = time.process_time()
            try:
                ratio, has_failed, notes = compare_with_baseline(problem, effort)
                outcome = " ".join([f"{ratio:.3f} of the baseline's loss", *notes])
            except Exception as error:
                has_failed = True
                outcome = repr(error)
            failure_count += has_failed
            seconds = time.process_time() - start_time
            status = "FAILED" if has_failed else "ok"
            print(
                f"{status:6} {seed} {effort} ({problem.description}; {seconds:.0f} s): {outcome}",
                flush=True,
            )
    sys.exit(f"{failure_count} fit(s) failed." if failure_count else 0)


if __name__ == "__main__":
    main()
