"""Scores of prediction columns, and paired standard errors that respect groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.scoring.metric_functions import compute_f1, compute_macro_f1
from stacking.scoring.metrics import Metric, MetricLike, get_metric
from stacking.scoring.predictions import to_metric_input
from stacking.scoring.targets import Target

# A metric that is not a mean over rows is recomputed with each of this many blocks left out.
JACKKNIFE_BLOCK_COUNT = 30


@dataclass(frozen=True)
class ScoreDifference:
    """The improvement of one set of predictions over another. Positive is better."""

    value: float
    standard_error: float


@dataclass(frozen=True, kw_only=True)
class _MetricInput:
    """A metric, the arguments of one call, and the indices of their rows in the scorer."""

    metric: Metric
    y_true: np.ndarray
    y_pred: np.ndarray
    weight: np.ndarray
    row_indices: np.ndarray


@dataclass(frozen=True)
class Scorer:
    """The labels of some rows, and the metric that scores predictions for them.

    Predictions are passed as one column per target, and the targets' scores are averaged.

    Attributes
    ----------
    metric
        The metric.
    targets
        The description of each target.
    truths
        The labels of each target, as values or class codes. NaN marks a missing label.
    weight
        Each row's weight.
    group
        Each row's group ID. Standard errors treat a group as one observation.
    exposure
        Each row's exposure, if there is one.
    """

    metric: Metric
    targets: tuple[Target, ...]
    truths: tuple[np.ndarray, ...]
    weight: np.ndarray
    group: np.ndarray
    exposure: np.ndarray | None = None

    def take_rows(self, row_indices: np.ndarray) -> Scorer:
        """Return the scorer of the rows at `row_indices`."""
        return replace(
            self,
            truths=tuple(y_true[row_indices] for y_true in self.truths),
            weight=self.weight[row_indices],
            group=self.group[row_indices],
            exposure=None if self.exposure is None else self.exposure[row_indices],
        )

    def select_target(self, name: str | None) -> Scorer:
        """Return the scorer of the target `name`, or of all targets if `name` is None."""
        if name is None:
            return self
        target_names = [target.name for target in self.targets]
        if name not in target_names:
            raise StackingError(
                f"There is no target {name!r}. Use one of {format_values(target_names)}."
            )
        index = target_names.index(name)
        return replace(self, targets=(self.targets[index],), truths=(self.truths[index],))

    def with_metric(self, metric: MetricLike) -> Scorer:
        """Return a scorer of the same rows that uses `metric`."""
        return replace(self, metric=get_metric(metric))

    def with_probability_metric(self) -> Scorer:
        """Return a scorer for predictions before a decision: log loss replaces a label metric."""
        return self.with_metric("log_loss") if self.metric.reads == "label" else self

    def compute_score(self, columns: Sequence[pl.Series]) -> float:
        """Return the metric's mean over the targets for which it is defined, or else NaN."""
        scores = [
            inputs.metric(inputs.y_true, inputs.y_pred, inputs.weight)
            for inputs in self._build_metric_inputs(columns)
            if inputs.weight.sum() > 0
        ]
        # For example, a target with one class in a fold has no AUC there.
        defined_scores = [score for score in scores if not np.isnan(score)]
        return float(np.mean(defined_scores)) if defined_scores else float("nan")

    def compute_signed_score(self, columns: Sequence[pl.Series]) -> float:
        """Return the score with the sign that makes higher better, or -inf if it is undefined."""
        score = self.compute_score(columns)
        if np.isnan(score):
            return -np.inf
        return score if self.metric.higher_is_better else -score

    def compute_difference(
        self, columns: Sequence[pl.Series], baseline: Sequence[pl.Series]
    ) -> ScoreDifference:
        """Return the improvement of `columns` over `baseline`, with a paired standard error.

        The standard error is a jackknife estimate that leaves out whole groups.
        """
        block_indices = self._assign_jackknife_blocks()
        scores = self._compute_jackknife_scores(columns, block_indices)
        baseline_scores = self._compute_jackknife_scores(baseline, block_indices)
        standard_error = _compute_jackknife_error(scores - baseline_scores)
        improvement = self.compute_signed_score(columns) - self.compute_signed_score(baseline)
        return ScoreDifference(improvement, standard_error)

    def compute_standard_error(self, columns: Sequence[pl.Series]) -> float:
        """Return the jackknife standard error of the score of `columns`."""
        scores = self._compute_jackknife_scores(columns, self._assign_jackknife_blocks())
        return _compute_jackknife_error(scores)

    def _build_metric_inputs(self, columns: Sequence[pl.Series]) -> list[_MetricInput]:
        """Return the input of each score that is averaged: one per target, or one joint input."""
        label_pairs = [
            (y_true, to_metric_input(column, target, self.metric))
            for target, y_true, column in zip(self.targets, self.truths, columns, strict=True)
        ]
        if self.metric.joint_targets:
            is_correct = np.all([y_true == y_pred for y_true, y_pred in label_pairs], axis=0)
            has_missing_label = np.isnan(np.array(self.truths)).any(axis=0)
            joint_labels = np.where(has_missing_label, np.nan, 1.0)
            return [
                self._build_metric_input(self.metric, joint_labels, is_correct.astype(np.float64))
            ]
        return [
            self._build_metric_input(_specialise_metric(self.metric, target), y_true, y_pred)
            for target, (y_true, y_pred) in zip(self.targets, label_pairs, strict=True)
        ]

    def _build_metric_input(
        self, metric: Metric, y_true: np.ndarray, y_pred: np.ndarray
    ) -> _MetricInput:
        """Drop the rows without a label, and convert to rates if the metric asks for them."""
        row_indices = np.flatnonzero(~np.isnan(y_true))
        weight = self.weight
        if self.metric.on_rate and self.exposure is not None:
            y_true = y_true / self.exposure
            y_pred = y_pred / self.exposure
            weight = weight * self.exposure
            if self.metric.function:
                # Single precision keeps equal rates tied after the multiplication and division.
                y_pred = y_pred.astype(np.float32)
        return _MetricInput(
            metric=metric,
            y_true=y_true[row_indices],
            y_pred=y_pred[row_indices],
            weight=weight[row_indices],
            row_indices=row_indices,
        )

    def _assign_jackknife_blocks(self) -> np.ndarray:
        """Return each row's block index. A per-row metric is cheap, so each group is a block."""
        group_indices = np.unique(self.group, return_inverse=True)[1]
        if self.metric.per_row is not None:
            return group_indices
        permutation = np.random.default_rng(0).permutation(group_indices.max() + 1)
        return permutation[group_indices] % JACKKNIFE_BLOCK_COUNT

    def _compute_jackknife_scores(
        self, columns: Sequence[pl.Series], block_indices: np.ndarray
    ) -> np.ndarray:
        """Return the score with each block left out in turn, averaged over the targets."""
        block_count = block_indices.max() + 1
        target_scores = [
            _compute_scores_without_blocks(inputs, block_indices[inputs.row_indices], block_count)
            for inputs in self._build_metric_inputs(columns)
        ]
        return np.ma.masked_invalid(np.array(target_scores)).mean(axis=0).filled(np.nan)


