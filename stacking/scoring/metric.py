"""The `Metric` class: a score, and the properties that recipes depend on."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable

type MetricFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
type PerRowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]

NUMERIC_TASKS = ("regression", "count", "amount")


@storable
@dataclass(frozen=True)
class Metric:
    """An evaluation metric, with the properties that recipes, baselines and blends depend on.

    Give either `function` or `per_row`. Classes are numbered from 0, in sorted order. A metric
    that has the name of a built-in one, and sets no keyword-only parameter, takes those parameters
    from the built-in one.

    Parameters
    ----------
    name
        The name in scores and reports.
    function
        `function(y_true, y_pred, weight)`, which returns the score.
    per_row
        `per_row(y_true, y_pred)`, which returns one value per row. The score is their weighted
        mean.
    higher_is_better
        Whether the score is maximised.
    reads
        What `y_pred` holds: values, probabilities or class codes.
    root
        Whether the score is the square root of the mean of `per_row`.
    on_rate
        Whether labels and predictions are divided by the exposure, and weighted by it.
    objective
        The stage objective that optimises the metric, such as "absolute" or "tweedie:1.3".
        Recipes train numeric targets with it, and `stacking blend` fits weights with it.
    log_target
        Whether `objective` applies to `log1p` of the target.
    is_deviance
        Whether the metric is a deviance, which needs positive predictions.
    best_constant
        `best_constant(y_true, weight)`, which returns the baseline's prediction of a value. The
        default is the weighted mean.
    supported_tasks
        The tasks that the metric is limited to. By default, `reads` determines them.
    default_task
        The task of a numeric target if none is given. By default, its values determine it.
    needs_two_classes
        Whether the metric is defined for exactly two classes.
    target_domain
        The numeric labels for which the metric is defined.
    decision
        How recipes turn probabilities into labels, if `reads` is "label": by a threshold or class
        factors tuned for the metric, by the most probable class, or by cut points between ordered
        classes.
    costs
        The costs of a false negative and of a false positive. They set the decision threshold.
    top_k
        The number of most probable labels that the submission lists for each row.
    blend_on_ranks
        Whether `stacking blend` averages the ranks of binary predictions.
    joint_targets
        Whether a row counts as correct only if the labels of all its targets are correct.
    is_relative
        Whether errors are divided by the absolute label, which must not be 0. `objective` then
        applies with the weight 1 / |label|.
    """

    name: str
    function: MetricFunction | None = None
    per_row: PerRowLoss | None = None
    higher_is_better: bool = False
    reads: Literal["value", "probability", "label"] = "value"
    root: bool = False
    on_rate: bool = False
    # Pickles of 0.1.0 lack these fields and read the class attributes, so none may use a factory.
    _: KW_ONLY
    objective: str | None = None
    log_target: bool = False
    is_deviance: bool = False
    best_constant: Callable[[np.ndarray, np.ndarray], np.ndarray | float] | None = None
    supported_tasks: tuple[str, ...] | None = None
    default_task: str | None = None
    needs_two_classes: bool = False
    target_domain: Literal["real", "non_negative", "positive"] = "real"
    decision: Literal["tuned", "most_probable", "cut_points"] = "tuned"
    costs: tuple[float, float] | None = None
    top_k: int | None = None
    blend_on_ranks: bool = False
    joint_targets: bool = False
    is_relative: bool = False

    def __call__(self, truth: np.ndarray, prediction: np.ndarray, weight: np.ndarray) -> float:
        """Return the score of `prediction` against the labels `truth`."""
        if self.function:
            return float(self.function(truth, prediction, weight))
        assert self.per_row
        mean = float(np.average(self.per_row(truth, prediction), weights=weight))
        return mean**0.5 if self.root else mean

    @property
    def is_regression_loss(self) -> bool:
        """Whether `objective` is a loss for numeric targets."""
        if self.objective is None:
            return False
        return not Objective.from_name(self.objective).is_classification

    def supports_task(self, task: str) -> bool:
        """Return whether the metric can score a target whose task is `task`."""
        if self.supported_tasks is not None:
            return task in self.supported_tasks
        if task == "binary":
            return True
        if task == "multiclass":
            # A function may accept a matrix of probabilities whatever `reads` says.
            return self.reads != "value" or self.function is not None
        if task == "change":
            return self.reads == "label"
        return self.reads == "value"
