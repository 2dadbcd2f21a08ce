"""Comparisons of learners on the same folds, and curves of the score against a size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.scoring.predictions import to_prediction_column
from stacking.scoring.scorer import Scorer
from stacking.splitting.folds import Folds
from stacking.stacks.model import Model
from stacking.stacks.preparation import build_scorer
from stacking.stacks.single_split import fit_on_first_third
from stacking.stacks.stack import Stack, TaskExecutor, build_stack, fit_dataset
from stacking.steps.decisions import Cutoff
from stacking.steps.stage import Stage
from stacking.tables.conversion import Table, to_polars

POOLED_FOLD = "all"
_DEFAULT_VARIANT = "none"
_RANDOM_COLUMN = "_draw"


@dataclass(frozen=True)
class BenchmarkResult:
    """The scores of a benchmark, and a model that has one stage per candidate.

    `scores` has the columns learner, encoding, weight, seconds, fold, metric and score. The fold
    "all" pools the folds, and "holdout" is the test table, if there is one. `seconds` is the CPU
    time of all of a candidate's fits.
    """

    scores: pl.DataFrame
    model: Model

    def summary(self, fold: str = POOLED_FOLD) -> pl.DataFrame:
        """Return the scores in `fold`, with one row per candidate and one column per metric."""
        fold_scores = self.scores.filter(pl.col("fold") == fold).drop("fold")
        return fold_scores.pivot("metric", values="score")


class _Candidate(NamedTuple):
    """The names of one combination of learner, encoding and weight."""

    learner: str
    encoding: str
    weight: str

    @property
    def stage_name(self) -> str:
        return " / ".join(dict.fromkeys(name for name in self if name != _DEFAULT_VARIANT))


@dataclass(frozen=True)
class _EvaluationSet:
    """Held-out rows with their labels and every stage's predictions."""

    rows: pl.DataFrame
    scorer: Scorer
    predictions: pl.DataFrame


def benchmark(
    table: Table,
    target: str,
    learners: Mapping[str, Any],
    *,
    encodings: Mapping[str, Sequence[Any]] | None = None,
    weights: Mapping[str, Any] | None = None,
    metrics: Sequence[str] = (),
    subsets: Mapping[str, pl.Expr] | None = None,
    test: Table | None = None,
    objective: str | None = None,
    seed: int = 0,
    workers: TaskExecutor | None = None,
    **stack: Any,
) -> BenchmarkResult:
    """Cross-validate every combination of learner, encoding and weight on the same folds.

    Parameters
    ----------
    table
        The training rows.
    target
        The column to predict.
    learners
        Learners by name. A list of learners is blended.
    encodings
        Values of a stage's `prepare`, by name.
    weights
        Weightings by name. Each is None, an expression, a meta-learner such as `Balanced`, or a
        tuple of an expression and a meta-learner.
    metrics
        The names of the metrics to compute. The default is the stack's metric.
    subsets
        Boolean expressions by name. Each metric is also computed on the rows that they select.
    test
        Labelled rows that are scored as the fold "holdout".
    objective
        The objective of every stage. By default it is inferred.
    seed
        The seed of the folds and the learners.
    workers
        The executor of the fits. By default, they use all cores.
    **stack
        Keyword arguments for `Stack`, such as `folds`.
    """
    encodings = encodings or {_DEFAULT_VARIANT: ()}
    weights = weights or {_DEFAULT_VARIANT: None}
    stages = {}
    for candidate in map(_Candidate._make, product(learners, encodings, weights)):
        members, weight = _apply_weighting(learners[candidate.learner], weights[candidate.weight])
        stages[candidate] = Stage(
            candidate.stage_name,
            target,
            members,
            objective=objective,
            prepare=encodings[candidate.encoding],
            weight=weight,
        )
    benchmark_stack = build_stack(list(stages.values()), {"outcomes": [target]}, stack)
    rows = to_polars(table)
    dataset = benchmark_stack.prepare_dataset(rows, seed=seed)
    model = fit_dataset(benchmark_stack, dataset, workers or TaskExecutor())

    evaluation_sets = _build_fold_sets(model, rows)
    if test is not None:
        evaluation_sets["holdout"] = _build_holdout_set(model, to_polars(test))
    cpu_seconds = model.training_result.seconds
    records = []
    for candidate, stage in stages.items():
        seconds = round(sum(cpu_seconds[f"{stage.name}.{name}"] for name in stage.members), 2)
        for fold, evaluation_set in evaluation_sets.items():
            for metric, score in _score_stage(evaluation_set, stage.name, metrics, subsets or {}):
                record = {"seconds": seconds, "fold": fold, "metric": metric, "score": score}
                records.append(candidate._asdict() | record)
    return BenchmarkResult(pl.DataFrame(records), model)


