"""Keys of one or several columns, in imitations of well-known contest layouts."""

import shutil
from datetime import date, datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stacking import Stack, StackingError, Stage, load
from stacking.recipes import auto
from stacking.runs.sample_keys import find_sample_keys

FIT = "fit train.csv --target y --test test.csv --effort quick --folds 3"
FIT_WITH_SAMPLE = f"{FIT} --sample sample.csv --out run"


def read_text_table(path):
    return pl.read_csv(path, infer_schema=False)


def assert_run_is_reproduced(cli, key_names):
    """Assert that the check passes, and that the study and `predict` give the submission."""
    assert cli("check run/submission.csv sample.csv").status == 0
    submission = read_text_table("run/submission.csv")
    assert submission.select(key_names).equals(read_text_table("sample.csv").select(key_names))
    cli("run run/study.py --out second").read_scores("second")
    assert Path("second/submission.csv").read_bytes() == Path("run/submission.csv").read_bytes()
    assert cli("predict run test.csv --out predictions.csv").status == 0
    assert read_text_table("predictions.csv").sort(key_names).equals(submission.sort(key_names))


@pytest.fixture
def outlet_sales(cli, rng):
    """Write the layout of Big Mart, and return the test rows with their labels."""
    keys = product([f"FD_{index:02}" for index in range(60)], ["007", "010", "013", "027", "035"])
    table = pl.DataFrame(keys, schema=["item", "outlet"], orient="row").sample(
        300, shuffle=True, seed=0
    )
    table = table.with_columns(price=rng.uniform(1, 3, 300).round(2))
    table = table.with_columns(y=pl.col("outlet").cast(pl.Int64) + pl.col("price"))
    table.head(240).write_csv("train.csv")
    table.tail(60).drop("y").write_csv("test.csv")
    table.tail(60).reverse().select("item", "outlet", y=1000).write_csv("sample.csv")
    return table.tail(60)


