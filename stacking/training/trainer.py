"""Training a stack by nested cross-validation, one level of stages at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stacking.core.threads import limit_native_threads
from stacking.inference.predictor import FoldState
from stacking.steps.base import Rule, Step
from stacking.steps.changes.repeat import Repeat
from stacking.steps.intervals.step import Intervals
from stacking.steps.stage import Stage
from stacking.training.cache import compute_schedule_key
from stacking.training.dataset import TrainingDataset
from stacking.training.deadline_scheduler import DeadlineScheduler
from stacking.training.executor import TaskExecutor, build_progress_tracker
from stacking.training.final_model import (
    collect_final_states,
    plan_refit,
    refit_rules,
    run_refit_tasks,
)
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.fold_plan import NestedFoldPlan
from stacking.training.intervals.step_fitting import add_final_intervals, fit_outer_intervals
from stacking.training.level_runner import LevelRunner
from stacking.training.member_records import MemberRecord, build_member_records
from stacking.training.member_selection import MemberSelection
from stacking.training.progress import ProgressTracker
from stacking.training.rule_fitting import fit_repeat, fit_rule
from stacking.training.schedule import DropReason, Schedule, StageSchedule
from stacking.training.stage_fits import build_stage_fits
from stacking.training.stage_fitting import build_fitted_stage, build_training_inputs, finish_stage
from stacking.training.stage_planner import count_fitted_folds
from stacking.training.step_outputs import StepOutputs, scatter_rows
from stacking.training.time_budget import TimeBudget, TimeLimitError
from stacking.training.time_estimates import RemainingWork


@dataclass
class FitStatistics:
    """The member fits of a training run. `cpu_seconds` is by STAGE.MEMBER and STAGE.features."""

    fit_count: int = 0
    reused_fit_count: int = 0
    cpu_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    constant_stage_names: list[str] = field(default_factory=list)
    # The first message of each member or encoder that did not converge, keyed like `cpu_seconds`.
    convergence_warnings: dict[str, str] = field(default_factory=dict)

    def add_results(self, results: Mapping[FitTask, FitResult]) -> None:
        by_encoding_task = {task.encoding_task: result for task, result in results.items()}
        for encoding_task, result in by_encoding_task.items():
            self.cpu_seconds[f"{encoding_task.stage.name}.features"] += result.encoding_cpu_seconds
        for task, result in results.items():
            stage_name = task.encoding_task.stage.name
            self.cpu_seconds[f"{stage_name}.{task.member_name}"] += result.cpu_seconds
            messages = {
                task.member_name: result.convergence_warning,
                "features": result.encoding_convergence_warning,
            }
            for name, message in messages.items():
                if message:
                    self.convergence_warnings.setdefault(f"{stage_name}.{name}", message)
            if result.is_from_cache:
                self.reused_fit_count += 1
            else:
                self.fit_count += 1
            is_outer_fit = task.size is not None
            is_listed = stage_name in self.constant_stage_names
            if is_outer_fit and result.has_constant_labels and not is_listed:
                self.constant_stage_names.append(stage_name)


@dataclass(frozen=True, kw_only=True)
class TrainingOutput:
    """The final model's states, and every step's out-of-fold `predictions` for `scored_rows`."""

    fold_states: list[FoldState]
    states_by_scored_fold: dict[int, FoldState]  # with each fold's own selection of members
    scored_rows: np.ndarray
    predictions: pl.DataFrame
    statistics: FitStatistics
    member_records: list[MemberRecord]
    schedule: Schedule


def train_stack(
    dataset: TrainingDataset,
    executor: TaskExecutor,
    budget: TimeBudget | None = None,
    schedule: Schedule | None = None,
) -> TrainingOutput:
    """Fit every step for every set of visible folds that the dataset's fold plan needs.

    `schedule` is that of an earlier run, to replay. With a `budget` and a cache, the default is the
    schedule that the cache holds.
    """
    cache = executor.cache if budget else None
    key = compute_schedule_key(dataset, budget.limit_seconds) if budget and cache else ""
    if cache:
        cache.used_keys.add(key)
        schedule = schedule or cache.read_result(key)

    def save_schedule(schedule: Schedule) -> None:
        if cache:
            cache.write_result(key, schedule)

    trainer = _Trainer(
        dataset=dataset,
        executor=executor,
        budget=budget,
        schedule=deepcopy(schedule) or Schedule(),
        save_schedule=save_schedule,
        progress=build_progress_tracker(executor, budget),
        outputs=StepOutputs(dataset.features),
    )
    try:
        with limit_native_threads():
            return trainer.train()
    except TimeLimitError:
        # The next attempt may be faster, since it reuses the finished fits.
        save_schedule(Schedule())
        raise


@dataclass(kw_only=True)
class _Trainer:
    """The state of `train_stack`."""

    dataset: TrainingDataset
    executor: TaskExecutor
    budget: TimeBudget | None
    schedule: Schedule
    save_schedule: Callable[[Schedule], None]
    progress: ProgressTracker
    outputs: StepOutputs
    statistics: FitStatistics = field(default_factory=FitStatistics)
    member_records: list[MemberRecord] = field(default_factory=list)
    selections: dict[str, MemberSelection] = field(default_factory=dict)
    # The stages as they were fitted, which may be without their feature search.
    fitted_stages: list[Stage] = field(default_factory=list)
    reserved: RemainingWork = field(default_factory=RemainingWork)

    def train(self) -> TrainingOutput:
        dataset = self.dataset
        fold_plan = dataset.fold_plan
        graph = fold_plan.graph
        stages = [step for step in graph.steps if isinstance(step, Stage)]
        for stage in stages:
            fold_count = count_fitted_folds(stage, fold_plan)
            for name, learner in stage.members.items():
                cost = fold_count * stage.estimate_fit_cost(learner)
                self.progress.add_cost(stage.name, name, cost)
        for depth in range(max(graph.depths.values()) + 1):
            level_stages = [stage for stage in stages if graph.depths[stage.name] == depth]
            if level_stages:
                later_stages = [stage for stage in stages if graph.depths[stage.name] > depth]
                self._fit_level(depth, level_stages, later_stages)
            for step in graph.steps:
                if graph.depths[step.name] == depth:
                    thread_count = self.executor.thread_count
                    _fit_step_without_learners(step, dataset, self.outputs, thread_count)
        scored_rows, predictions = _collect_outer_predictions(self.outputs, fold_plan)
        fold_states = collect_final_states(dataset, self.outputs, self.selections)
        if fold_plan.refit_count and self.schedule.refit_drop_reason is None:
            row_count = len(dataset.features)
            columns = [scatter_rows(column, scored_rows, row_count) for column in predictions]
            fold_states += self._refit(fold_states, dataset.features.with_columns(columns))
        if fold_plan.has_single_final_fit:
            # This is the refit, or an outer fit if the time limit dropped it.
            fold_states = fold_states[-1:]
        fold_states = add_final_intervals(
            fold_states, dataset, self.outputs, scored_rows, predictions
        )
        self.save_schedule(self.schedule)
        self.progress.finish()
        return TrainingOutput(
            fold_states=fold_states,
            states_by_scored_fold={
                fold: self.outputs.states[fold_plan.outer_keys[visible_folds]]
                for visible_folds, fold in fold_plan.scored_folds.items()
            },
            scored_rows=scored_rows,
            predictions=predictions,
            statistics=self.statistics,
            member_records=self.member_records,
            schedule=self.schedule,
        )

    def _fit_level(self, depth: int, stages: list[Stage], later_stages: list[Stage]) -> None:
        dataset = self.dataset
        stage_fits = [
            build_stage_fits(
                build_training_inputs(stage, dataset, self.outputs),
                self.schedule.stages.setdefault(stage.name, StageSchedule()),
            )
            for stage in stages
        ]
        _release_unused_columns(self.outputs, dataset.fold_plan, depth)
        with self.executor.open_queue(dataset.shared, self.budget) as queue:
            runner = LevelRunner(
                stages=stage_fits,
                queue=queue,
                progress=self.progress,
                budget=self.budget,
                save_schedule=lambda: self.save_schedule(self.schedule),
            )
            if self.budget:
                scheduler = DeadlineScheduler(
                    runner=runner,
                    budget=self.budget,
                    later_stages=later_stages,
                    reserved=self.reserved,
                )
                self.reserved = scheduler.run_fits()
            else:
                runner.run_inner_fits()
                runner.run_outer_fits()
        for fits in runner.stages:
            fitted = finish_stage(fits, self.outputs)
            self.statistics.add_results(fitted.results)
            self.member_records += build_member_records(fitted)
            self.selections[fits.stage.name] = fitted.final_selection
            self.fitted_stages.append(fits.stage)

    def _refit(self, fold_states: list[FoldState], table: pl.DataFrame) -> list[FoldState]:
        """Return the states of the refits on all folds, or none if they are dropped."""
        dataset = self.dataset
        budget = self.budget
        refits = [
            plan_refit(
                replace(dataset, seed=dataset.seed + index),
                self.fitted_stages,
                fold_states[0],
                self.selections,
                table,
            )
            for index in range(dataset.fold_plan.refit_count)
        ]
        stage_plans = [planned for plans in refits for planned in plans.values()]
        tasks = [task for planned in stage_plans for task in planned.member_tasks]

        def is_overdue() -> bool:
            return budget is not None and budget.training_seconds < self.reserved.output

        with self.executor.open_queue(dataset.shared, budget) as queue:
            results = run_refit_tasks(tasks, queue, self.progress, is_overdue)
        if isinstance(results, DropReason):
            self.schedule.refit_drop_reason = results
            return []
        self.statistics.add_results(results)
        rule_states = refit_rules(dataset, fold_states, table)
        states: list[FoldState] = []
        for plans in refits:
            stage_states = {
                name: build_fitted_stage(planned, results, self.selections[name].weights)
                for name, planned in plans.items()
            }
            states.append(rule_states | stage_states)
        return states


def _fit_step_without_learners(
    step: Step, dataset: TrainingDataset, outputs: StepOutputs, thread_count: int
) -> None:
    if isinstance(step, Intervals):
        fit_outer_intervals(step, dataset, outputs, thread_count)
        return
    for visible_folds in dataset.fold_plan.get_fold_sets(step.name):
        if isinstance(step, Repeat):
            fit_repeat(step, visible_folds, dataset, outputs, thread_count)
        elif isinstance(step, Rule):
            fit_rule(step, visible_folds, dataset, outputs)


def _release_unused_columns(outputs: StepOutputs, fold_plan: NestedFoldPlan, depth: int) -> None:
    """Free the columns that only the stages at `depth` read, whose inputs are already built."""
    required_fold_sets = set()
    for name, step_depth in fold_plan.graph.depths.items():
        if step_depth >= depth:
            required_fold_sets.update(fold_plan.get_fold_sets(name))
        if step_depth > depth:
            required_fold_sets.update(fold_plan.get_upstream_fold_sets(name))
    for visible_folds in outputs.columns.keys() - required_fold_sets:
        del outputs.columns[visible_folds]


def _collect_outer_predictions(
    outputs: StepOutputs, fold_plan: NestedFoldPlan
) -> tuple[np.ndarray, pl.DataFrame]:
    """Return the indices of the scored rows in ascending order, and the predictions for them."""
    row_indices = []
    tables = []
    for visible_folds, fold in fold_plan.scored_folds.items():
        rows = fold_plan.assignment.get_row_indices([fold])
        row_indices.append(rows)
        tables.append(pl.DataFrame(outputs.columns[visible_folds])[rows])
    rows = np.concatenate(row_indices)
    return np.sort(rows), pl.concat(tables)[np.argsort(rows)]
