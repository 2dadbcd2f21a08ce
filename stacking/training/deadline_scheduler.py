"""Deciding, under a time limit, which members of one level start and which are dropped.

A stage's first member that finishes is *required*: it may use all the remaining time, and early
stopping ends it in time. Every other member is *optional*: it runs only as long as its remaining
inner fits, its outer fits, its refit and its predictions are expected to fit in the free time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stacking.learners.meta.averaging import Seeds
from stacking.steps.stage import Stage
from stacking.training.fit_task import count_training_folds
from stacking.training.level_runner import LevelRunner
from stacking.training.schedule import DropStatus
from stacking.training.stage_fits import StageFits, build_stage_fits, has_feature_search
from stacking.training.stage_planner import count_fitted_folds
from stacking.training.task_queue import POLL_SECONDS
from stacking.training.time_budget import TimeBudget
from stacking.training.time_estimates import RemainingWork, WorkEstimator

# The fractions of the available time that the feature searches and the required members may take.
_SEARCH_FRACTION = 0.35
_REQUIRED_MEMBER_FRACTION = 0.6
# A stage has as few as three inner fits, so more workers do not shorten its required member.
_MAX_REQUIRED_MEMBER_WORKER_COUNT = 3
# A member's first fits import and compile code, so a projection from them is too pessimistic.
_MAX_WARM_UP_SECONDS = 12.0
_WARM_UP_FRACTION = 0.25
# No optional member starts unless these fractions of the limit, and of the time of its stage's
# fastest member, are free. A start that is bound to fail would take time from the outer fits.
_MIN_FREE_FRACTION = 0.02
_MIN_FASTEST_MEMBER_FRACTION = 0.5
# Abandoned fits slow the others, unless the machine has cores to spare, which is unknown.
_MAX_SLOWDOWN = 1.4
# A preliminary selection may take this fraction of the remaining time.
_PRELIMINARY_SELECTION_FRACTION = 0.15


@dataclass(frozen=True)
class _Member:
    fits: StageFits
    name: str


@dataclass(kw_only=True)
class DeadlineScheduler:
    """Runs the fits of `runner` within `budget`, and leaves time for `later_stages`.

    `reserved` is the time for the refits and predictions of earlier levels.
    """

    runner: LevelRunner
    budget: TimeBudget
    later_stages: Sequence[Stage]
    reserved: RemainingWork
    _later_seconds: float = 0.0
    _start_times: dict[_Member, float] = field(default_factory=dict)  # of the running members
    _selection_seconds_per_member: dict[StageFits, float] = field(default_factory=dict)

    @cached_property
    def _estimator(self) -> WorkEstimator:
        return WorkEstimator(self.runner.queue, self.budget.prediction_row_count)

    def run_fits(self) -> RemainingWork:
        """Run the level's inner and outer fits, and return `reserved` with this level added."""
        runner = self.runner
        if all(fits.schedule.has_finished_inner_fits for fits in runner.stages):
            runner.run_inner_fits()
        else:
            self._reserve_later_share()
            for index, fits in enumerate(runner.stages):
                runner.stages[index] = self._measure_encodings(fits)
            self._run_inner_fits()
            self._drop_unaffordable_selections()
            for fits in runner.stages:
                fits.schedule.has_finished_inner_fits = True
            runner.save_schedule()
        self._run_outer_fits()
        work = [self.reserved, *self._list_committed_work()]
        return RemainingWork(
            refit=sum(item.refit for item in work), output=sum(item.output for item in work)
        )

    @property
    def _stages(self) -> list[Stage]:
        return [fits.stage for fits in self.runner.stages]

    @property
    def _level_seconds(self) -> float:
        """The time that is left for this level, with its refits and predictions."""
        return self.budget.training_seconds - self.reserved.total - self._later_seconds

    @property
    def _required_worker_count(self) -> int:
        return min(self.runner.queue.backend.capacity, _MAX_REQUIRED_MEMBER_WORKER_COUNT)

    def _estimate_cost(self, stage: Stage, member_count: int | None = None) -> float:
        """Return the relative cost of all fits of a stage's first `member_count` members."""
        dataset = self.runner.stages[0].inputs.dataset
        learners = list(stage.members.values())[:member_count]
        fold_cost = sum(map(stage.estimate_fit_cost, learners))
        column_count = 1 + len(dataset.stage_features[stage.name]) + len(stage.uses)
        return float(fold_cost * count_fitted_folds(stage, dataset.fold_plan) * column_count**0.5)

    def _reserve_later_share(self) -> None:
        later_cost = sum(map(self._estimate_cost, self.later_stages))
        total_cost = later_cost + sum(map(self._estimate_cost, self._stages))
        self._later_seconds = max(0, self._level_seconds) * later_cost / total_cost

    def _reserve_later_required_members(self, fits: StageFits, name: str) -> None:
        """Reserve at least the time of the later stages' first members, judging by this one."""
        results = [fits.results[task] for task in fits.inner_tasks[name]]
        inner_seconds = sum(item.wall_seconds + item.encoding_wall_seconds for item in results)
        seconds = inner_seconds / self._required_worker_count
        seconds += self._estimator.estimate_member(fits, name).outer
        seconds += self._estimator.estimate_encodings(fits).outer
        later_cost = sum(self._estimate_cost(stage, 1) for stage in self.later_stages)
        cost = self._estimate_cost(fits.stage, 1)
        # A stage that is far cheaper than the others, such as a constant, says little about them.
        if cost >= max(self._estimate_cost(stage, 1) for stage in self._stages):
            self._later_seconds = max(self._later_seconds, seconds * later_cost / cost)

    def _compute_seconds_per_fold(
        self, stage: Stage, competing_stages: Sequence[Stage], total_seconds: float
    ) -> float:
        """Divide `total_seconds` among one fit per training fold set of `competing_stages`."""
        fold_plan = self.runner.stages[0].inputs.dataset.fold_plan
        total_cost = sum(self._estimate_cost(item, 1) for item in competing_stages)
        stage_seconds = total_seconds * self._estimate_cost(stage, 1) / total_cost
        return stage_seconds * self._required_worker_count / count_fitted_folds(stage, fold_plan)

    def _measure_encodings(self, fits: StageFits) -> StageFits:
        """Run a stage's first encodings. Return it without its search if that is too slow."""
        queue = self.runner.queue
        inner_tasks = fits.inner_tasks[fits.member_names[0]]
        tasks = [task.encoding_task for task in inner_tasks[: queue.backend.capacity]]
        if not (tasks and fits.stage.prepare):
            return fits
        max_seconds = self.budget.max_training_seconds
        if has_feature_search(fits.stage):
            stages = list(filter(has_feature_search, [*self._stages, *self.later_stages]))
            search_seconds = _SEARCH_FRACTION * self.budget.training_seconds
            fold_seconds = self._compute_seconds_per_fold(fits.stage, stages, search_seconds)
            max_seconds = fold_seconds * max(map(count_training_folds, tasks))
        deadline = self.budget.clock() + max_seconds
        for task in tasks:
            queue.add_encoding(task)
        while not queue.is_empty and self.budget.clock() < deadline:
            queue.poll(POLL_SECONDS)
        if queue.is_empty and self.budget.clock() < deadline:
            return fits
        queue.cancel_all()
        if not has_feature_search(fits.stage):
            raise self.budget.build_error(fits.stage.name)
        fits.schedule.skips_search = True
        self.runner.save_schedule()
        return self._measure_encodings(build_stage_fits(fits.inputs, fits.schedule))

    def _run_inner_fits(self) -> None:
        runner = self.runner
        waiting = [_Member(fits, name) for fits in runner.stages for name in fits.active_names]
        waiting.sort(key=lambda member: member.fits.member_names.index(member.name))
        threads = runner.queue.count_threads_per_task(
            sum(len(member.fits.inner_tasks[member.name]) for member in waiting)
        )
        while True:
            member = self._find_next_member(waiting) if runner.queue.has_idle_worker else None
            if member:
                waiting.remove(member)
                self._start_member(member, threads)
            elif not self._start_times:
                # A dropped member's encodings may occupy every worker, while a stage has no member.
                unfitted = next((fits for fits in runner.stages if not fits.candidate_names), None)
                if unfitted is None:
                    break
                if self.budget.max_training_seconds <= 0:
                    raise self.budget.build_error(unfitted.stage.name)
            if not member or not runner.queue.has_idle_worker:
                runner.collect_results(POLL_SECONDS)
                self._review_running_members()
        runner.queue.cancel_all()
        for unstarted in waiting:
            unstarted.fits.drop_member(unstarted.name, DropStatus.NOT_STARTED)

    def _is_required(self, member: _Member) -> bool:
        return not set(member.fits.candidate_names) - {member.name}

    def _find_next_member(self, waiting: Sequence[_Member]) -> _Member | None:
        busy_stages = {member.fits for member in self._start_times}
        ready_stages = {fits for fits in self.runner.stages if fits.candidate_names}
        for member in waiting:
            if member.fits not in ready_stages | busy_stages:
                return member
        optional_members = [member for member in waiting if member.fits in ready_stages]
        if not optional_members:
            return None
        fits = optional_members[0].fits
        fastest_seconds = min(
            self._estimator.estimate_member(fits, name).total for name in fits.candidate_names
        )
        min_seconds = max(
            _MIN_FREE_FRACTION * self.budget.limit_seconds,
            _MIN_FASTEST_MEMBER_FRACTION * fastest_seconds,
        )
        has_time = self._has_free_seconds(min_seconds, list(self._start_times))
        return optional_members[0] if has_time else None

    def _start_member(self, member: _Member, threads: int) -> None:
        fits = member.fits
        if self.budget.max_training_seconds <= 0 and self._is_required(member):
            raise self.budget.build_error(fits.stage.name)
        if not fits.check_member(member.name):
            self.runner.check_has_members(fits)
            return
        fold_seconds = self._compute_required_fold_seconds(member)
        for task in fits.inner_tasks[member.name]:
            max_seconds = None
            if fold_seconds is not None and task.size_limit is None:
                max_seconds = fold_seconds * count_training_folds(task.encoding_task)
            self.runner.queue.add_fit(task, threads, max_seconds)
        self._start_times[member] = self.budget.clock()

    def _compute_required_fold_seconds(self, member: _Member) -> float | None:
        """Return how long a required member's inner fit may run per training fold."""
        if not self._is_required(member):
            return None
        encodings = [self._estimator.estimate_encodings(fits) for fits in self.runner.stages]
        seconds = self.budget.training_seconds - sum(work.inner + work.outer for work in encodings)
        fold_seconds = self._compute_seconds_per_fold(
            member.fits.stage,
            [*self._stages, *self.later_stages],
            _REQUIRED_MEMBER_FRACTION * seconds,
        )
        learner = member.fits.stage.members[member.name]
        # Only the first of the averaged fits has early stopping, and the others take as long.
        return fold_seconds / learner.n if isinstance(learner, Seeds) else fold_seconds

    def _review_running_members(self) -> None:
        """Drop the members that are expected to overrun, and retire the finished ones."""
        earlier_members: list[_Member] = []
        for member in list(self._start_times):
            fits = member.fits
            if member.name not in fits.active_names:
                del self._start_times[member]
            elif self._is_overrunning(member, earlier_members):
                del self._start_times[member]
                self.runner.drop_member(fits, member.name, DropStatus.TIMED_OUT)
            elif member.name in fits.candidate_names:
                del self._start_times[member]
                if self._is_required(member):
                    self._reserve_later_required_members(fits, member.name)
                elif fits not in self._selection_seconds_per_member:
                    self._measure_selection(fits)
            else:
                earlier_members.append(member)

    def _is_overrunning(self, member: _Member, earlier_members: Sequence[_Member]) -> bool:
        work = self._estimator.estimate_member(member.fits, member.name)
        is_required = self._is_required(member)
        if is_required:
            free_seconds = self.budget.max_training_seconds
        else:
            free_seconds = self._compute_free_seconds(earlier_members)
        warm_up_seconds = min(_MAX_WARM_UP_SECONDS, _WARM_UP_FRACTION * free_seconds)
        is_finished = member.name in member.fits.candidate_names
        if not is_finished and self.budget.clock() - self._start_times[member] < warm_up_seconds:
            return False
        if is_required:
            return work.inner + work.outer > free_seconds
        return not self._has_free_seconds(work.total, earlier_members)

    def _has_free_seconds(self, seconds: float, running_members: Sequence[_Member]) -> bool:
        """Return whether `seconds` are free, if need be after releasing unselected members."""
        if self._compute_free_seconds(running_members) >= seconds:
            return True
        if self._estimate_selection_seconds() > (
            _PRELIMINARY_SELECTION_FRACTION * self._level_seconds
        ):
            return False
        for fits in self.runner.stages:
            if fits.stage.portfolio and len(fits.candidate_names) > 1:
                self._measure_selection(fits)
        return self._compute_free_seconds(running_members) >= seconds

    def _measure_selection(self, fits: StageFits) -> None:
        if not fits.has_current_selection:
            start_time = self.budget.clock()
            fits.select_members()
            seconds = self.budget.clock() - start_time
            self._selection_seconds_per_member[fits] = seconds / len(fits.candidate_names)

    def _estimate_selection_seconds(self) -> float:
        return sum(
            seconds * (len(fits.candidate_names) + 1)
            for fits, seconds in self._selection_seconds_per_member.items()
        )

    def _list_committed_work(self) -> list[RemainingWork]:
        """Return the work of the encoders, and of the finished members that may be selected."""
        work = []
        for fits in self.runner.stages:
            work.append(self._estimator.estimate_encodings(fits))
            unselected_names = fits.unselected_names
            work += [
                self._estimator.estimate_member(fits, name)
                for name in fits.candidate_names
                if name not in unselected_names and _Member(fits, name) not in self._start_times
            ]
        return work

    def _compute_free_seconds(self, running_members: Sequence[_Member]) -> float:
        work = self._list_committed_work()
        work += [self._estimator.estimate_member(item.fits, item.name) for item in running_members]
        committed_seconds = sum(item.total for item in work) + self._estimate_selection_seconds()
        queue = self.runner.queue
        slowdown = 1 + queue.count_abandoned_tasks() / queue.backend.capacity
        return self._level_seconds - committed_seconds * min(slowdown, _MAX_SLOWDOWN)

    def _drop_unaffordable_selections(self) -> None:
        """Drop the last selected members, until the outer fits of the others fit in the time."""
        stages = self.runner.stages
        names_by_stage = {fits: fits.select_outer_names() for fits in stages}
        seconds = sum(item.outer + item.output for item in self._list_committed_work())
        optional_members = [
            _Member(fits, name) for fits, names in names_by_stage.items() for name in names[1:]
        ]
        optional_members.sort(key=lambda member: member.fits.member_names.index(member.name))
        while optional_members and seconds > self._level_seconds:
            member = optional_members.pop()
            work = self._estimator.estimate_member(member.fits, member.name)
            seconds -= work.outer + work.output
            member.fits.exclude_other_members(names_by_stage[member.fits])
            self.runner.drop_member(member.fits, member.name, DropStatus.TIMED_OUT)

    def _run_outer_fits(self) -> None:
        runner = self.runner
        while tasks := runner.list_missing_outer_tasks():
            members = [_Member(runner.get_stage_fits(task), task.member_name) for task in tasks]
            members = list(dict.fromkeys(members))
            output_seconds = sum(item.output for item in self._list_committed_work())
            for task in tasks:
                runner.queue.add_fit(task, runner.queue.count_threads_per_task(len(tasks)))
            while not runner.queue.is_empty:
                runner.collect_results(POLL_SECONDS)
                # The refits of earlier levels give way to outer fits.
                if self._level_seconds + self.reserved.refit < output_seconds:
                    self._drop_unfinished_members(members)

    def _drop_unfinished_members(self, members: Sequence[_Member]) -> None:
        """Drop those of `members` that lack outer fits, but a required one only at the limit."""
        for member in reversed(members):
            fits = member.fits
            names = fits.candidate_names
            if member.name not in names or not fits.list_missing_outer_tasks(member.name):
                continue
            if member.name == names[0] and self.budget.max_training_seconds > 0:
                continue
            finished_names = [name for name in names if not fits.list_missing_outer_tasks(name)]
            started_names = [item.name for item in members if item.fits is fits]
            fits.exclude_other_members([*finished_names, *started_names])
            self.runner.drop_member(fits, member.name, DropStatus.TIMED_OUT)
