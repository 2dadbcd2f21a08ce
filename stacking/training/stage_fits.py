"""A stage during training: its tasks, their results so far, and the members that remain."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from stacking.core.errors import StackingError
from stacking.encoders.search import Search
from stacking.learners.base import StageSummary, check_learner_in_stage
from stacking.splitting.folds import FoldSet
from stacking.steps.stage import Stage
from stacking.tables.matrix import FeatureMatrix
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.member_selection import (
    MemberSelection,
    average_selections,
    collect_predictions,
    select_members,
)
from stacking.training.schedule import DropReason, DropStatus, StageSchedule
from stacking.training.stage_planner import (
    StageTrainingInputs,
    TaskPlan,
    list_tasks,
    plan_inner_tasks,
    plan_outer_tasks,
    restrict_plan,
)

_SEARCH_WITHOUT_CANDIDATES = Search(combinations=0, numbers=0)


@dataclass(eq=False)
class StageFits:
    """The state of one stage's cross-fitting. Dropping a member changes `schedule`."""

    inputs: StageTrainingInputs
    schedule: StageSchedule
    results: dict[FitTask, FitResult] = field(default_factory=dict)
    errors: dict[str, Exception] = field(default_factory=dict)
    # The latest selection, and its candidates.
    _selections: dict[FoldSet, MemberSelection] = field(default_factory=dict)
    _selection_names: list[str] = field(default_factory=list)

    @property
    def stage(self) -> Stage:
        return self.inputs.stage

    @cached_property
    def member_names(self) -> list[str]:
        return list(self.stage.members)

    @cached_property
    def inner_plan(self) -> TaskPlan:
        return plan_inner_tasks(self.inputs, self.schedule.size_limits)

    @cached_property
    def inner_tasks(self) -> dict[str, list[FitTask]]:
        """Each member's inner fits."""
        tasks: dict[str, list[FitTask]] = {name: [] for name in self.member_names}
        for task in list_tasks([self.inner_plan]):
            tasks[task.member_name].append(task)
        return tasks

    @cached_property
    def outer_plan(self) -> TaskPlan:
        """The outer fits of all candidates. Read it only after the last inner fit."""
        selections = self.select_members()
        outer_keys = self.inputs.dataset.fold_plan.outer_keys
        sizes = {folds: selections[folds].sizes for folds in outer_keys}
        return plan_outer_tasks(self.inputs, sizes)

    @property
    def active_names(self) -> list[str]:
        """The members that have not been dropped."""
        return [name for name in self.member_names if name not in self.schedule.dropped_members]

    @property
    def candidate_names(self) -> list[str]:
        """The members that may be selected: active ones that have all their inner fits."""
        return [
            name
            for name in self.active_names
            if name not in self.schedule.excluded_names
            and all(task in self.results for task in self.inner_tasks[name])
        ]

    @property
    def has_current_selection(self) -> bool:
        """Whether `select_members` has run since the candidates last changed."""
        return self._selection_names == self.candidate_names

    @property
    def unselected_names(self) -> list[str]:
        """The portfolio members that no outer fold chose in the latest selection.

        The first member always has outer fits, as the fallback for any that is dropped.
        """
        if not (self.stage.portfolio and self._selections):
            return []
        outer_keys = self.inputs.dataset.fold_plan.outer_keys
        weights = average_selections([self._selections[folds] for folds in outer_keys]).weights
        return [name for name in self._selection_names[1:] if weights[name] == 0]

    def select_members(self) -> dict[FoldSet, MemberSelection]:
        """Return the selection among the candidates, for each set of visible folds."""
        if not self.has_current_selection:
            self._selection_names = self.candidate_names
            plan = restrict_plan(self.inner_plan, self._selection_names)
            self._selections = {
                folds: select_members(
                    self.inputs, folds, collect_predictions(plan, self.results, folds)
                )
                for folds in self.inputs.dataset.fold_plan.get_fold_sets(self.stage.name)
            }
        return self._selections

    def select_outer_names(self) -> list[str]:
        """Return the members that need outer fits. Each gets them for all outer folds."""
        self.select_members()
        unselected_names = self.unselected_names
        return [name for name in self.candidate_names if name not in unselected_names]

    def list_missing_outer_tasks(self, name: str) -> list[FitTask]:
        """Return the outer fits of the member `name` that have no result."""
        tasks = list_tasks([restrict_plan(self.outer_plan, [name])])
        return [task for task in tasks if task not in self.results]

    def add_result(self, task: FitTask, result: FitResult) -> None:
        self.results[task] = result
        if result.truncated_size:
            index = self.inner_tasks[task.member_name].index(task)
            self.schedule.size_limits[task.member_name, index] = result.truncated_size

    def drop_member(self, name: str, status: DropStatus, error: Exception | None = None) -> None:
        message = ""
        if error is not None:
            self.errors[name] = error
            message = describe_error(error)
        self.schedule.dropped_members[name] = DropReason(status, message)

    def exclude_other_members(self, names: Collection[str]) -> None:
        """Limit later selections to `names`."""
        other_names = [name for name in self.candidate_names if name not in names]
        self.schedule.excluded_names += other_names

    @cached_property
    def _check_inputs(self) -> tuple[FeatureMatrix, StageSummary]:
        """The stage's input matrix without rows, and the summary of its labels."""
        dataset = self.inputs.dataset
        data = self.inputs.stage_data[next(iter(dataset.fold_plan.outer_keys))]
        no_rows = np.arange(0)
        x = self.stage.build_input_matrix(
            dataset.shared.matrix.take_block(no_rows, dataset.stage_features[self.stage.name]),
            data.upstream_predictions.take_rows(no_rows),
        )
        objective = dataset.objectives[self.stage.name]
        has_encoders = bool(self.stage.prepare)
        return x, StageSummary.from_labels(objective, data.y, data.weight, has_encoders)

    def check_member(self, name: str) -> bool:
        """Return whether a member supports the stage, and drop a portfolio's if it does not."""
        if not self.stage.portfolio:
            return True
        x, summary = self._check_inputs
        learner = self.stage.members[name]
        try:
            learner.check(summary.objective, x)
            check_learner_in_stage(learner, summary)
        except StackingError as error:
            self.drop_member(name, DropStatus.SKIPPED, error)
            return False
        return True


def build_stage_fits(inputs: StageTrainingInputs, schedule: StageSchedule) -> StageFits:
    """Return the initial state of a stage, without its feature search if `schedule` skips it."""
    if schedule.skips_search:
        # A search without candidates still encodes the columns that have many levels.
        encoders = [
            _SEARCH_WITHOUT_CANDIDATES if isinstance(encoder, Search) else encoder
            for encoder in inputs.stage.prepare
        ]
        inputs = replace(inputs, stage=replace(inputs.stage, prepare=encoders))
    return StageFits(inputs, schedule)


def has_feature_search(stage: Stage) -> bool:
    """Return whether `stage` has a search that a schedule can skip."""
    return any(
        isinstance(encoder, Search) and encoder != _SEARCH_WITHOUT_CANDIDATES
        for encoder in stage.prepare
    )


def describe_error(error: Exception) -> str:
    """Return the first line of the message of `error`, after its type unless it is ours."""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, StackingError):
        return first_line
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")
