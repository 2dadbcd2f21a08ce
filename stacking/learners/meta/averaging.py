"""Averages of several fits of one learner: with different seeds, or on bootstrap samples."""

from dataclasses import dataclass, field, replace

import numpy as np

from stacking.learners.base import EarlyStoppingMonitor, FitContext, FittedLearner, LabelledData
from stacking.learners.constant import Constant
from stacking.learners.meta.base import MetaLearner
from stacking.learners.validation import check_positive_integer
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True)
class AveragedModel:
    """The mean of `models`.

    If `member_size` is set, `size` is the number of models to average. Otherwise all are averaged,
    and `size` is passed on to them.
    """

    models: tuple[FittedLearner, ...]
    member_size: int | None = None

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        models = self.models[:size] if self.member_size else self.models
        return np.mean([model.predict(x, self.member_size or size) for model in models], axis=0)

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the first model's feature importance, or an empty array if it has none."""
        first_model = self.models[0]
        if not hasattr(first_model, "compute_importance"):
            return np.zeros(0)
        return first_model.compute_importance(x, self.member_size or size)


@dataclass
class _IterationCounter:
    """A monitor that delegates to `monitor` and counts the iterations."""

    monitor: EarlyStoppingMonitor
    sets: list[LabelledData]
    iteration_count: int = 0

    def record(self, losses: list[float], patience: int) -> bool:
        self.iteration_count += 1
        return self.monitor.record(losses, patience)


@dataclass
class _IterationLimit:
    """A monitor without validation sets that stops after a fixed number of iterations."""

    remaining_count: int
    sets: list[LabelledData] = field(default_factory=list)

    def record(self, losses: list[float], patience: int) -> bool:
        self.remaining_count -= 1
        return self.remaining_count > 0


@storable
@dataclass(frozen=True)
class Seeds(MetaLearner):
    """The mean of several fits of a learner with different seeds. The first selects the size.

    Parameters
    ----------
    learner
        A learner or a scikit-learn estimator. If it has its own seed, the first fit uses that
        seed, and the others use seeds derived from it.
    n
        The number of fits.
    """

    n: int = 3

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        check_positive_integer(self, "n", self.n)
        super().check(objective, x)

    def fit(self, training: FitContext) -> AveragedModel:
        learner = self.wrapped_learner
        counter = _IterationCounter(training.watch, training.watch.sets) if training.watch else None
        models = [learner.fit(replace(training, watch=counter))]
        for index in range(1, self.n):
            limit = _IterationLimit(counter.iteration_count) if counter else None
            context = replace(training, watch=limit, seed=training.seed ^ index, repeat_index=index)
            models.append(learner.fit(context))
        return AveragedModel(tuple(models))


@storable
@dataclass(frozen=True)
class Bagged(MetaLearner):
    """The mean of several fits of a learner, each on a bootstrap sample of whole groups.

    Parameters
    ----------
    learner
        A learner or a scikit-learn estimator. It is fitted without early stopping.
    n
        The number of bootstrap samples.
    """

    n: int = 25

    @property
    def watches(self) -> bool:
        return False

    @property
    def name(self) -> str:
        return f"bagged_{self.wrapped_learner.name}"

    @property
    def size(self) -> int:
        return self.n

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        check_positive_integer(self, "n", self.n)
        super().check(objective, x)

    def fit(self, training: FitContext) -> AveragedModel:
        learner = self.wrapped_learner
        rng = np.random.default_rng(training.seed)
        group_indices = np.unique(training.data.group, return_inverse=True)[1]
        models = []
        for index in range(training.size):
            sample = _draw_bootstrap_sample(training, group_indices, rng)
            member = learner if np.ptp(sample.y) > 0 else Constant()
            seed = training.seed ^ index
            models.append(member.fit(replace(training, data=sample, size=learner.size, seed=seed)))
        return AveragedModel(tuple(models), learner.size)


def _draw_bootstrap_sample(
    training: FitContext, group_indices: np.ndarray, rng: np.random.Generator
) -> LabelledData:
    """Sample groups with replacement, and add one row of each class that the sample lacks."""
    data = training.data
    group_count = group_indices.max() + 1
    sampled_groups = rng.integers(group_count, size=group_count)
    repeat_counts = np.bincount(sampled_groups, minlength=group_count)[group_indices]
    if training.objective.is_classification:
        first_index_per_class = np.unique(data.y, return_index=True)[1]
        is_class_missing = np.bincount(data.y.astype(int), repeat_counts) == 0
        repeat_counts[first_index_per_class[is_class_missing]] = 1
    return data.take_rows(np.repeat(np.arange(len(data)), repeat_counts))
