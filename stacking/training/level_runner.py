"""Running the inner and outer fits of one level's stages, and dropping members that fail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stacking.training.fit_task import FitTask
from stacking.training.progress import ProgressTracker
from stacking.training.schedule import DropStatus
from stacking.training.stage_fits import StageFits
from stacking.training.task_queue import TaskQueue, sort_by_encoding
from stacking.training.time_budget import TimeBudget


@dataclass(kw_only=True)
class LevelRunner:
    """The stages of one level, which do not depend on each other, and the queue of their fits."""

    stages: list[StageFits]
    queue: TaskQueue
    progress: ProgressTracker
    budget: TimeBudget | None
    save_schedule: Callable[[], None]

    def run_inner_fits(self) -> None:
        """Run the inner fits of all active members, without regard to the clock."""
        tasks = []
        for fits in self.stages:
            for name in fits.active_names:
                if fits.check_member(name):
                    tasks += fits.inner_tasks[name]
            self.check_has_members(fits)
        self._run_tasks(tasks)

    def run_outer_fits(self) -> None:
        """Run the selected members' outer fits. After a failure, select among the others."""
        while tasks := self.list_missing_outer_tasks():
            self._run_tasks(tasks)

    def list_missing_outer_tasks(self) -> list[FitTask]:
        """Select members, and return their outer fits that have no result, in member order."""
        indexed_tasks = []
        for fits in self.stages:
            selected_names = fits.select_outer_names()
            for index, name in enumerate(selected_names):
                indexed_tasks += [(index, task) for task in fits.list_missing_outer_tasks(name)]
            for name in set(fits.member_names) - set(selected_names):
                self.progress.remove_member(fits.stage.name, name)
        indexed_tasks.sort(key=lambda item: (item[0], item[1].cost))
        return [task for _, task in indexed_tasks]

    def collect_results(self, timeout: float | None = None) -> None:
        """Poll the queue once. The error of a member that is not in a portfolio is raised."""
        for task, outcome in self.queue.poll(timeout):
            fits = self.get_stage_fits(task)
            if task.member_name in fits.schedule.dropped_members:
                continue
            if not isinstance(outcome, Exception):
                fits.add_result(task, outcome)
                if outcome.truncated_size:
                    self.save_schedule()
                self.progress.add_result(task, outcome)
            elif fits.stage.portfolio:
                self.drop_member(fits, task.member_name, DropStatus.FAILED, outcome)
            else:
                raise outcome

    def drop_member(
        self, fits: StageFits, name: str, status: DropStatus, error: Exception | None = None
    ) -> None:
        """Drop a member and cancel its fits. Raise if it was the last one of its stage."""
        fits.drop_member(name, status, error)
        self.queue.cancel_member(fits.stage.name, name)
        self.progress.remove_member(fits.stage.name, name)
        self.check_has_members(fits)
        self.save_schedule()

    def check_has_members(self, fits: StageFits) -> None:
        """Raise the time limit's error, or else the first member's, if no member remains."""
        if set(fits.active_names) - set(fits.schedule.excluded_names):
            return
        statuses = {reason.status for reason in fits.schedule.dropped_members.values()}
        if self.budget and (DropStatus.TIMED_OUT in statuses or not fits.errors):
            raise self.budget.build_error(fits.stage.name)
        raise next(fits.errors[name] for name in fits.member_names if name in fits.errors)

    def get_stage_fits(self, task: FitTask) -> StageFits:
        stage_name = task.encoding_task.stage.name
        return next(fits for fits in self.stages if fits.stage.name == stage_name)

    def _run_tasks(self, tasks: Sequence[FitTask]) -> None:
        for task in sort_by_encoding(tasks):
            self.queue.add_fit(task, self.queue.count_threads_per_task(len(tasks)))
        while not self.queue.is_empty:
            self.collect_results()
