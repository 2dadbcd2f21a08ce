"""Plots of out-of-fold predictions against outcomes. With several targets, they show the first."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from stacking.analysis.actual_expected import assign_deciles
from stacking.analysis.evaluation import PredictionSource, to_evaluation
from stacking.analysis.importance import get_evenly_spaced_indices
from stacking.plots.figure import (
    COLOURS,
    GREY,
    TEXT_COLOUR,
    apply_style,
    create_figure,
    shorten_label,
)
from stacking.scoring.metric_functions import compute_confusion_matrix, compute_lorenz_curve
from stacking.scoring.metrics import get_metric
from stacking.scoring.predictions import get_probabilities, to_metric_input
from stacking.scoring.results import Score, ScoredPredictions
from stacking.scoring.scorer import Scorer
from stacking.stacks.model import Model

_MAX_POINT_COUNT = 200
_MAX_CLASS_COUNT = 12
_MAX_HORIZONTAL_LABEL_LENGTH = 45
_THRESHOLD_STEP_COUNT = 100


@apply_style
def folds(source: PredictionSource) -> Figure:
    """Plot the scores of the model and the baseline in each fold.

    Parameters
    ----------
    source
        A fitted model.
    """
    if isinstance(source, Model):
        return plot_fold_scores(source.score)
    return plot_fold_scores(to_evaluation(source).scored.compute_score())


@apply_style
def plot_fold_scores(score: Score) -> Figure:
    figure, axes = create_figure("fold", score.metric)
    fold_numbers = range(1, len(score.folds) + 1)
    axes.vlines(fold_numbers, score.baseline_folds, score.folds, color=GREY, linewidth=1)
    axes.plot(fold_numbers, score.folds, "o", label="model", zorder=3)
    axes.plot(fold_numbers, score.baseline_folds, "s", color=GREY, label="baseline")
    axes.set_xticks(fold_numbers)
    axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


@apply_style
def roc(source: PredictionSource) -> Figure:
    """Plot the ROC curve.

    Parameters
    ----------
    source
        A fitted model of a binary target.
    """
    y_true, y_pred, weight = _compute_rates(_select_labelled_rows(source))
    false_positive_rate, true_positive_rate, _ = roc_curve(y_true, y_pred, sample_weight=weight)
    auc = get_metric("auc")(y_true, y_pred, weight)
    figure, axes = create_figure("false positive rate", "true positive rate")
    _draw_cumulative_curve(axes, false_positive_rate, true_positive_rate, f"AUC {auc:.4f}")
    axes.legend(loc="lower right")
    return figure


@apply_style
def lorenz(source: PredictionSource) -> Figure:
    """Plot the Lorenz curve: cumulative outcome against exposure, by increasing prediction.

    Parameters
    ----------
    source
        A fitted model of a numeric target.
    """
    y_true, y_pred, weight = _compute_rates(_select_labelled_rows(source))
    # Single precision keeps equal rates tied after the multiplication and division by exposure.
    y_pred = y_pred.astype(np.float32)
    exposure_fraction, outcome_fraction = compute_lorenz_curve(y_true, y_pred, weight)
    gini = get_metric("gini")(y_true, y_pred, weight)
    figure, axes = create_figure(
        "fraction of exposure, lowest predictions first", "fraction of the outcome"
    )
    _draw_cumulative_curve(axes, exposure_fraction, outcome_fraction, f"normalised Gini {gini:.3f}")
    axes.legend(loc="upper left")
    return figure


@apply_style
def calibration(source: PredictionSource) -> Figure:
    """Plot the observed frequency against the predicted probability, by decile.

    For a multiclass target, the probability is that of each row's most probable class.

    Parameters
    ----------
    source
        A fitted model of a target with classes.
    """
    scored = _select_labelled_rows(source)
    target = scored.scorer.targets[0]
    y_true = scored.scorer.truths[0]
    probabilities = get_probabilities(scored.raw_predictions[0], target.classes)
    if target.task == "binary":
        probability = probabilities[:, 1]
        event = y_true
    else:
        probability = probabilities.max(axis=1)
        event = probabilities.argmax(axis=1) == y_true
    weight = scored.scorer.weight
    deciles = assign_deciles(probability, weight)
    predicted = np.bincount(deciles, weight * probability) / np.bincount(deciles, weight)
    observed = np.bincount(deciles, weight * event) / np.bincount(deciles, weight)
    figure, axes = create_figure("predicted probability", "observed frequency")
    _draw_diagonal(axes, max(predicted.max(), observed.max()))
    axes.plot(predicted, observed, "o-")
    return figure


@apply_style
def cost_curve(source: PredictionSource, cost: tuple[float, float] = (1, 1)) -> Figure:
    """Plot the mean misclassification cost against the decision threshold.

    Parameters
    ----------
    source
        A fitted model of a binary target.
    cost
        The costs of a false negative and of a false positive.
    """
    false_negative_cost, false_positive_cost = cost
    y_true, probability, weight = _compute_rates(_select_labelled_rows(source))
    negative_weight = weight * (1 - y_true)
    false_negatives = _sum_below_thresholds(probability, weight * y_true)
    false_positives = negative_weight.sum() - _sum_below_thresholds(probability, negative_weight)
    total_cost = false_negative_cost * false_negatives + false_positive_cost * false_positives
    y_label = f"mean cost (FN {false_negative_cost:g}, FP {false_positive_cost:g})"
    figure, axes = create_figure("threshold", y_label)
    axes.plot(np.linspace(0, 1, _THRESHOLD_STEP_COUNT + 1), total_cost / weight.sum())
    axes.axvline(false_positive_cost / sum(cost), linestyle=":", color=GREY)
    return figure


@apply_style
def confusion(source: PredictionSource) -> Figure:
    """Plot the confusion matrix of the 12 most frequent classes, in percent of each true class.

    Parameters
    ----------
    source
        A fitted model of a target with classes.
    """
    percentages, class_names = _compute_confusion_percentages(_select_labelled_rows(source))
    figure, axes = create_figure("predicted class, % of each true class", "true class")
    for (row, column), percentage in np.ndenumerate(percentages):
        if percentage < 0.5:  # it would be shown as 0
            continue
        axes.fill_between(
            [column - 0.5, column + 0.5],
            row - 0.5,
            row + 0.5,
            color=COLOURS[0],
            alpha=percentage / 150,
            linewidth=0,
        )
        axes.text(column, row, f"{percentage:.0f}", ha="center", va="center", color=TEXT_COLOUR)
    labels = [shorten_label(name, 14) for name in class_names]
    ticks = range(len(labels))
    if sum(map(len, labels)) > _MAX_HORIZONTAL_LABEL_LENGTH:
        axes.set_xticks(ticks, labels, rotation=40, ha="right")
    else:
        axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.set(xlim=(-0.5, len(labels) - 0.5), ylim=(len(labels) - 0.5, -0.5))
    return figure


def _select_labelled_rows(source: PredictionSource) -> ScoredPredictions:
    scored = to_evaluation(source).scored
    return scored.take_rows(np.flatnonzero(~np.isnan(scored.scorer.truths[0])))


def _divide_by_exposure(values: np.ndarray | pl.Series, scorer: Scorer) -> np.ndarray:
    totals = np.asarray(values, dtype=np.float64)
    return totals if scorer.exposure is None else totals / scorer.exposure


def _compute_rates(scored: ScoredPredictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return outcomes and predictions per unit of exposure, and weights that include it."""
    scorer = scored.scorer
    y_true = _divide_by_exposure(scorer.truths[0], scorer)
    y_pred = _divide_by_exposure(scored.raw_predictions[0], scorer)
    weight = scorer.weight if scorer.exposure is None else scorer.weight * scorer.exposure
    return y_true, y_pred, weight


