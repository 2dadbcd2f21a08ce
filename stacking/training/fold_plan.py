"""The nested cross-validation plan: which predictions each step must make, from which folds.

A prediction's *visible folds* are the folds whose labels it may depend on. An *outer* set of
visible folds holds all the folds that may be used to predict one scored fold. An *inner*
prediction is for a fold inside its visible folds, from a model that was trained on the others.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stacking.core.errors import StackingError
from stacking.splitting.folds import FoldAssignment, FoldSet
from stacking.steps.graph import StepGraph
from stacking.steps.stage import Stage


class PredictionKey(NamedTuple):
    """Identifies a prediction of `fold`, which is None for the time-ordered final model."""

    visible_folds: FoldSet
    fold: int | None


@dataclass(frozen=True)
class NestedFoldPlan:
    """The sets of visible folds that the steps of `graph` need under a fold `assignment`.

    `inner_fold_count` limits the inner folds of the steps that no later stage trains on.
    `portfolio_refit_count` is the number of fits on all folds, if a stage is a portfolio.
    """

    graph: StepGraph
    assignment: FoldAssignment
    inner_fold_count: int | None = None
    portfolio_refit_count: int = 1

    @cached_property
    def outer_keys(self) -> dict[FoldSet, PredictionKey]:
        """The key of each outer fit, by its visible folds."""
        all_folds = self.assignment.all_folds
        depth = max(self.graph.depths.values())
        scored_folds = self.assignment.get_predictable_folds(all_folds, depth + 1)
        if not scored_folds:
            raise StackingError(
                f"The time column has {len(all_folds)} distinct block(s), and this stack needs "
                f"{depth + 2}: {depth} to train on, one for inner validation and one to score."
            )
        keys = [
            PredictionKey(self.assignment.get_training_folds(all_folds, fold), fold)
            for fold in scored_folds
        ]
        if self.assignment.is_time_ordered:
            keys.append(PredictionKey(all_folds, None))
        return {key.visible_folds: key for key in keys}

    @property
    def scored_folds(self) -> dict[FoldSet, int]:
        """The fold that each outer set of visible folds scores, if it scores one."""
        return {folds: fold for folds, fold in self.outer_keys.values() if fold is not None}

    @property
    def final_keys(self) -> list[PredictionKey]:
        """The keys of the outer fits that make up the final model."""
        if self.assignment.is_time_ordered:
            return [self.outer_keys[self.assignment.all_folds]]
        return list(self.outer_keys.values())

    @property
    def has_single_final_fit(self) -> bool:
        """Whether the final model is one fit on all folds, so that a GLM has one set of bands."""
        return any(isinstance(step, Stage) and step.is_single_glm for step in self.graph.steps)

    @property
    def refit_count(self) -> int:
        """The number of fits on all folds that the final model has besides `final_keys`."""
        if self.assignment.is_time_ordered:  # `final_keys` is already one fit on all folds
            return 0
        if self.has_single_final_fit:
            return 1
        has_portfolio = any(isinstance(step, Stage) and step.portfolio for step in self.graph.steps)
        return self.portfolio_refit_count if has_portfolio else 0

    @cached_property
    def inner_fold_sets(self) -> dict[str, list[FoldSet]]:
        """For each step, the sets of visible folds in which its inner predictions are needed."""
        outer_fold_sets = set(self.outer_keys)
        required: dict[str, set[FoldSet]] = defaultdict(set)
        for step in reversed(self.graph.steps):
            if isinstance(step, Stage) and step.needs_inner_fits:
                required[step.name] |= outer_fold_sets
            required_of_parents = set(required[step.name])
            if step.learns:
                required_of_parents |= outer_fold_sets
            if isinstance(step, Stage):
                required_of_parents |= self._find_upstream_sets(step.name, required[step.name])
            for parent_name in self.graph.parents[step.name]:
                required[parent_name] |= required_of_parents
        return {step.name: sorted(required[step.name]) for step in self.graph.steps}

    def get_fold_sets(self, step_name: str) -> list[FoldSet]:
        """Return every set of visible folds in which a step is fitted, the outer ones first."""
        return list(dict.fromkeys([*self.outer_keys, *self.inner_fold_sets[step_name]]))

    def get_inner_folds(self, step_name: str, visible_folds: FoldSet) -> FoldSet:
        """Return the folds of `visible_folds` for which a step makes inner predictions."""
        folds = self.assignment.get_predictable_folds(visible_folds, self.graph.depths[step_name])
        if (
            self.inner_fold_count is None
            or self.assignment.is_time_ordered
            or step_name in self.graph.stage_input_names
        ):
            return folds
        scored_fold = self.scored_folds[visible_folds]
        fold_count = len(self.assignment.all_folds)

        def compute_priority(fold: int) -> tuple[int, bool]:
            # Two outer folds that validate on each other share one fit, so neighbours are paired.
            distance = abs(fold - scored_fold)
            return min(distance, fold_count - distance), fold // 2 != scored_fold // 2

        return tuple(sorted(sorted(folds, key=compute_priority)[: self.inner_fold_count]))

    def get_keys(self, step_name: str, visible_folds: FoldSet) -> list[PredictionKey]:
        """Return the predictions that a step must make from `visible_folds`, inner ones first."""
        keys = []
        if visible_folds in self.inner_fold_sets[step_name]:
            inner_folds = self.get_inner_folds(step_name, visible_folds)
            keys += [PredictionKey(visible_folds, fold) for fold in inner_folds]
        if visible_folds in self.outer_keys:
            keys.append(self.outer_keys[visible_folds])
        return keys

    def get_upstream_folds(self, visible_folds: FoldSet, fold: int) -> FoldSet:
        """Return the visible folds of the earlier steps' predictions that an inner fit trains on.

        Upstream predictions from `visible_folds` depend on the labels of `fold`, which biases the
        inner score of a flexible later stage. So `fold` is excluded wherever two folds remain.
        """
        training_folds = self.assignment.get_training_folds(visible_folds, fold)
        if self.assignment.is_time_ordered:
            return training_folds
        if visible_folds in self.outer_keys and len(training_folds) > 1:
            return training_folds
        return visible_folds

    def get_upstream_fold_sets(self, stage_name: str) -> set[FoldSet]:
        """Return `get_upstream_folds` of all the inner fits of a stage."""
        return self._find_upstream_sets(stage_name, self.inner_fold_sets[stage_name])

    def _find_upstream_sets(self, stage_name: str, fold_sets: Iterable[FoldSet]) -> set[FoldSet]:
        return {
            self.get_upstream_folds(visible_folds, fold)
            for visible_folds in fold_sets
            for fold in self.get_inner_folds(stage_name, visible_folds)
        }
