"""The study.py that `fit` generates."""

from pathlib import Path

import polars as pl
import pytest

from synthetic_data import write_train_and_test


@pytest.mark.parametrize(
    ("outcomes", "flags", "expected_header"),
    [
        (["flag"], "--cost 5:1 --effort thorough --learner lightgbm", ["flag"]),
        (["kind"], "--effort light --metric mcc", ["kind", "kind_low", "kind_mid", "kind_top"]),
        (["count"], "--effort quick --metric rmsle", ["count"]),
        (
            ["amount", "count", "exposure"],
            "--effort light --exposure exposure --count count --cap 3000 --rising a",
            ["amount"],
        ),
        (["next"], "--current now --learner lightgbm", ["next"]),
        (
            ["next", "next2"],
            "--current now --target next2 --current now2 --learner lightgbm",
            ["next", "next2"],
        ),
        (["flag", "next2"], "--target next2 --learner linear --group town", ["flag", "next2"]),
    ],
)
def test_generated_study_reproduces_the_submission(cli, outcomes, flags, expected_header):
    target, *other_outcomes = outcomes
    write_train_and_test(target, 200, *other_outcomes)
    cli(
        f"fit train.csv --test test.csv --folds 3 --out run --target {target} {flags}"
    ).read_scores()
    assert pl.read_csv("run/submission.csv").columns == ["id", *expected_header]
    cli("run run/study.py --out second").read_scores("second")
    assert Path("second/submission.csv").read_bytes() == Path("run/submission.csv").read_bytes()
