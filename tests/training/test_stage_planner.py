import pytest

from stacking import Calibrate, Constant, Folds, LightGBM, Stack, Stage
from stacking.training.stage_planner import (
    StageTrainingInputs,
    count_fitted_folds,
    list_tasks,
    plan_inner_tasks,
    plan_outer_tasks,
)
from synthetic_data import OUTCOMES, make_table

FIXED_SIZE = Stage("first", "flag", [Constant()])
FIRST = Stage("first", "flag", [LightGBM()])
SECOND = Stage("second", "flag", [LightGBM()], uses=["first"])
THIRD = Stage("third", "flag", [LightGBM()], uses=["second"])


class PlaceholderStageData(dict):
    """A distinct value for each set of visible folds, since planning only compares them."""

    def __missing__(self, visible_folds):
        return visible_folds


def plan_tasks(steps, folds):
    """Return each stage with all its tasks, and the fold plan."""
    stack = Stack(steps, OUTCOMES, folds, id="id")
    dataset = stack.prepare_dataset(make_table(100))
    tasks_by_stage = []
    for stage in stack.stages:
        sizes = dict.fromkeys(dataset.fold_plan.outer_keys, dict.fromkeys(stage.members, 1))
        problem = StageTrainingInputs(stage, dataset, PlaceholderStageData())
        plans = [plan_inner_tasks(problem, {}), plan_outer_tasks(problem, sizes)]
        tasks_by_stage.append((stage, list_tasks(plans)))
    return tasks_by_stage, dataset.fold_plan


@pytest.mark.parametrize(
    ("steps", "expected_by_fold_count"),
    [
        ([FIXED_SIZE], {3: [3], 5: [5], 10: [10]}),
        ([FIRST], {3: [6], 5: [15], 10: [55]}),
        ([FIXED_SIZE, Calibrate("calibrated", "first")], {3: [6], 5: [15], 10: [55]}),
        ([FIRST, SECOND], {3: [6, 9], 5: [25, 15], 10: [175, 55]}),
        ([FIRST, SECOND, THIRD], {3: [6, 9, 9], 5: [25, 45, 15], 10: [175, 415, 55]}),
    ],
)
def test_planner_shares_fits_between_outer_folds(steps, expected_by_fold_count):
    for fold_count, expected in expected_by_fold_count.items():
        tasks_by_stage, _ = plan_tasks(steps, Folds(fold_count))
        assert [len(tasks) for _, tasks in tasks_by_stage] == expected


@pytest.mark.parametrize("folds", [Folds(3), Folds(5), Folds(time="b")], ids=repr)
def test_planner_never_trains_on_a_validation_fold(folds):
    for _, tasks in plan_tasks([FIRST, SECOND, THIRD], folds)[0]:
        for task in tasks:
            training_folds = task.encoding_task.training_folds
            for _, fold in task.encoding_task.validation_folds:
                assert fold not in training_folds
                assert not folds.time or fold > max(training_folds)


def test_count_fitted_folds_equals_sum_of_task_costs():
    tasks_by_stage, fold_plan = plan_tasks([FIRST, SECOND], Folds(4))
    for stage, tasks in tasks_by_stage:
        assert count_fitted_folds(stage, fold_plan) == sum(task.cost for task in tasks)
