import numpy as np
import polars as pl
import pytest

from stacking import BestPlan, Change, Plans, Stack, StackingError, Stage, changed
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, make_table

TABLE = make_table(200)
CHANGES = [Change("next", "now", "gate", "chooser")]


def build_stack(classes, **plan_options):
    steps = [
        Stage("gate", changed("next", "now"), [SMALL_LIGHTGBM]),
        Stage("chooser", "next", [SMALL_LIGHTGBM], rows=changed("next", "now")),
        Plans("plans", [SMALL_LIGHTGBM], changes=CHANGES, classes=[classes], **plan_options),
        BestPlan("best", "plans", CHANGES),
    ]
    return Stack(steps, OUTCOMES, id="id")


def test_plans_result_is_independent_of_class_order():
    assert build_stack(list("zxy")).fit(TABLE).score == build_stack(list("xyz")).fit(TABLE).score


def test_plans_rejects_classes_that_differ_from_the_table():
    with pytest.raises(StackingError, match="the table has 'x', 'y', 'z'"):
        build_stack(list("wxyz")).fit(TABLE)


def test_plans_trains_with_rows_and_weight():
    stage = build_stack(list("xyz"), rows=pl.col("a") > 0, weight="exposure").get_stage("plans")
    _, weight = stage.build_labels(TABLE, stage.infer_objective(TABLE))
    np.testing.assert_array_equal(weight, np.where(TABLE["a"] > 0, TABLE["exposure"], 0))
