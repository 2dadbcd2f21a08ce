"""Deciding for each target separately whether its value changes, and to what."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import polars as pl

from stacking.scoring.predictions import get_probabilities
from stacking.scoring.scorer import Scorer
from stacking.scoring.selection import select_by_standard_error_rule
from stacking.serialization.registry import storable
from stacking.steps.base import Rule
from stacking.steps.decisions import DecisionState
from stacking.tables.categories import encode_categories, to_label_column

# A threshold that no probability exceeds.
NEVER_CHANGE = 2.0
# The candidate thresholds for P(most probable other class) - P(current class).
_CANDIDATE_MARGINS = (0.5, 0.3, 0.2, 0.1, 0.05, 0.0)


@storable
@dataclass(frozen=True)
class Change:
    """A target that has a current value, and the steps that predict its next value.

    Parameters
    ----------
    target
        The outcome column with the next value.
    current
        The column with the current value.
    gate
        The step that predicts the probability of a change. With None, `chooser` predicts the
        target directly.
    chooser
        The step that predicts the new value, given a change. Two classes need none.
    earlier
        The columns with its previous values, the latest first.
    """

    target: str
    current: str
    gate: str | None
    chooser: str | None = None
    earlier: Sequence[str] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.current, *filter(None, [self.gate, self.chooser]))

    def get_current_codes(self, table: pl.DataFrame, classes: tuple[str, ...]) -> np.ndarray:
        """Return the current value's class code, or -1 if it is missing or unknown."""
        codes = encode_categories(table[self.current], classes)
        return np.nan_to_num(codes, nan=-1).astype(np.int64)

    def compute_probabilities(self, table: pl.DataFrame, classes: tuple[str, ...]) -> np.ndarray:
        """Return the probability of each class as the next value, with shape (rows, classes)."""
        if self.gate is None:
            return get_probabilities(table[str(self.chooser)], classes)
        is_current = self.get_current_codes(table, classes)[:, None] == np.arange(len(classes))
        gate = table[self.gate].to_numpy()
        change_probability = np.where(is_current.any(axis=1), gate, 1.0)[:, None]
        chooser_probabilities = (
            get_probabilities(table[self.chooser], classes) + 1e-12 if self.chooser else 1.0
        )
        chooser_probabilities = np.where(is_current, 0.0, chooser_probabilities)
        new_value_probabilities = (
            change_probability
            * chooser_probabilities
            / chooser_probabilities.sum(axis=1, keepdims=True)
        )
        return np.where(is_current, 1 - change_probability, new_value_probabilities)

    def get_classes(self, scorer: Scorer) -> tuple[str, ...]:
        return scorer.select_target(self.target).targets[0].classes


def to_plan_column(changes: Sequence[Change], labels: Sequence[pl.Series]) -> pl.Series:
    """Combine one label column per target into a plan, which is a struct column."""
    columns = {change.target: column for change, column in zip(changes, labels, strict=True)}
    return pl.DataFrame(columns).to_struct()


@storable
@dataclass(frozen=True)
class ChangeOrStay(Rule):
    """A step that decides the next value of each target separately.

    A target changes where another value is more probable than the current one by a margin that
    the inner folds select. It never changes if no margin clearly improves the score.

    Parameters
    ----------
    name
        The name of its prediction column.
    changes
        A `Change` for each target.
    cutoffs
        A fixed threshold for each target. The target then takes its chooser's most probable
        value wherever its gate exceeds the threshold.
    """

    changes: Sequence[Change]
    cutoffs: Sequence[float] | None = None
    decides = True

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(name for change in self.changes for name in change.reads)

    @property
    def learns(self) -> bool:
        return self.cutoffs is None

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> tuple[DecisionState, ...]:
        thresholds = self._select_margins(table, scorer) if self.cutoffs is None else self.cutoffs
        return tuple(
            DecisionState(change.get_classes(scorer), np.asarray(threshold))
            for change, threshold in zip(self.changes, thresholds, strict=True)
        )

    def apply(self, state: Sequence[DecisionState], table: pl.DataFrame) -> pl.Series:
        labels = []
        for change, decision in zip(self.changes, state, strict=True):
            threshold = float(decision.parameters)
            labels += self._decide_labels(table, change, decision.classes, [threshold])
        return to_plan_column(self.changes, labels)

    def merge(self, states: Sequence[Sequence[DecisionState]]) -> tuple[DecisionState, ...]:
        merged = []
        for target_states in zip(*states, strict=True):
            median = median_high(float(state.parameters) for state in target_states)
            merged.append(DecisionState(target_states[0].classes, np.asarray(median)))
        return tuple(merged)

    def _select_margins(self, table: pl.DataFrame, scorer: Scorer) -> list[float]:
        """Select each target's margin, while all the other targets keep their current values."""

        def to_predictions(labels: Sequence[pl.Series]) -> list[pl.Series]:
            return [to_plan_column(self.changes, labels)] * len(scorer.targets)

        unchanged = []
        for change in self.changes:
            unchanged += self._decide_labels(
                table, change, change.get_classes(scorer), [NEVER_CHANGE]
            )
        margins = []
        for index, change in enumerate(self.changes):
            classes = change.get_classes(scorer)
            candidates = [
                to_predictions([*unchanged[:index], labels, *unchanged[index + 1 :]])
                for labels in self._decide_labels(table, change, classes, _CANDIDATE_MARGINS)
            ]
            best_index = select_by_standard_error_rule(candidates, scorer, margin=0)
            baseline_and_best = [to_predictions(unchanged), candidates[best_index]]
            improves_score = (
                select_by_standard_error_rule(baseline_and_best, scorer, margin=1.0) == 1
            )
            margins.append(_CANDIDATE_MARGINS[best_index] if improves_score else NEVER_CHANGE)
        return margins

    def _decide_labels(
        self,
        table: pl.DataFrame,
        change: Change,
        classes: tuple[str, ...],
        thresholds: Sequence[float],
    ) -> list[pl.Series]:
        """Return the target's labels under each of `thresholds`."""
        current_codes = change.get_current_codes(table, classes)
        probabilities = change.compute_probabilities(table, classes)
        is_current = current_codes[:, None] == np.arange(len(classes))
        other_probabilities = np.where(is_current, -1, probabilities)
        current_probability = np.where(is_current, probabilities, 0).sum(axis=1)
        new_codes = other_probabilities.argmax(axis=1)
        change_score = other_probabilities.max(axis=1) - current_probability
        if self.cutoffs is not None and change.gate:
            change_score = table[change.gate].to_numpy()
            if change.chooser:
                new_codes = get_probabilities(table[change.chooser], classes).argmax(axis=1)
        labels = []
        for threshold in thresholds:
            changed_mask = (change_score > threshold) | (current_codes < 0)
            labels.append(
                to_label_column(np.where(changed_mask, new_codes, current_codes), classes)
            )
        return labels
