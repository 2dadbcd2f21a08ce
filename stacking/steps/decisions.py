"""Steps that convert one target's probabilities or scores to labels."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import OutputKind, get_probabilities, infer_output_kind
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.serialization.registry import storable
from stacking.steps.base import Rule, get_step_target
from stacking.tables.categories import to_label_column

_COORDINATE_SEARCH_PASS_COUNT = 3


@storable
@dataclass(frozen=True)
class DecisionState:
    """The classes of a decision, and its thresholds or class weights."""

    classes: tuple[str, ...]
    parameters: np.ndarray


@dataclass(frozen=True)
class Decision(Rule):
    """Converts the step `of` to labels of `target`, which is the stack's first by default."""

    of: str
    _: KW_ONLY
    target: str | None = None
    decides = True

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.of,)

    @property
    def source_step(self) -> str:
        return self.of

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        target = get_step_target(self, self.target, targets)
        if not target.classes:
            raise StackingError(
                f"{type(self).__name__} {self.name!r} decides between classes, but its target "
                f"{target.name!r} is numeric. Remove the step, or set the stack's `task`."
            )

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> DecisionState:
        scorer = scorer.select_target(self.target or scorer.targets[0].name)
        classes = scorer.targets[0].classes
        labelled_rows = np.flatnonzero(~np.isnan(scorer.truths[0]))
        scorer = scorer.take_rows(labelled_rows)
        if scorer.metric.reads != "label":
            scorer = scorer.with_metric("accuracy")
        parameters = self.fit_parameters(table[self.of].gather(labelled_rows), scorer)
        return DecisionState(classes, np.asarray(parameters, dtype=np.float64))

    @abstractmethod
    def fit_parameters(self, column: pl.Series, scorer: Scorer) -> np.ndarray | float:
        """Return the parameters for the predictions `column`. `scorer` has one target."""

    def merge(self, states: Sequence[DecisionState]) -> DecisionState:
        medians = np.median([state.parameters for state in states], axis=0)
        return DecisionState(states[0].classes, np.asarray(medians))


@storable
@dataclass(frozen=True)
class Cutoff(Decision):
    """A step that predicts the positive class where its probability exceeds a threshold.

    Parameters
    ----------
    name
        The name of its label column.
    of
        The step that predicts the probability.
    at
        The threshold; or "corner", the point nearest to the ROC curve's top left corner; or
        "metric", the best threshold for the stack's metric, or for accuracy if that metric does
        not read labels.
    cost
        The costs of a false negative and of a false positive. They set the threshold instead.
    target
        The target that is decided. The default is the stack's first.
    """

    at: float | Literal["corner", "metric"] = 0.5
    cost: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.at, Real) and self.at not in ("corner", "metric"):
            raise StackingError(
                f"Cutoff {self.name!r} has at={self.at!r}. Give a number, 'corner' or 'metric'."
            )

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        super().validate_targets(targets, objectives)
        target = get_step_target(self, self.target, targets)
        if len(target.classes) > 2:
            raise StackingError(
                f"Cutoff {self.name!r} needs a binary target, but {target.name!r} has "
                f"{len(target.classes)} classes. Use MostLikely or CutPoints."
            )

    @property
    def learns(self) -> bool:
        return self.cost is None and isinstance(self.at, str)

    def fit_parameters(self, column: pl.Series, scorer: Scorer) -> float:
        if self.cost:
            return self.cost[1] / sum(self.cost)
        if not isinstance(self.at, str):
            return self.at
        probability = column.to_numpy()
        (y_true,) = scorer.truths
        if len(np.unique(y_true)) < 2:
            return 0.5
        if self.at == "corner":
            return _find_roc_corner(y_true, probability, scorer.weight)
        # Quantiles among the positive rows keep the grid fine where they are rare.
        levels = np.linspace(0, 1, 51)
        quantiles = [
            np.quantile(probability, levels),
            np.quantile(probability[y_true == 1], levels),
        ]
        thresholds = np.unique(np.concatenate([[0.0], *quantiles]))
        return float(max(thresholds, key=lambda value: _score_labels(scorer, probability > value)))

    def apply(self, state: DecisionState, table: pl.DataFrame) -> pl.Series:
        return to_label_column(table[self.of].to_numpy() > state.parameters, state.classes)


