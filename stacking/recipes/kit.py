"""Recipe settings: the learners, encoders and constraints that a recipe's stages share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from stacking.encoders.search import Search
from stacking.learners.base import get_capabilities
from stacking.learners.constant import Constant
from stacking.learners.glm.learner import GLM
from stacking.learners.trees.lightgbm import LightGBM
from stacking.scoring.objectives import Objective
from stacking.steps.stage import Stage
from stacking.tables.column_names import make_unique_name

MAX_CHEAP_LEARNER_COUNT = 2


@dataclass(frozen=True)
class Kit:
    """Recipe settings, which all stages of a recipe share.

    Parameters
    ----------
    learners
        The learners that each stage blends.
    prepare
        The encoders and scikit-learn transformers of each stage.
    rising
        Numeric columns in which the prediction must be monotonically increasing.
    falling
        Numeric columns in which the prediction must be monotonically decreasing.
    lean
        Whether to omit the alternative steps, and the selection among them on inner folds.
    taken
        Reserved names that no step may have, such as the table's columns.
    compare_baseline
        Whether a `lean` recipe still predicts the baseline unless inner folds show it is worse.
    portfolio
        Whether `learners` are a portfolio, as in `Stage`.
    """

    learners: Sequence[Any] = field(default_factory=lambda: [LightGBM(learning_rate=0.05)])
    prepare: Sequence[Any] = ()
    rising: Sequence[str] = ()
    falling: Sequence[str] = ()
    lean: bool = False
    taken: Sequence[str] = ()
    compare_baseline: bool = False
    portfolio: bool = False

    @property
    def is_single_glm(self) -> bool:
        """Whether the only learner is a `GLM`, so that recipes build one multiplicative model."""
        return len(self.learners) == 1 and isinstance(self.learners[0], GLM)

    def make_step_name(self, *parts: str) -> str:
        """Join `parts` with underscores into a step name that is not in `taken`."""
        return make_unique_name("_".join(parts), self.taken)

    def build_stage(
        self, name: str, target: str | pl.Expr, objective: str, **stage_options: Any
    ) -> Stage:
        """Build a stage with these settings. `stage_options` override them."""
        learners = self.learners
        if Objective.from_name(objective).has_log_link:
            supported_learners = [
                learner for learner in learners if get_capabilities(learner).supports_log_link
            ]
            learners = supported_learners or learners
        defaults: dict[str, Any] = {
            "prepare": self.prepare,
            "rising": self.rising,
            "falling": self.falling,
            "portfolio": self.portfolio,
        }
        return Stage(name, target, learners, objective=objective, **(defaults | stage_options))

    def build_constant_stage(
        self, name: str, target: str | pl.Expr, objective: str, **stage_options: Any
    ) -> Stage:
        """Build a stage without features, which predicts the best constant."""
        return Stage(name, target, [Constant()], objective=objective, features=[], **stage_options)

    def with_cheap_learners(self) -> Kit:
        """Return the settings for a minor stage: only fast learners, and no feature search."""
        cheap_learners = [
            learner for learner in self.learners if get_capabilities(learner).is_cheap
        ]
        encoders = [
            Search(combinations=0, numbers=0) if isinstance(encoder, Search) else encoder
            for encoder in self.prepare
        ]
        learners = cheap_learners[:MAX_CHEAP_LEARNER_COUNT] or self.learners[:1]
        return replace(self, learners=learners, prepare=encoders)