def _apply_weighting(learners: Any, weighting: Any) -> tuple[list[Any], pl.Expr | None]:
    """Return a stage's `learners` and `weight` for one value of `benchmark`'s `weights`."""
    members = learners if isinstance(learners, list) else [learners]
    components = weighting if isinstance(weighting, tuple) else (weighting,)
    meta_learner = next(filter(callable, components), None)
    if meta_learner is not None:
        members = [meta_learner(member) for member in members]
    expression = next((item for item in components if isinstance(item, pl.Expr)), None)
    return members, expression


def _build_fold_sets(model: Model, training_table: pl.DataFrame) -> dict[str, _EvaluationSet]:
    result = model.training_result
    scored_table = training_table[result.source_rows]
    indices_by_fold = {
        str(fold): np.flatnonzero(result.fold == fold) for fold in np.unique(result.fold)
    }
    indices_by_fold[POOLED_FOLD] = np.arange(len(scored_table))
    return {
        fold: _EvaluationSet(
            scored_table[indices], result.scorer.take_rows(indices), result.predictions[indices]
        )
        for fold, indices in indices_by_fold.items()
    }


def _build_holdout_set(model: Model, test_table: pl.DataFrame) -> _EvaluationSet:
    rows = model.prepare_rows(test_table)
    metric = model.training_result.scorer.metric
    scorer = build_scorer(model.stack, rows, model.targets, metric, np.arange(len(rows)))
    return _EvaluationSet(rows, scorer, model.predict_steps(rows))


def _score_stage(
    evaluation_set: _EvaluationSet,
    stage_name: str,
    metrics: Sequence[str],
    subsets: Mapping[str, pl.Expr],
) -> list[tuple[str, float]]:
    """Return the label and value of each metric, on all rows and on each subset."""
    rows = evaluation_set.rows
    indices_by_suffix = {"": np.arange(len(rows))}
    for name, condition in subsets.items():
        indices_by_suffix[f" {name}"] = rows.select(condition).to_series().arg_true().to_numpy()
    scorers = [evaluation_set.scorer.with_metric(metric) for metric in metrics]
    prediction = evaluation_set.predictions[stage_name]
    scores = []
    for scorer in scorers or [evaluation_set.scorer]:
        for suffix, indices in indices_by_suffix.items():
            score = scorer.take_rows(indices).compute_score([prediction.gather(indices)])
            scores.append((scorer.metric.name + suffix, score))
    return scores