def _specialise_metric(metric: Metric, target: Target) -> Metric:
    """Make F1 a macro average for a multiclass `target`, even on rows with two of its classes."""
    if metric.function is compute_f1 and len(target.classes) > 2:
        return replace(metric, function=compute_macro_f1)
    return metric


def _compute_jackknife_error(jackknife_values: np.ndarray) -> float:
    finite_values = jackknife_values[np.isfinite(jackknife_values)]
    if len(finite_values) < 2:
        return float("nan")
    return float(np.sqrt((len(finite_values) - 1) * finite_values.var()))


def _compute_scores_without_blocks(
    inputs: _MetricInput, block_indices: np.ndarray, block_count: int
) -> np.ndarray:
    """Return one target's score with each block left out in turn, or NaN where no row remains."""
    metric = inputs.metric
    if metric.per_row is None:
        scores = np.full(block_count, np.nan)
        for block_index in range(block_count):
            mask = block_indices != block_index
            if mask.any():
                scores[block_index] = metric(
                    inputs.y_true[mask], inputs.y_pred[mask], inputs.weight[mask]
                )
        return scores
    weighted_losses = inputs.weight * metric.per_row(inputs.y_true, inputs.y_pred)
    loss_sums = np.bincount(block_indices, weighted_losses, minlength=block_count)
    weight_sums = np.bincount(block_indices, inputs.weight, minlength=block_count)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = (loss_sums.sum() - loss_sums) / (weight_sums.sum() - weight_sums)
        return np.sqrt(means) if metric.root else means