@storable
@dataclass(frozen=True)
class MostLikely(Decision):
    """A step that predicts the most probable class.

    Parameters
    ----------
    name
        The name of its label column.
    of
        The step that predicts the class probabilities.
    tuned
        Whether to weight rare classes up, as far as that improves the stack's metric.
    target
        The target that is decided. The default is the stack's first.
    """

    tuned: bool = False

    @property
    def learns(self) -> bool:
        return self.tuned

    def fit_parameters(self, column: pl.Series, scorer: Scorer) -> np.ndarray:
        classes = scorer.targets[0].classes
        if not self.tuned:
            return np.ones(len(classes))
        probabilities = get_probabilities(column, classes)
        priors = np.average(probabilities, axis=0, weights=scorer.weight)
        priors = np.maximum(priors, 1 / len(probabilities))
        return max(
            (priors**-power for power in np.linspace(0, 1, 11)),
            key=lambda weights: _score_labels(scorer, (probabilities * weights).argmax(axis=1)),
        )

    def apply(self, state: DecisionState, table: pl.DataFrame) -> pl.Series:
        probabilities = get_probabilities(table[self.of], state.classes)
        return to_label_column((probabilities * state.parameters).argmax(axis=1), state.classes)


@storable
@dataclass(frozen=True)
class CutPoints(Decision):
    """A step that predicts ordinal classes, with the best thresholds for the stack's metric.

    Parameters
    ----------
    name
        The name of its label column.
    of
        The step that predicts a score, or class probabilities, whose expected rank is used.
    target
        The target that is decided. The default is the stack's first.
    """

    def fit_parameters(self, column: pl.Series, scorer: Scorer) -> np.ndarray:
        classes = scorer.targets[0].classes
        ranks = _compute_expected_rank(column, classes)
        fractions = [np.mean(scorer.truths[0] <= code) for code in range(len(classes) - 1)]
        thresholds = np.quantile(ranks, fractions)
        grid = np.quantile(ranks, np.linspace(0, 1, 61))
        for _ in range(_COORDINATE_SEARCH_PASS_COUNT):
            for index in range(len(thresholds)):
                others = np.delete(thresholds, index)
                thresholds = max(
                    (np.sort(np.append(others, value)) for value in (thresholds[index], *grid)),
                    key=lambda candidate: _score_labels(scorer, np.searchsorted(candidate, ranks)),
                )
        return thresholds

    def apply(self, state: DecisionState, table: pl.DataFrame) -> pl.Series:
        ranks = _compute_expected_rank(table[self.of], state.classes)
        return to_label_column(np.searchsorted(state.parameters, ranks), state.classes)


def _score_labels(scorer: Scorer, class_codes: np.ndarray) -> float:
    """Return the metric of the predicted `class_codes`, signed so that higher is better."""
    score = scorer.metric(scorer.truths[0], class_codes.astype(np.float64), scorer.weight)
    return score if scorer.metric.higher_is_better else -score


def _find_roc_corner(y_true: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> float:
    from sklearn.metrics import roc_curve

    false_rates, true_rates, thresholds = roc_curve(y_true, probability, sample_weight=weight)
    threshold = thresholds[np.argmin(false_rates**2 + (1 - true_rates) ** 2)]
    # `roc_curve` counts a probability equal to the threshold as positive, and `Cutoff` does not.
    return float(np.nextafter(min(threshold, 1), 0))


def _compute_expected_rank(column: pl.Series, classes: Sequence[str]) -> np.ndarray:
    if infer_output_kind(column) is OutputKind.CLASS_PROBABILITIES:
        return get_probabilities(column, classes) @ np.arange(len(classes))
    return column.to_numpy()
