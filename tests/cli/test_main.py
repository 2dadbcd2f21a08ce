"""Help, exit codes and the validation of options."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from stacking.core import limits
from synthetic_data import write_train_and_test

QUICK_FIT = "fit train.csv --test test.csv --effort quick --out run --target"


def test_main_imports_no_heavy_library():
    code = (
        "import sys, stacking.cli.main; print({'numpy', 'polars', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.usefixtures("shorten_portfolio")
def test_help_of_each_command_ends_with_a_working_example(cli):
    train, test = write_train_and_test(rows=100)
    train.rename({"flag": "y"}).write_csv("train.csv")
    test.select("id", y=0).write_csv("sample_submission.csv")
    cli("fit train.csv --target y --test test.csv --effort quick --out runs/quick")
    # Later examples read the outputs of earlier ones.
    for command in ("list", "example", "run", "fit", "predict", "compare", "blend", "check"):
        example = " ".join(cli(command, "--help").out.rpartition("Example: stacking")[2].split())
        assert example.startswith(command)
        assert cli(example).status == 0


@pytest.mark.parametrize(
    ("flags", "expected_phrases"),
    [
        ("flg", ["'flg'", "'flag'"]),
        ("flag --metric nope", ["metric", "nope"]),
        ("flag --metric poisson --task binary", ["poisson", "binary"]),
        ("flag --cost five", ["two positive numbers"]),
        ("flag --cost 5:1 --metric auc", ["--cost", "--metric auc"]),
        ("flag --time-limit 60", ["--time-limit", "--effort quick"]),
        ("flag --folds 2", ["from 3 to 20"]),
        ("flag --drop flag", ["two roles"]),
        ("flag --weight a", ["line", "0 or more"]),
        ("flag --weight zero", ["No row is left"]),
        ("flag --rising colour", ["monotone"]),
        ("flag --learner magic", ["learner", "'magic'"]),
        ("flag --time colour", ["order is unknown"]),
        ("flag --baseline colour", ["'colour'", "numbers"]),
        ("flag --baseline a", ["probability"]),
        ("flag --sample sample.csv", ["1 ('extra')"]),
        ("flag --extra absent.csv", ["Cannot read"]),
        ("a --task multiclass --metric rmse", ["rmse", "multiclass"]),
        ("colour --baseline a", ["one target"]),
        ("colour --metric qwk", ["Number the labels"]),
        ("now2 --task regression --metric rmsle --exposure exposure", ["logarithm"]),
    ],
)
def test_fit_rejects_invalid_options_before_writing(cli, flags, expected_phrases):
    train, test = write_train_and_test("flag", 200, "exposure")
    train.with_columns(zero=0).write_csv("train.csv")
    pl.DataFrame({"id": [*test["id"], "extra"], "p": 0.5}).write_csv("sample.csv")
    assert cli(f"{QUICK_FIT} {flags}").is_rejected(*expected_phrases)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("attribute", "value", "expected_phrase"),
    [("MAX_FEATURE_COUNT", 3, "limit is 3"), ("get_available_memory", lambda: 1000, "memory")],
)
def test_fit_rejects_a_table_over_a_size_limit(cli, monkeypatch, attribute, value, expected_phrase):
    write_train_and_test()
    monkeypatch.setattr(limits, attribute, value)
    assert cli(f"{QUICK_FIT} flag").is_rejected(expected_phrase)


def test_fit_rejects_too_many_classes(cli):
    write_train_and_test(rows=600)
    assert cli("fit train.csv --target id --task multiclass").is_rejected("600 classes")


def test_fit_rejects_a_time_limit_that_is_too_short(cli):
    write_train_and_test()
    assert cli("fit train.csv --target flag --time-limit 1e-9").is_rejected("too short")
