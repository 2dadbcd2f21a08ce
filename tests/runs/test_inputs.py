"""IDs, labels and column names keep the text of the input files."""

import polars as pl
import pytest

from synthetic_data import write_train_and_test

QUICK_FIT = "fit train.csv --test test.csv --effort quick --folds 3 --out run --target"


def read_submission():
    return pl.read_csv("run/submission.csv", infer_schema=False)


def test_fit_preserves_the_text_of_ids(cli):
    _, test = write_train_and_test()
    replacements = {"00200": "007", "00201": "9007199254740993"}
    test.with_columns(pl.col("id").replace(replacements)).write_csv("test.csv")
    cli(f"{QUICK_FIT} flag").read_scores()
    assert read_submission()["id"].head(2).to_list() == ["007", "9007199254740993"]


def test_fit_preserves_the_text_of_labels_and_column_names(cli):
    train, _ = write_train_and_test("kind")
    labels = {"low": "0011002", "mid": "=1+1", "top": "Größe"}
    train = train.with_columns(pl.col("kind").replace(labels)).rename({"kind": "a:b [x]"})
    train.write_csv("train.csv")
    cli(QUICK_FIT, "a:b [x]").read_scores()
    assert set(read_submission()["a:b [x]"]) == set(labels.values())


@pytest.mark.parametrize("labels", [("0", "1"), ("-1", "+1"), ("2020-01-02", "2021-01-02")])
def test_fit_preserves_the_text_of_labels_with_a_missing_value(cli, labels):
    train, _ = write_train_and_test()
    label_column = train["flag"].replace_strict([0, 1], labels).scatter(0, "NA")
    train.with_columns(label_column).write_csv("train.csv")
    cli(f"{QUICK_FIT} flag --metric accuracy").read_scores()
    assert set(read_submission()["flag"]) == set(labels)


def test_fit_locates_an_invalid_cell_in_the_test_file(cli):
    _, test = write_train_and_test()
    test.with_columns(test["a"].cast(pl.String).scatter(3, "abc")).write_csv("test.csv")
    assert cli(f"{QUICK_FIT} flag").is_rejected("line 5", "'a'", "'abc'")
