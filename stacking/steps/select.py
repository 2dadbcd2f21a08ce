"""Model selection between steps, on inner predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import multimode

import polars as pl

from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import OutputKind, infer_output_kind
from stacking.scoring.scorer import Scorer
from stacking.scoring.selection import select_by_standard_error_rule
from stacking.scoring.targets import Target
from stacking.serialization.registry import storable
from stacking.steps.base import Rule, get_step_target


@storable
@dataclass(frozen=True)
class Select(Rule):
    """A step that passes on the simplest of several steps whose score is close to the best.

    Parameters
    ----------
    name
        The name of its prediction column.
    among
        The names of the candidate steps, from the simplest to the most complex.
    margin
        The first candidate within this many paired standard errors of the best is selected.
    target
        The target to compute the stack's metric on. The default is all targets.
    """

    among: Sequence[str]
    margin: float = 1.0
    target: str | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(self.among)

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        get_step_target(self, self.target, targets)

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> str:
        scorer = scorer.select_target(self.target)
        has_labels = infer_output_kind(table[self.among[0]]) is OutputKind.LABEL
        if not has_labels and not scorer.targets[0].current:
            scorer = scorer.with_probability_metric()
        candidates = [[table[name]] * len(scorer.targets) for name in self.among]
        return self.among[select_by_standard_error_rule(candidates, scorer, self.margin)]

    def apply(self, state: str, table: pl.DataFrame) -> pl.Series:
        return table[state]

    def merge(self, states: Sequence[str]) -> str:
        """Return the most frequently selected step, and the simplest of those in a tie."""
        return min(multimode(states), key=self.among.index)
