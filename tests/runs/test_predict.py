"""The `predict` command."""

import subprocess
import sys
from pathlib import Path

import pytest

from synthetic_data import write_train_and_test


def test_predict_reproduces_the_submission(cli):
    write_train_and_test()
    cli("fit train.csv --target flag --test test.csv --out run --folds 3").read_scores()
    assert cli("predict run test.csv --out predictions.csv").status == 0
    assert Path("predictions.csv").read_bytes() == Path("run/submission.csv").read_bytes()


@pytest.mark.parametrize(
    ("output_path", "expected_phrase"),
    [
        (".", "is a directory"),
        ("test.csv", "is the input"),
        ("predictions.xlsx", ".csv or .parquet"),
        ("run/oof.parquet", "part of the run"),
    ],
)
def test_predict_rejects_an_invalid_output_path(cli, output_path, expected_phrase):
    write_train_and_test()
    assert cli("predict run test.csv --out", output_path).is_rejected(expected_phrase)


@pytest.fixture
def quick_run(cli):
    train, _ = write_train_and_test()
    cli("fit train.csv --target flag --test test.csv --out run --effort quick").read_scores()
    train.select("id", "flag").write_csv("labels.csv")
    train.head(30).write_csv("new.csv")


@pytest.mark.parametrize("name", ["train.csv", "labels.csv", "run/submission.csv"])
def test_predict_does_not_replace_a_file_that_it_did_not_write(cli, quick_run, name):
    expected_content = Path(name).read_bytes()
    assert cli("predict run new.csv --out", name).is_rejected(name, "did not write")
    assert Path(name).read_bytes() == expected_content


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_predict_replaces_its_own_output_until_it_is_edited(cli, quick_run, name):
    assert cli("predict run test.csv --out", name).status == 0
    first_content = Path(name).read_bytes()
    assert cli("predict run new.csv --out", name).status == 0
    assert Path(name).read_bytes() != first_content
    Path(name).write_bytes(Path(name).read_bytes() + b"1,1")
    assert cli("predict run test.csv --out", name).is_rejected("edited")


def test_module_command_imports_nothing_from_a_run_directory(quick_run):
    Path("run/polars.py").write_text("raise SystemExit(3)")
    command = [sys.executable, "-m", "stacking", "predict", ".", "../new.csv", "--out", "../p.csv"]
    assert subprocess.run(command, cwd="run").returncode == 0