def learning_curve(
    table: Table,
    target: str,
    learners: Mapping[str, Any],
    shares: Sequence[float] = (0.1, 0.25, 0.5, 1.0),
    **settings: Any,
) -> pl.DataFrame:
    """Return each learner's cross-validation scores when it trains on a fraction of the rows.

    Parameters
    ----------
    table
        The training rows.
    target
        The column to predict.
    learners
        Learners by name.
    shares
        The fractions of rows, or of groups, to train on. All rows are scored.
    **settings
        Keyword arguments for `benchmark`.
    """
    folds = settings.get("folds") or Folds()
    sampling_unit = pl.col(folds.group) if folds.group else pl.int_range(pl.len())
    uniform_value = sampling_unit.hash(settings.get("seed", 0)) / 2.0**64
    rows = to_polars(table).with_columns(uniform_value.alias(_RANDOM_COLUMN))
    weights = {str(fraction): pl.col(_RANDOM_COLUMN) < fraction for fraction in shares}
    settings["ignore"] = [*settings.get("ignore", ()), _RANDOM_COLUMN]
    scores = benchmark(rows, target, learners, weights=weights, **settings).scores
    pooled_scores = scores.filter(pl.col("fold") == POOLED_FOLD)
    fraction_column = pl.col("weight").cast(float).alias("share")
    return pooled_scores.select("learner", fraction_column, "metric", "score")


def tree_curve(model: Model, stage: str, points: int = 12) -> pl.DataFrame:
    """Return the first outer fold's score against the number of trees or bags.

    Parameters
    ----------
    model
        A fitted model whose folds are not ordered by time.
    stage
        The name of a stage without `uses`, `offset` or `exposure`. If it has several members, the
        curve is that of the one with the largest weight, and is labelled STAGE.MEMBER.
    points
        The maximum number of sizes, which are spaced geometrically.
    """
    result = model.training_result
    step = model.stack.get_stage(stage)
    if step.uses or step.offset or step.exposure:
        raise StackingError(
            f"tree_curve does not support stage={stage!r}. "
            "Pass a stage without `uses`, `offset` or `exposure`."
        )
    if result.is_time_ordered:
        raise StackingError(
            f"tree_curve does not support Folds(time={model.stack.folds.time!r}), because that "
            "model is refitted on all rows. Fit the stack without `time`."
        )
    state = model.fold_states[0][stage]
    member_index = int(np.argmax(state.member_weights))
    member_names = list(step.members)
    label = stage if len(member_names) == 1 else f"{stage}.{member_names[member_index]}"

    indices = np.flatnonzero(result.fold == 0)
    x = state.transform(result.get_stage_inputs(stage, indices))
    scorer = result.scorer.take_rows(indices).with_probability_metric()
    sizes = np.unique(np.geomspace(1, state.member_sizes[member_index], points).round().astype(int))
    member = state.models[member_index]
    assert member is not None
    scores = []
    for size in sizes:
        prediction = member.predict(x, size)
        column = to_prediction_column(prediction, state.objective.classes)
        scores.append(scorer.compute_score([column]))
    return pl.DataFrame(
        {"learner": label, "trees": sizes, "metric": scorer.metric.name, "score": scores}
    )


def three_way(
    stack: Stack, table: Table, *, seed: int = 0, workers: TaskExecutor | None = None
) -> pl.DataFrame:
    """Evaluate each first-level stage on a training, validation and test split of equal thirds.

    The threshold is the point of the validation ROC curve that is nearest to its top left corner.
    The AUC and the error rate are those of the test rows.

    Parameters
    ----------
    stack
        A stack with a binary target.
    table
        The rows to split.
    seed
        The seed of the split and the learners.
    workers
        The executor of the fits. By default, they use all cores.
    """
    validation, test = fit_on_first_third(stack, table, seed, workers or TaskExecutor())
    cutoff = Cutoff("label", "probability", "corner")
    records = []
    for name, probability in test.predictions.items():
        validation_table = pl.DataFrame({"probability": validation.predictions[name]})
        test_table = pl.DataFrame({"probability": probability})
        state = cutoff.learn(validation_table, validation.scorer)
        labels = cutoff.apply(state, test_table)
        records.append(
            {
                "learner": name,
                "auc": test.scorer.with_metric("auc").compute_score([test_table["probability"]]),
                "threshold": float(state.parameters),
                "error": 1 - test.scorer.with_metric("accuracy").compute_score([labels]),
            }
        )
    return pl.DataFrame(records)
