"""The scores, files and notes of a fit, and resuming one."""

import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import log_loss

from synthetic_data import keep_outcomes, make_table, write_train_and_test

QUICK_FIT = "fit train.csv --test test.csv --effort quick --folds 3 --out run --target"
LIGHT_FIT = (
    "fit train.csv --target flag --test test.csv --effort light --learner lightgbm --folds 3"
)


def read_submission():
    return pl.read_csv("run/submission.csv", infer_schema=False)


def count_cache_entries():
    return len(list(Path("run/.stacking/cache").glob("*.fit")))


def write_labelled_test(table):
    table.head(300).write_csv("train.csv")
    table.tail(100).write_csv("test.csv")


def test_fit_scores_match_its_oof_table(cli):
    write_train_and_test()
    scores = cli(f"{LIGHT_FIT} --out run").read_scores()
    oof = pl.read_parquet("run/oof.parquet")
    assert scores["score"] == pytest.approx(log_loss(oof["flag"], oof["flag_calibrated"]))
    assert scores["lift"] == pytest.approx(scores["baseline"] - scores["score"])
    assert (scores["metric"], len(scores["folds"]), scores["simulated"]) == ("log_loss", 3, False)


def test_fit_submission_has_the_test_ids_in_order(cli):
    _, test = write_train_and_test()
    cli(f"{QUICK_FIT} flag").read_scores()
    assert read_submission()["id"].equals(test["id"])


def test_fit_scores_labelled_test_rows_as_holdout(cli):
    table = keep_outcomes(make_table(), "flag")
    write_labelled_test(table)
    scores = cli(f"{QUICK_FIT} flag").read_scores()
    probabilities = pl.read_csv("run/submission.csv")["flag"]
    assert scores["holdout"] == pytest.approx(log_loss(table["flag"][300:], probabilities))


def test_fit_scores_the_baseline_column(cli):
    table = keep_outcomes(make_table(), "flag").with_columns(tariff=0.3)
    write_labelled_test(table)
    scores = cli(f"{QUICK_FIT} flag --baseline tariff").read_scores()
    assert scores["baseline"] == pytest.approx(log_loss(table["flag"][:300], [0.3] * 300))


def test_fit_predicts_test_rows_whose_labels_are_invalid(cli):
    _, test = write_train_and_test("value")
    test.with_columns(value="colour").write_csv("test.csv")
    assert "cannot be scored" in cli(f"{QUICK_FIT} value").out
    assert len(read_submission()) == 40


def test_fit_prints_each_note_once(cli):
    _, test = write_train_and_test("value")
    test.with_columns(value="colour").write_csv("test.csv")
    result = cli(f"{QUICK_FIT} value")
    notes = result.read_scores()["notes"]
    assert len(notes) > 1
    assert [line for line in result.out.splitlines() if line in notes] == notes


def test_fit_matches_current_values_and_test_labels_case_insensitively(cli):
    table = keep_outcomes(make_table(), "next")
    write_labelled_test(table)
    expected_holdout = cli(f"{QUICK_FIT} next --current now").read_scores()["holdout"]
    expected_submission = read_submission()
    table.tail(100).with_columns(pl.col("now", "next").str.to_uppercase()).write_csv("test.csv")
    assert cli(f"{QUICK_FIT} next --current now").read_scores()["holdout"] == expected_holdout
    assert read_submission().equals(expected_submission)


def test_repeated_fit_reuses_every_cached_fit(cli):
    write_train_and_test()
    first_scores = cli(f"{LIGHT_FIT} --out run").read_scores()
    second_scores = cli(f"{LIGHT_FIT} --out run").read_scores()
    assert second_scores["fits"]["fitted"] == 0
    assert second_scores["score"] == first_scores["score"]


def test_fit_removes_the_cache_entries_of_earlier_runs(cli):
    write_train_and_test()
    cli(f"{LIGHT_FIT} --out run --seed 0").read_scores()
    first_entries = set(Path("run/.stacking/cache").iterdir())
    cli(f"{LIGHT_FIT} --out run --seed 1").read_scores()
    second_entries = set(Path("run/.stacking/cache").iterdir())
    assert len(second_entries) == len(first_entries) > 0
    assert second_entries.isdisjoint(first_entries)


def test_killed_fit_resumes_to_the_same_submission(cli, rng):
    write_train_and_test(rows=1500)
    cli(f"{LIGHT_FIT} --out expected").read_scores("expected")
    command = [sys.executable, "-m", "stacking", *LIGHT_FIT.split(), "--out", "run", "--quiet"]
    for _ in range(3):
        entry_count = count_cache_entries()
        with subprocess.Popen(command) as process:
            while process.poll() is None and count_cache_entries() <= entry_count:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
    assert cli(f"{LIGHT_FIT} --out run").read_scores()["fits"]["reused"] > 0
    assert Path("run/submission.csv").read_bytes() == Path("expected/submission.csv").read_bytes()