def _sum_below_thresholds(probability: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weight of the rows whose `probability` is below each threshold from 0 to 1."""
    bin_indices = (probability.clip(0, 1) * _THRESHOLD_STEP_COUNT).astype(int)
    bin_weights = np.bincount(bin_indices, weight, _THRESHOLD_STEP_COUNT + 1)
    return np.r_[0, bin_weights.cumsum()[:-1]]


def _compute_confusion_percentages(scored: ScoredPredictions) -> tuple[np.ndarray, list[str]]:
    """Return the row-normalised confusion matrix of the most frequent classes, and their names."""
    scorer = scored.scorer.with_metric("accuracy")
    target = scorer.targets[0]
    y_pred = to_metric_input(scored.final_predictions[0], target, scorer.metric)
    matrix = compute_confusion_matrix(scorer.truths[0], y_pred, scorer.weight, len(target.classes))
    class_weights = matrix.sum(axis=1)
    percentages = 100 * matrix / class_weights[:, None].clip(1e-300)
    indices = np.sort(np.argsort(-class_weights, kind="stable")[:_MAX_CLASS_COUNT])
    return percentages[np.ix_(indices, indices)], [target.classes[index] for index in indices]


def _draw_diagonal(axes: Axes, limit: float = 1) -> None:
    axes.plot([0, limit], [0, limit], ":", color=GREY)


def _draw_cumulative_curve(axes: Axes, x: np.ndarray, y: np.ndarray, label: str) -> None:
    """Draw a downsampled curve from (0, 0) to (1, 1), and the diagonal of a random ranking."""
    indices = get_evenly_spaced_indices(len(x), _MAX_POINT_COUNT)
    axes.plot(x[indices], y[indices], label=label)
    _draw_diagonal(axes)
