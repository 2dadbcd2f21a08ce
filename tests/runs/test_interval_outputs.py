import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.runs.config import RunOptions, configure_fit_run
from stacking.runs.execute import execute_run
from stacking.runs.inputs import InputFiles
from stacking.splitting.folds import Folds
from synthetic_data import keep_outcomes, make_table

FIT = (
    "fit train.csv --test test.csv --target value --effort quick --folds 3 --interval 0.8 --jobs 1"
)
COLUMNS = ["id", "value", "value_lower", "value_upper"]


@pytest.fixture(scope="module")
def fitted_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("intervals")
    table = keep_outcomes(make_table(260), "value").with_columns(id=pl.int_range(pl.len()))
    table.head(200).write_csv(directory / "train.csv")
    table.tail(60).write_csv(directory / "test.csv")
    table.tail(60).select("id", value=0.5).write_csv(directory / "sample.csv")
    config = configure_fit_run(
        InputFiles(train=directory / "train.csv", test=directory / "test.csv"),
        ColumnRoles(targets=["value"], ids=["id"]),
        AutoOptions(folds=Folds(3), effort="quick", interval=0.8),
        RunOptions(output_directory=directory / "run", jobs=1),
    )
    execute_run(config)
    return directory


@pytest.fixture(autouse=True)
def copy_fitted_directory(fitted_directory, cli):
    shutil.copytree(fitted_directory, ".", dirs_exist_ok=True)


def test_predict_writes_the_bounds_of_the_submission(cli):
    assert cli("predict run test.csv --out new.csv").status == 0
    assert pl.read_csv("new.csv").columns == COLUMNS
    assert Path("new.csv").read_bytes() == Path("run/submission.csv").read_bytes()


def test_scores_hold_the_holdout_coverage_of_the_submission():
    submission = pl.read_csv("run/submission.csv")
    labels = pl.read_csv("test.csv")["value"]
    expected = labels.is_between(submission["value_lower"], submission["value_upper"]).mean()
    (scores,) = json.loads(Path("run/scores.json").read_bytes())["intervals"]
    assert scores["holdout_coverage"] == pytest.approx(expected)


def test_generated_study_reproduces_and_prints_the_intervals_without_progress(cli, monkeypatch):
    monkeypatch.setattr("stacking.cli.terminal._PROGRESS_INTERVAL_SECONDS", -1)
    result = cli("run run/study.py --out again --jobs 1 --no-progress")
    assert "% done" not in result.out
    (scores,) = result.read_scores("again")["intervals"]
    assert f"80% intervals of value: nested coverage {scores['coverage']:.1%}" in result.out
    assert Path("again/submission.csv").read_bytes() == Path("run/submission.csv").read_bytes()


def test_sample_fixes_the_columns_and_all_bounds_get_their_own_file(cli):
    pl.read_csv("sample.csv").select("id", value_upper=1.5).write_csv("sample.csv")
    assert cli(f"{FIT} --id id --sample sample.csv --out sampled").status == 0
    expected = pl.read_csv("run/submission.csv")
    assert_frame_equal(pl.read_csv("sampled/submission.csv"), expected.select("id", "value_upper"))
    assert_frame_equal(pl.read_csv("sampled/intervals.csv"), expected)


def test_check_names_the_bounds_that_a_sample_lacks(cli):
    assert cli("check run/submission.csv sample.csv").is_rejected("Remove the bounds", "--sample")


def test_blend_of_run_and_its_files_has_only_point_predictions(cli):
    assert cli("blend run run/members/final_oof.csv,run/submission.csv --out blend").status == 0
    expected = pl.read_csv("run/submission.csv").select("id", "value")
    assert_frame_equal(pl.read_csv("blend/submission.csv"), expected)
    assert cli("compare run blend").status == 0
