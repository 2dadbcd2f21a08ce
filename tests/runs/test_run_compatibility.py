"""`compare` and `blend` of runs with different validation schemes, test orders or metrics."""

import json
from pathlib import Path

import polars as pl
import pytest

from stacking.runs.run_compatibility import hash_test_columns
from synthetic_data import write_train_and_test

FIT = "fit train.csv --target value --effort quick --folds 3"


def edit_scores(directory, edit):
    path = Path(directory, "scores.json")
    scores = json.loads(path.read_bytes())
    edit(scores)
    path.write_text(json.dumps(scores))


@pytest.mark.parametrize(
    ("flags", "description"), [("--group town", "grouped folds"), ("--time b", "forward in time")]
)
def test_runs_with_different_schemes_are_rejected(cli, flags, description):
    write_train_and_test("value")
    cli(f"{FIT} {flags} --out first").read_scores("first")
    cli(f"{FIT} --validation random --out second").read_scores("second")
    for command in ("compare first second", "blend second first"):
        assert cli(command).is_rejected(description, "random folds")
    edit_scores("first", lambda scores: scores.pop("validation"))
    assert cli("compare second first").is_rejected(description, "random folds")


def test_blend_copies_the_scheme_and_the_row_numbers(cli):
    train, _ = write_train_and_test("value")
    train.with_columns(train["value"].scatter([0, 5], None)).write_csv("train.csv")
    scores = cli(f"{FIT} --group town --out first").read_scores("first")
    cli(f"{FIT} --group town --seed 1 --out second").read_scores("second")
    assert cli("blend first second --out run").read_scores()["validation"] == scores["validation"]
    assert pl.read_parquet("run/oof.parquet")["row"].to_list() == [1, 2, 3, 4, *range(6, 200)]


def test_blend_without_ids_needs_the_same_test_order(cli):
    train, test = (table.drop("id") for table in write_train_and_test("value"))
    train.write_csv("train.csv")
    test.write_csv("test.csv")
    test.write_parquet("same.parquet")
    test.reverse().write_csv("reversed.csv")
    for name in ("test.csv", "same.parquet", "reversed.csv"):
        cli(f"{FIT} --test {name} --out {Path(name).stem}").read_scores(Path(name).stem)
    assert cli("blend test same").status == 0
    assert cli("blend test reversed").is_rejected("row orders", "--id")
    edit_scores("test", lambda scores: scores.pop("test_columns"))
    assert cli("blend test reversed").is_rejected("row orders")


def test_hash_test_columns_is_equal_for_numbers_and_their_text():
    table = pl.DataFrame({"x": [0.1, None, 12.0]})
    assert hash_test_columns(table) == hash_test_columns(table.cast(pl.String))


def test_runs_with_a_custom_metric_need_the_metric_flag(cli):
    write_train_and_test("value")
    cli(f"{FIT} --out run").read_scores()
    edit_scores("run", lambda scores: scores.update(metric_setting="my_loss"))
    for command in ("compare run run", "blend run run"):
        assert cli(command).is_rejected("'my_loss'", "--metric")
        assert cli(f"{command} --metric mae").status == 0
