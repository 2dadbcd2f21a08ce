import numpy as np
import polars as pl
import pytest

from stacking import StackingError
from stacking.scoring.metrics import get_metric
from stacking.scoring.targets import describe_targets, get_default_metric, infer_task

ROW_COUNT = 900


@pytest.fixture
def table(rng):
    """Return a table with a column of each task, named after that task."""
    sizes = rng.gamma(2, 2, ROW_COUNT)
    return pl.DataFrame(
        {
            "binary": rng.integers(2, size=ROW_COUNT).astype(float),
            "multiclass": rng.integers(4, size=ROW_COUNT).astype(float),
            "regression": sizes,
            "amount": np.where(rng.random(ROW_COUNT) > 0.8, sizes, 0),
            "count": rng.poisson(0.4, ROW_COUNT),
        }
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "amount", "count"])
def test_infer_task_follows_values(task, table):
    assert infer_task(table[task]) == task


@pytest.mark.parametrize(
    ("column", "metric", "expected"),
    [
        ("binary", "rmse", "regression"),
        ("binary", "gini", "binary"),
        ("multiclass", "poisson", "count"),
        ("count", "tweedie:1.2", "amount"),
        ("count", "accuracy", "multiclass"),
        ("amount", "mae", "regression"),
        ("amount", "rmse", "amount"),
    ],
)
def test_infer_task_follows_metric(column, metric, expected, table):
    assert infer_task(table[column], get_metric(metric)) == expected


@pytest.mark.parametrize(
    ("task", "metric", "message"),
    [
        ("binary", "poisson", "does not suit"),
        ("multiclass", "gini", "does not suit"),
        ("multiclass", "precision", "does not suit"),
        ("regression", "auc", "does not suit"),
        ("amount", "gamma", "zero or negative"),
    ],
)
def test_describe_targets_rejects_unsuitable_metric(task, metric, message, table):
    with pytest.raises(StackingError, match=message):
        describe_targets(table, [task], task=task, metric=get_metric(metric))


def test_describe_targets_includes_classes_of_current_column():
    table = pl.DataFrame({"next": ["a", "c"], "current": ["a", "b"]})
    (target,) = describe_targets(table, ["next"], current={"next": "current"})
    assert target.classes == ("a", "b", "c")


@pytest.mark.parametrize(("refund", "expected"), [(-5, "tweedie"), (-20, "rmse")])
def test_default_metric_is_deviance_only_if_negative_total_is_small(refund, expected):
    table = pl.DataFrame({"y": [0, 0, 100, refund]})
    targets = describe_targets(table, ["y"], task="amount")
    assert get_default_metric(targets, table) == expected


@pytest.mark.parametrize("row_count", [200, 5000])
@pytest.mark.parametrize("mean", [1.2, 3, 6])
def test_infer_task_recognises_counts_with_few_zeros(rng, row_count, mean):
    assert infer_task(pl.Series(rng.poisson(mean, row_count))) == "count"


@pytest.mark.parametrize(
    ("first_value", "frequencies"),
    [
        (0, [90] * 10),
        (1, [400, 300, 200, 70, 10]),
        (3, [20, 163, 1457, 2198, 880, 175, 5]),
        (0, [300, 20, 250, 40, 200, 10]),
        (0, [400, 350, 200, 5]),
    ],
    ids=["digits", "ratings", "grades", "codes", "rare_class"],
)
def test_infer_task_keeps_classes_and_ratings(first_value, frequencies):
    values = np.repeat(first_value + np.arange(len(frequencies)), frequencies)
    assert infer_task(pl.Series(values)) == "multiclass"


def test_describe_targets_keeps_count_like_classes_beside_other_classes(rng):
    table = pl.DataFrame({"grade": rng.poisson(2, 500), "flag": rng.choice(["a", "b"], 500)})
    assert describe_targets(table, ["grade", "flag"])[0].task == "multiclass"


def test_describe_targets_asks_for_the_task_of_class_codes(rng):
    table = pl.DataFrame({"y": rng.choice(rng.choice(900, 30, replace=False) + 100, 900)})
    with pytest.raises(StackingError, match="--task multiclass or --task regression"):
        describe_targets(table, ["y"])
    assert len(describe_targets(table, ["y"], task="multiclass")[0].classes) == 30
    assert describe_targets(table, ["y"], task="regression")[0].task == "regression"
    assert describe_targets(table, ["y"], metric=get_metric("rmse"))[0].task == "regression"
    assert describe_targets(table.rename({"y": "fault_code"}), ["fault_code"])[0].classes


@pytest.mark.parametrize("row_count", [200, 5000])
def test_describe_targets_accepts_integer_quantities(rng, row_count):
    quantities = {
        "age": rng.integers(18, 70, row_count),
        "salary": 2500 * rng.integers(10, 40, row_count),
        "price": 50 * rng.integers(2, 32, row_count) - 1,
        "months": 12 * rng.integers(1, 30, row_count),
        "visits": rng.lognormal(3, 1, row_count).astype(int),
    }
    targets = describe_targets(pl.DataFrame(quantities), list(quantities))
    assert {target.task for target in targets} == {"regression"}


def test_describe_targets_rejects_spaces_in_labels_that_map_at_k_lists():
    table = pl.DataFrame({"y": ["red wine", "beer", "cider"]})
    with pytest.raises(StackingError, match="Replace the spaces"):
        describe_targets(table, ["y"], metric=get_metric("map@2"))
    table = table.with_columns(pl.col("y").str.replace(" ", "_"))
    assert describe_targets(table, ["y"], metric=get_metric("map@2"))
