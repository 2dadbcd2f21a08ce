"""Resolving the column names that the options of `fit` hold."""

from pathlib import Path

import polars as pl
import pytest

from stacking import Folds
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.runs.config import RunOptions, configure_fit_run
from stacking.runs.inputs import InputFiles
from synthetic_data import write_train_and_test


def test_configure_fit_run_matches_column_names_case_insensitively(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_train_and_test("flag", 200, "exposure")
    roles = ColumnRoles(targets=["FLAG"], ids=["Id"], weight="EXPOSURE", ignore=["B"])
    options = AutoOptions(folds=Folds(3, group="Town"))
    stack = configure_fit_run(InputFiles(Path("train.csv")), roles, options, RunOptions()).stack
    assert (list(stack.outcomes), stack.id, stack.weight) == (["flag"], "id", "exposure")
    assert (list(stack.ignore), stack.folds.group) == (["b"], "town")


@pytest.mark.parametrize("flags", ["--sample sample.csv", "--id id", ""])
def test_fit_uses_an_id_that_only_the_test_file_has(cli, flags):
    train, test = write_train_and_test("value")
    train.drop("id").write_csv("train.csv")
    test = test.with_columns(id=pl.int_range(40).shuffle(0))
    test.write_csv("test.csv")
    pl.DataFrame({"id": range(40), "value": 99999}).write_csv("sample.csv")
    command = "fit train.csv --test test.csv --effort quick --folds 3 --out run --target value"
    cli(f"{command} {flags}").read_scores()
    joined = pl.read_csv("run/submission.csv").join(test, "id")
    assert joined.select(pl.corr("a", "value")).item() > 0.8
    cli("run run/study.py --out second").read_scores("second")
    assert Path("second/submission.csv").read_bytes() == Path("run/submission.csv").read_bytes()
