"""The formulas of the built-in metrics, on arrays. Labels are class codes that start at 0."""

from collections.abc import Callable
from itertools import permutations
from typing import Literal

import numpy as np

from stacking.scoring.objectives import Objective

# Classes count equally, or by their total weight in `y_true`.
type ClassAverage = Literal["macro", "weighted"]
type ClassStatistic = Literal["f1", "precision", "recall", "jaccard"]


def compute_log_loss(y_true: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each row's binary or multiclass log loss."""
    objective = Objective("binary" if probabilities.ndim == 1 else "multiclass")
    return objective.compute_loss(y_true, probabilities)


def compute_brier_score(y_true: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each row's squared error of the probability, summed over several classes."""
    if probabilities.ndim == 1:
        return ((y_true == 1) - probabilities) ** 2
    indicators = np.equal.outer(y_true, np.arange(probabilities.shape[1]))
    return ((indicators - probabilities) ** 2).sum(axis=1)


def _accumulate_by_score(
    scores: np.ndarray, first_values: np.ndarray, second_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cumulative sums of two arrays at each distinct score, in ascending order.

    Both start at 0.
    """
    order = np.argsort(scores)
    sorted_scores = scores[order]
    is_boundary = np.ones(len(scores) + 1, dtype=bool)
    is_boundary[1:-1] = sorted_scores[1:] != sorted_scores[:-1]
    first_sums = np.cumulative_sum(first_values[order], dtype=np.float64, include_initial=True)
    second_sums = np.cumulative_sum(second_values[order], dtype=np.float64, include_initial=True)
    return first_sums[is_boundary], second_sums[is_boundary]


def _count_positives_by_threshold(
    is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of the true and of the false positives, by descending threshold."""
    positive_weight = np.where(is_positive, weight, 0)
    return _accumulate_by_score(-scores, positive_weight, weight - positive_weight)


def _compute_binary_auc(is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> float:
    true_positives, false_positives = _count_positives_by_threshold(is_positive, scores, weight)
    pair_weight = true_positives[-1] * false_positives[-1]
    if not pair_weight:
        return float("nan")
    return float(np.trapezoid(true_positives, false_positives) / pair_weight)


def _compute_binary_precision_recall_area(
    is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray
) -> float:
    true_positives, false_positives = _count_positives_by_threshold(is_positive, scores, weight)
    if not true_positives[-1]:
        return float("nan")
    increments = np.diff(true_positives)
    # Other thresholds add no recall, and their precision may be 0 / 0.
    indices = np.flatnonzero(increments) + 1
    precisions = true_positives[indices] / (true_positives[indices] + false_positives[indices])
    return float((increments[indices - 1] * precisions).sum() / true_positives[-1])


def _average_one_vs_rest(
    compute_binary_score: Callable[[np.ndarray, np.ndarray, np.ndarray], float],
    y_true: np.ndarray,
    probabilities: np.ndarray,
    weight: np.ndarray,
    average: ClassAverage,
) -> float:
    """Return the score of class 1, or the mean over the classes for which it is defined."""
    if np.isnan(probabilities).any():
        return float("nan")
    if probabilities.ndim == 1:
        return compute_binary_score(y_true == 1, probabilities, weight)
    scores = []
    class_weights = []
    for code, column in enumerate(probabilities.T):
        is_positive = y_true == code
        scores.append(compute_binary_score(is_positive, column, weight))
        class_weights.append(weight[is_positive].sum())
    return _average_class_scores(np.array(scores), np.array(class_weights), average)


def _average_class_scores(
    scores: np.ndarray, class_weights: np.ndarray, average: ClassAverage
) -> float:
    """Return the mean of the `scores` that are not NaN."""
    is_defined = ~np.isnan(scores)
    if not is_defined.any():
        return float("nan")
    if average == "macro":
        return float(scores[is_defined].mean())
    return float(np.average(scores[is_defined], weights=class_weights[is_defined]))


def compute_auc(
    y_true: np.ndarray,
    probabilities: np.ndarray,
    weight: np.ndarray,
    *,
    average: ClassAverage = "macro",
) -> float:
    """Return the ROC AUC, as the one-vs-rest average if there are several classes."""
    return _average_one_vs_rest(_compute_binary_auc, y_true, probabilities, weight, average)


def compute_one_vs_one_auc(
    y_true: np.ndarray, probabilities: np.ndarray, weight: np.ndarray, *, average: ClassAverage
) -> float:
    """Return the mean ROC AUC over the ordered pairs of classes."""
    if probabilities.ndim == 1:
        return compute_auc(y_true, probabilities, weight)
    scores = []
    pair_weights = []
    for first_code, second_code in permutations(range(probabilities.shape[1]), 2):
        mask = (y_true == first_code) | (y_true == second_code)
        is_positive = y_true[mask] == first_code
        scores.append(compute_auc(is_positive, probabilities[mask, first_code], weight[mask]))
        pair_weights.append(weight[mask].sum())
    return _average_class_scores(np.array(scores), np.array(pair_weights), average)


def compute_precision_recall_area(
    y_true: np.ndarray, probabilities: np.ndarray, weight: np.ndarray
) -> float:
    """Return the average precision, as the one-vs-rest macro average for several classes."""
    return _average_one_vs_rest(
        _compute_binary_precision_recall_area, y_true, probabilities, weight, "macro"
    )


def compute_lorenz_curve(
    y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cumulative fractions of `weight` and of `y_true`, by ascending `y_pred`.

    Tied predictions form one point. Negative values of `y_true` count as 0.
    """
    cumulative_weight, cumulative_outcome = _accumulate_by_score(
        y_pred, weight, weight * np.maximum(y_true, 0)
    )
    outcome_total = cumulative_outcome[-1] or np.nan
    return cumulative_weight / cumulative_weight[-1], cumulative_outcome / outcome_total


def _compute_lorenz_area(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the area between the Lorenz curve and the diagonal."""
    weight_fractions, outcome_fractions = compute_lorenz_curve(y_true, y_pred, weight)
    return float(0.5 - np.trapezoid(outcome_fractions, weight_fractions))


def compute_normalised_gini(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the Gini coefficient as a fraction of that of a perfect ordering."""
    max_area = _compute_lorenz_area(y_true, y_true, weight)
    if not max_area:
        return float("nan")
    return _compute_lorenz_area(y_true, y_pred, weight) / max_area


def compute_confusion_matrix(
    y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray, min_class_count: int = 2
) -> np.ndarray:
    """Return the total weight of each true class (rows) and predicted class (columns).

    A negative code denotes an unknown class, and its row is skipped.
    """
    is_known = (y_true >= 0) & (y_pred >= 0)
    true_codes = y_true[is_known].astype(np.int64)
    predicted_codes = y_pred[is_known].astype(np.int64)
    max_code = max(int(true_codes.max(initial=0)), int(predicted_codes.max(initial=0)))
    class_count = max(min_class_count, max_code + 1)
    flat_indices = true_codes * class_count + predicted_codes
    totals = np.bincount(flat_indices, weight[is_known], minlength=class_count * class_count)
    return totals.reshape(class_count, class_count)


def compute_f1(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the F1 score of class 1 if no code exceeds 1, and otherwise the macro average."""
    confusion = compute_confusion_matrix(y_true, y_pred, weight)
    if len(confusion) == 2:
        return float(np.nan_to_num(_compute_class_f1(confusion)[1]))
    return compute_macro_f1(y_true, y_pred, weight)


def compute_macro_f1(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the mean F1 score of the classes that occur in `y_true` or in `y_pred`."""
    class_scores = _compute_class_f1(compute_confusion_matrix(y_true, y_pred, weight))
    return float("nan") if np.isnan(class_scores).all() else float(np.nanmean(class_scores))


def _compute_class_f1(confusion: np.ndarray) -> np.ndarray:
    """Return each class's F1 score, or NaN if it is neither true nor predicted."""
    denominators = confusion.sum(axis=0) + confusion.sum(axis=1)
    return 2 * confusion.diagonal() / np.where(denominators > 0, denominators, np.nan)


def compute_class_average(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    weight: np.ndarray,
    *,
    statistic: ClassStatistic,
    average: ClassAverage,
) -> float:
    """Return the mean `statistic` of the classes that occur in `y_true` or in `y_pred`.

    A class whose denominator is 0 scores 0, as in scikit-learn.
    """
    confusion = compute_confusion_matrix(y_true, y_pred, weight)
    correct_weights = confusion.diagonal()
    true_weights = confusion.sum(axis=1)
    predicted_weights = confusion.sum(axis=0)
    total_weights = true_weights + predicted_weights
    denominators = {
        "f1": total_weights / 2,
        "precision": predicted_weights,
        "recall": true_weights,
        "jaccard": total_weights - correct_weights,
    }[statistic]
    scores = correct_weights / np.where(denominators > 0, denominators, 1)
    return _average_class_scores(np.where(total_weights > 0, scores, np.nan), true_weights, average)


def compute_jaccard(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the intersection over union of the true and the predicted rows of class 1."""
    f1_score = compute_f1(y_true, y_pred, weight)
    return f1_score / (2 - f1_score)


def compute_mcc(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the Matthews correlation coefficient, or 0 if either argument has one class."""
    confusion = compute_confusion_matrix(y_true, y_pred, weight / weight.sum())
    true_fractions = confusion.sum(axis=1)
    predicted_fractions = confusion.sum(axis=0)
    true_variance = 1 - true_fractions @ true_fractions
    predicted_variance = 1 - predicted_fractions @ predicted_fractions
    variance_product = true_variance * predicted_variance
    if variance_product > 1e-12:
        covariance = confusion.trace() - true_fractions @ predicted_fractions
        return float(covariance / variance_product**0.5)
    return 0.0


def compute_balanced_accuracy(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the mean recall over the classes that occur in `y_true`."""
    confusion = compute_confusion_matrix(y_true, y_pred, weight)
    class_weights = confusion.sum(axis=1)
    is_present = class_weights > 0
    return float((confusion.diagonal()[is_present] / class_weights[is_present]).mean())


def compute_prediction_rate(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    weight: np.ndarray,
    *,
    true_class: int,
    predicted_class: int,
) -> float:
    """Return the fraction of the binary class `true_class` predicted as `predicted_class`."""
    class_weights = compute_confusion_matrix(y_true, y_pred, weight)[true_class, :2]
    weight_sum = class_weights.sum()
    return float(class_weights[predicted_class] / weight_sum) if weight_sum else float("nan")


def compute_precision(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the fraction of the rows predicted as class 1 that belong to it."""
    class_weights = compute_confusion_matrix(y_true, y_pred, weight)[:2, 1]
    weight_sum = class_weights.sum()
    return float(class_weights[1] / weight_sum) if weight_sum else float("nan")


def compute_squared_correlation(
    y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray
) -> float:
    """Return the squared Pearson correlation, or 0 if either argument is constant."""
    if not (np.ptp(y_pred) and np.ptp(y_true)):
        return 0.0
    covariance = np.cov(y_true, y_pred, aweights=weight, ddof=0)
    return float(covariance[0, 1] ** 2 / covariance.diagonal().prod())


def compute_quadratic_kappa(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return Cohen's kappa with quadratic weights."""
    confusion = compute_confusion_matrix(y_true, y_pred, weight / weight.sum())
    codes = np.arange(len(confusion))
    penalties = np.subtract.outer(codes, codes) ** 2
    expected_confusion = np.outer(confusion.sum(axis=1), confusion.sum(axis=0))
    expected_penalty = (penalties * expected_confusion).sum()
    if not expected_penalty:
        return 0.0
    return float(1 - (penalties * confusion).sum() / expected_penalty)


def rank_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return each row's class codes in descending order of probability."""
    if probabilities.ndim == 1:
        probabilities = np.c_[1 - probabilities, probabilities]
    return np.argsort(-probabilities, axis=1, kind="stable")


def compute_average_precision(
    y_true: np.ndarray, probabilities: np.ndarray, *, top_k: int
) -> np.ndarray:
    """Return each row's reciprocal rank of the true class, or 0 if that rank exceeds `top_k`."""
    is_true_class = rank_classes(probabilities)[:, :top_k] == y_true[:, None]
    reciprocal_ranks = 1 / np.arange(1, is_true_class.shape[1] + 1)
    return is_true_class @ reciprocal_ranks


def compute_misclassification_cost(
    y_true: np.ndarray, y_pred: np.ndarray, *, costs: tuple[float, float]
) -> np.ndarray:
    """Return each row's cost, given the `costs` of a false negative and of a false positive."""
    false_negative_cost, false_positive_cost = costs
    error_costs = np.where(y_true == 1, false_negative_cost, false_positive_cost)
    return np.where(y_true == y_pred, 0, error_costs)


def compute_squared_log_error(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return each row's squared error on the log1p scale. Negative predictions count as 0."""
    return (np.log1p(y_true) - np.log1p(np.maximum(y_pred, 0))) ** 2


def compute_r2(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the coefficient of determination, or NaN if `y_true` is constant."""
    if not np.ptp(y_true[weight > 0]):
        return float("nan")
    variance = np.average((y_true - np.average(y_true, weights=weight)) ** 2, weights=weight)
    return float(1 - np.average((y_true - y_pred) ** 2, weights=weight) / variance)


def compute_explained_variance(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the coefficient of determination after removing the mean error."""
    return compute_r2(y_true, y_pred + np.average(y_true - y_pred, weights=weight), weight)


def compute_median_error(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
    """Return the weighted median of the absolute errors: the midpoint, if it is an interval."""
    errors = np.abs(y_true - y_pred)
    lower_median = np.quantile(errors, 0.5, weights=weight, method="inverted_cdf")
    upper_median = -np.quantile(-errors, 0.5, weights=weight, method="inverted_cdf")
    return float(lower_median + upper_median) / 2


def compute_relative_weights(y_true: np.ndarray) -> np.ndarray:
    """Return 1 / |`y_true`|, which is kept finite at 0 as in scikit-learn."""
    return 1 / np.maximum(np.abs(y_true), np.finfo(np.float64).eps)


def compute_relative_error(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return each row's absolute error as a fraction of its label."""
    return np.abs(y_true - y_pred) * compute_relative_weights(y_true)


def compute_relative_median(y_true: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the constant that minimises the mean relative error."""
    relative_weight = weight * compute_relative_weights(y_true)
    return Objective("absolute").compute_best_constant(y_true, relative_weight)


def compute_log1p_mean(y_true: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the constant that minimises the squared log error."""
    return np.expm1(np.average(np.log1p(y_true), weights=weight))


def compute_non_negative_mean(y_true: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the constant that minimises a deviance, in which negative labels count as 0."""
    return np.asarray(np.average(np.maximum(y_true, 0), weights=weight))
