"""The base class of learners that wrap another learner."""

from dataclasses import dataclass, replace
from typing import Any

from stacking.learners.base import (
    Capabilities,
    Learner,
    StageSummary,
    check_learner_in_stage,
    get_capabilities,
)
from stacking.learners.estimator import to_learner
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import FeatureMatrix


@dataclass(frozen=True)
class MetaLearner:
    """A wrapper that delegates all but `fit` to `learner`, a learner or scikit-learn estimator."""

    learner: Any

    @property
    def wrapped_learner(self) -> Learner:
        """The wrapped learner, with a scikit-learn estimator adapted to the protocol."""
        return to_learner(self.learner)

    @property
    def name(self) -> str:
        return self.wrapped_learner.name

    @property
    def size(self) -> int:
        return self.wrapped_learner.size

    @property
    def watches(self) -> bool:
        return self.wrapped_learner.watches

    @property
    def capabilities(self) -> Capabilities:
        """Those of the wrapped learner, except for its cost: a wrapper may fit it many times."""
        return replace(get_capabilities(self.learner), is_cheap=False)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        self.wrapped_learner.check(objective, x)

    def check_stage(self, stage: StageSummary) -> None:
        check_learner_in_stage(self.wrapped_learner, stage)
