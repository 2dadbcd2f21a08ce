"""What `fit` prints."""

import re
import subprocess
import sys
from pathlib import Path

import polars as pl

from synthetic_data import write_train_and_test


def test_quiet_fit_prints_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_train_and_test()
    # A subprocess also captures warnings and the output of native libraries.
    arguments = ["fit", "train.csv", "--target", "flag", "--test", "test.csv", "--quiet"]
    process = subprocess.run(
        [sys.executable, "-m", "stacking", *arguments], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    assert Path("runs/train/submission.csv").exists()


def test_quiet_fit_prints_errors(cli):
    write_train_and_test()
    result = cli("fit train.csv --target absent --quiet")
    assert result.is_rejected("'absent'")
    assert result.out == ""


PORTFOLIO_STUDY = """
from stacking import Constant, Linear, Stack, Stage, Study

def build_stack():
    stage = Stage("=[red]<b>", "value", [Linear(), Constant()], features=["a"], portfolio=True)
    return Stack([stage], ["value"], id="id", time_limit=TIME_LIMIT)

study = Study("portfolio", build_stack, test="test.csv", data=".")
"""


def test_run_shows_the_leaderboard_with_names_as_text(cli):
    write_train_and_test("value")
    Path("portfolio.py").write_text(PORTFOLIO_STUDY.replace("TIME_LIMIT", "1e6"))
    result = cli("run portfolio.py --out run")
    result.read_scores()
    assert re.search(r"=\[red\]<b> +linear +rmse", result.out)
    assert "<td>=[red]&lt;b&gt;</td><td>linear</td>" in Path("run/report.html").read_text("utf-8")
    leaderboard = pl.read_csv("run/leaderboard.csv")
    assert leaderboard.select("stage", "settings").row(1) == ("'=[red]<b>", "Constant()")
    nested_members = leaderboard.filter(score_type="nested")["member"]
    expected_files = {f"{name}_oof.csv" for name in ["final", *nested_members]}
    assert {path.name for path in Path("run/members").glob("*_oof.csv")} == expected_files


def test_run_rejects_a_time_limit_that_is_too_short(cli):
    write_train_and_test("value")
    Path("portfolio.py").write_text(PORTFOLIO_STUDY.replace("TIME_LIMIT", "1e-9"))
    assert cli("run portfolio.py --out run").is_rejected("too short", "--time-limit")
