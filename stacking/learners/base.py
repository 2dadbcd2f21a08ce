"""The learner protocol, and the types that a learner receives."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from stacking.scoring.objectives import Objective
from stacking.tables.matrix import FeatureMatrix


@dataclass(frozen=True)
class LabelledData:
    """Features with labels, sample weights and group IDs.

    Class labels are codes from 0, and training weights have a mean of 1.
    """

    x: FeatureMatrix
    y: np.ndarray
    weight: np.ndarray
    group: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def take_rows(self, rows: np.ndarray) -> LabelledData:
        """Return the rows that an index array or a Boolean mask selects."""
        return LabelledData(
            x=self.x.take_rows(rows),
            y=self.y[rows],
            weight=self.weight[rows],
            group=self.group[rows],
        )

    def compute_mean_loss(self, objective: Objective, prediction: np.ndarray) -> float:
        """Return the weighted mean loss of `prediction`."""
        return float(np.average(objective.compute_loss(self.y, prediction), weights=self.weight))


class EarlyStoppingMonitor(Protocol):
    """Validation sets, and the stopping rule to which a learner reports its losses on them."""

    sets: list[LabelledData]

    def record(self, losses: list[float], patience: int) -> bool:
        """Record each set's mean loss at the next size, and return whether to continue."""


# Set by the scheduler in the thread of a task, so that fits inside encoders have its deadline too.
current_overdue_check: ContextVar[Callable[[], bool] | None] = ContextVar(
    "current_overdue_check", default=None
)


class DeadlineExceededError(Exception):
    """Ends a fit whose deadline has passed. The scheduler then drops its member."""


@dataclass(frozen=True)
class FitContext:
    """The inputs of one fit. It runs until `watch` stops it, or without a monitor, to `size`.

    A learner uses `seed` unless its settings contain one, which it passes through `derive_seed`.
    """

    data: LabelledData
    objective: Objective
    size: int
    watch: EarlyStoppingMonitor | None = None
    seed: int = 0
    threads: int = 1
    repeat_index: int = 0  # distinguishes the fits that `Seeds` averages
    # None without a time limit.
    is_overdue: Callable[[], bool] | None = field(default_factory=current_overdue_check.get)

    @property
    def validation_sets(self) -> list[LabelledData]:
        """The sets of the early-stopping monitor, if there is one."""
        return self.watch.sets if self.watch else []

    def check_deadline(self) -> None:
        """Raise `DeadlineExceededError` if the fit is overdue. Call it between iterations."""
        if self.is_overdue and self.is_overdue():
            raise DeadlineExceededError

    def derive_seed(self, configured_seed: int) -> int:
        """Return `configured_seed` for the first repeat, and a different seed for each other."""
        return int(configured_seed) ^ self.repeat_index


class FittedLearner(Protocol):
    """A fitted model that can predict at any size up to the one that it reached."""

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the probabilities or means of the model truncated to `size`."""


@runtime_checkable
class Learner(Protocol):
    """The settings of a model. Its size is a tree count, a step of a penalty path, or always 1.

    The model at a given size must depend neither on later iterations nor on the validation sets,
    so that one fit can serve two outer folds without leakage.

    A learner may also have a `capabilities` attribute and a `check_stage` method: see
    `get_capabilities` and `check_learner_in_stage`.
    """

    @property
    def name(self) -> str:
        """The name of its predictions and of its blend weight."""

    @property
    def size(self) -> int:
        """The size to use without early stopping."""

    @property
    def watches(self) -> bool:
        """Whether early stopping selects the size."""

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        """Raise a `StackingError` if `objective` or `x` is not supported. `x` has no rows."""

    def fit(self, training: FitContext) -> FittedLearner:
        """Fit a model to `training.data`."""


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """The properties of a learner that recipes, scheduling and reports depend on."""

    uses_features: bool = True  # False for a baseline that predicts a constant
    supports_log_link: bool = True
    supports_monotone_constraints: bool = True
    is_cheap: bool = False  # whether recipes keep it in stages with few rows or little to add
    is_booster: bool = False  # whether its size is a tree count, whose optimum grows with the rows


def get_capabilities(learner: object) -> Capabilities:
    """Return the `capabilities` attribute of `learner`, or the defaults if it has none.

    The attribute is not part of `Learner`, because a class that fails that protocol's check is
    treated as a scikit-learn estimator.
    """
    return getattr(learner, "capabilities", Capabilities())


@dataclass(frozen=True, kw_only=True)
class StageSummary:
    """What is known about a stage before its first fit, besides its input columns."""

    objective: Objective
    y: np.ndarray  # the labels of its training rows; empty if they depend on an earlier step
    has_weights: bool
    has_encoders: bool

    @classmethod
    def from_labels(
        cls, objective: Objective, y: np.ndarray, weight: np.ndarray, has_encoders: bool
    ) -> StageSummary:
        """Summarise the rows that have a positive `weight`. `y` is empty if it is not known yet."""
        is_training_row = weight > 0
        weights = weight[is_training_row]
        return cls(
            objective=objective,
            y=y[is_training_row] if len(y) else y,
            has_weights=bool((weights != weights[:1]).any()),
            has_encoders=has_encoders,
        )


def check_learner_in_stage(learner: object, stage: StageSummary) -> None:
    """Call the optional `check_stage` method of `learner`, which may raise a `StackingError`."""
    if hasattr(learner, "check_stage"):
        learner.check_stage(stage)


def get_monotone_constraints(x: FeatureMatrix) -> list[int]:
    """Return each column's constraint: 1 for increasing, -1 for decreasing, 0 for none."""
    return [column.monotone_constraint for column in x.columns]


def compute_intercept(training: FitContext) -> np.ndarray:
    """Return the initial prediction on the link scale, excluding the offset."""
    data = training.data
    objective = training.objective
    intercept = objective.apply_link(objective.compute_best_constant(data.y, data.weight))
    if data.x.offset is None:
        return np.asarray(intercept)
    offset_predictions = objective.apply_inverse_link(data.x.offset)
    offset_constant = objective.compute_best_constant(offset_predictions, data.weight)
    return np.asarray(intercept - objective.apply_link(offset_constant))


def compute_base_margins(x: FeatureMatrix, intercept: np.ndarray) -> np.ndarray:
    """Return each row's initial prediction on the link scale: `intercept` plus its offset."""
    margins = np.zeros((len(x), *intercept.shape)) + intercept
    return margins if x.offset is None else margins + x.offset


def sample_training_rows(training: FitContext, max_row_count: int) -> LabelledData:
    """Return a random sample of at most `max_row_count` training rows that has every class."""
    data = training.data
    if len(data) <= max_row_count:
        return data
    row_indices = np.random.default_rng(training.seed).permutation(len(data))
    if training.objective.is_classification:
        first_index_per_class = np.unique(data.y, return_index=True)[1]
        row_indices = np.r_[first_index_per_class, row_indices]
    return data.take_rows(np.unique(row_indices[:max_row_count]))