@pytest.mark.parametrize("time_format", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M"])
@pytest.mark.parametrize("flags", ["", "--id datetime"])
def test_timestamp_key_is_a_feature_and_keeps_its_text(cli, rng, time_format, flags):
    times = pl.Series([datetime(2011, 1, 1) + timedelta(hours=hour) for hour in range(720)])
    table = pl.DataFrame({"datetime": times.dt.strftime(time_format), "temp": rng.random(720)})
    table = table.with_columns(
        y=100 * times.dt.hour().is_between(8, 18).cast(pl.Int64) + table["temp"]
    )
    table.head(600).write_csv("train.csv")
    table.tail(120).write_csv("test.csv")
    table.tail(120).select("datetime", y=0).write_csv("sample.csv")
    scores = cli(f"{FIT_WITH_SAMPLE} {flags}").read_scores()
    assert scores["validation"]["scheme"] == "time"
    assert scores["holdout"] < 5
    assert set(pl.read_parquet("run/oof.parquet")["datetime"]) <= set(table["datetime"])
    assert_run_is_reproduced(cli, ["datetime"])


def test_composite_key_is_written_and_its_columns_are_features(cli, outlet_sales):
    cli(FIT_WITH_SAMPLE).read_scores()
    submission = read_text_table("run/submission.csv").reverse()
    assert np.abs(submission["y"].cast(pl.Float64) - outlet_sales["y"]).mean() < 3
    assert_run_is_reproduced(cli, ["item", "outlet"])


def test_joined_key_is_matched_to_its_columns(cli, rng):
    weeks = [date(2012, 1, 6) + timedelta(weeks=index) for index in range(30)]
    table = pl.DataFrame(
        product(range(1, 5), range(1, 5), weeks), schema=["Store", "Dept", "Date"], orient="row"
    )
    table = table.with_columns(y=10 * pl.col("Store") + rng.random(480))
    is_training = pl.col("Date") < weeks[25]
    table.filter(is_training).write_csv("train.csv")
    test = table.filter(~is_training)
    test.drop("y").write_csv("test.csv")
    sample = test.reverse().select(Id=pl.concat_str("Store", "Dept", "Date", separator="_"), y=0)
    sample.write_csv("sample.csv")
    assert cli(FIT_WITH_SAMPLE).read_scores()["validation"]["scheme"] == "time"
    assert np.abs(pl.read_csv("run/submission.csv")["y"] - test["y"].reverse()).max() < 2
    assert_run_is_reproduced(cli, ["Id"])


@pytest.mark.parametrize("separator", ["_", "-", " ", "|"])
def test_find_sample_keys_accepts_values_that_contain_the_separator(separator):
    test = pl.DataFrame(
        {"x": [1, 1, 2], "day": ["1-2", "1-3", "1-2"], "sku": ["a_b", "a_b", "c d"]}
    )
    sample = test.select(y=0, key=pl.concat_str("sku", "day", separator=separator)).reverse()
    assert find_sample_keys(sample, test, ["y"]) == ["sku", "day"]


def test_find_sample_keys_rejects_an_ambiguous_join_unless_ids_are_named():
    test = pl.DataFrame(product("xy", "123", "123"), schema=["week", "dept", "store"], orient="row")
    sample = test.select(Id=pl.concat_str("store", "dept", "week", separator="_"), y=0)
    key_names = ["store", "dept", "week"]
    assert find_sample_keys(sample, test, ["y"]) == key_names
    with pytest.raises(StackingError, match="Pass --id once for each column"):
        find_sample_keys(sample.reverse(), test, ["y"])
    assert find_sample_keys(sample.reverse(), test, ["y"], key_names) == key_names


def test_find_sample_keys_ignores_a_class_with_the_name_of_a_feature():
    test = pl.DataFrame({"id": [1, 2, 3], "a": [5, 6, 7]})
    assert find_sample_keys(test.select("id", a=0, b=1), test, ["y"]) == ["id"]


@pytest.mark.parametrize("is_joined", [False, True])
def test_compare_and_blend_match_rows_by_a_composite_key(cli, outlet_sales, is_joined):
    if is_joined:
        joined_id = pl.concat_str("item", "outlet", separator="_")
        read_text_table("sample.csv").select(Id=joined_id, y="y").write_csv("sample.csv")
    cli(FIT_WITH_SAMPLE).read_scores()
    for name in ("train.csv", "test.csv"):
        read_text_table(name).reverse().write_csv(name)
    cli(f"{FIT} --id outlet --id item --drop item --out other").read_scores("other")
    assert read_text_table("other/submission.csv").columns == ["outlet", "item", "y"]
    assert cli("compare run other").status == 0
    cli("blend run other --out blend").read_scores("blend")
    assert cli("check blend/submission.csv sample.csv").status == 0
    assert np.abs(pl.read_csv("blend/submission.csv")["y"].reverse() - outlet_sales["y"]).mean() < 3
    assert cli("compare blend run").status == 0


def test_blend_matches_prediction_files_by_a_composite_key(cli, outlet_sales):
    cli(FIT_WITH_SAMPLE).read_scores()
    shutil.copytree("run/members", "a")
    for name in ("oof", "test"):
        read_text_table(f"a/final_{name}.csv").reverse().write_csv(f"{name}.csv")
    members = "a/final_oof.csv,a/final_test.csv oof.csv,test.csv"
    command = f"blend {members} --truth train.csv --target y --id item --id outlet --out blend"
    assert cli(command).read_scores("blend")["score"] < 3
    assert read_text_table("blend/submission.csv").columns == ["item", "outlet", "y"]


def test_study_without_an_id_follows_a_composite_sample(cli, outlet_sales):
    Path("sample.csv").rename("sample_submission.csv")
    Path("study.py").write_text(
        "from stacking import Stack, Stage\n"
        "def recipe():\n"
        "    return Stack([Stage('sales', 'y')], ['y'])\n"
    )
    cli("run study.py --out run").read_scores()
    assert cli("check run/submission.csv sample_submission.csv").status == 0


def test_auto_copies_a_composite_id_to_predictions(outlet_sales):
    train = pl.read_csv("train.csv")
    model = auto(train, "y", id=["item", "outlet"], effort="quick").fit(train)
    model.save("model")
    predictions = load("model").predict(outlet_sales.drop("y"))
    assert predictions.drop("y").equals(outlet_sales.select("item", "outlet"))
    assert np.abs(predictions["y"] - outlet_sales["y"]).mean() < 3


def test_stack_rejects_id_features_outside_its_id():
    with pytest.raises(StackingError, match="`id_features` has 'b'"):
        Stack([Stage("stage", "y")], ["y"], id="a", id_features=["b"])


def test_id_with_stray_text_among_numbers_is_accepted(cli, rng):
    table = pl.DataFrame({"code": ["A7", *map(str, range(199))], "x": rng.random(200)})
    table.with_columns(y=pl.col("x")).write_csv("train.csv")
    table.write_csv("test.csv")
    cli(f"{FIT} --id code --out run").read_scores()
    assert read_text_table("run/submission.csv")["code"].equals(table["code"])


def test_unmatched_sample_fails_before_the_fit_and_its_advice_works(cli, outlet_sales):
    ids = pl.Series("Id", [f"row{index}" for index in range(60)])
    pl.DataFrame({"Id": ids, "y": 0}).write_csv("sample.csv")
    assert cli(FIT_WITH_SAMPLE).is_rejected("add 'Id' to the test file")
    assert not Path("run").exists()
    read_text_table("test.csv").with_columns(ids).write_csv("test.csv")
    cli(FIT_WITH_SAMPLE).read_scores()


def test_sample_with_other_composite_keys_fails_before_the_fit(cli, outlet_sales):
    read_text_table("sample.csv").head(55).write_csv("sample.csv")
    assert cli(FIT_WITH_SAMPLE).is_rejected("different IDs")
    assert not Path("run").exists()


def test_key_that_only_the_test_rows_have_is_not_a_feature(rng):
    train = pl.DataFrame({"x": rng.random(100), "y": rng.random(100)})
    test = train.select("x", day=pl.int_range(100))
    stack = auto(train, "y", test=test, id="day")
    assert stack.prepare_dataset(train, test).features.columns == ["x"]
