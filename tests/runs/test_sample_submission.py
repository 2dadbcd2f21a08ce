"""Submissions in the format of a sample."""

from pathlib import Path

import polars as pl
import pytest

from synthetic_data import write_train_and_test

QUICK_FIT = "fit train.csv --test test.csv --sample sample.csv --effort quick --out run --target"


def test_sample_sets_the_header_and_the_row_order(cli):
    _, test = write_train_and_test("kind")
    test.select(ID="id", top=0, low=0, mid=0).reverse().write_csv("sample.csv")
    cli(f"{QUICK_FIT} kind").read_scores()
    assert cli("check run/submission.csv sample.csv").status == 0
    assert cli("predict run test.csv --out predictions.csv").status == 0
    predictions = pl.read_csv("predictions.csv")
    assert predictions.reverse().equals(pl.read_csv("run/submission.csv"))
    assert predictions.select(pl.corr("top", test["a"])).item() > 0.5


def test_sample_with_row_numbers_and_labels_sets_the_format_of_predict(cli):
    train, test = write_train_and_test()
    train.drop("id").with_columns(flag=pl.col("flag") == 1).write_csv("train.csv")
    test.drop("id").write_csv("test.csv")
    pl.DataFrame({"Image": range(1, 41), "Label": "False"}).write_csv("sample.csv")
    cli(f"{QUICK_FIT} flag").read_scores()
    assert set(pl.read_csv("run/submission.csv", infer_schema=False)["Label"]) == {"true", "false"}
    cli("predict run test.csv --out predictions.csv")
    assert Path("predictions.csv").read_text() == Path("run/submission.csv").read_text()


def test_fit_rejects_sample_columns_that_match_no_target(cli):
    _, test = write_train_and_test("kind")
    test.select("id", top=0, bottom=0).write_csv("sample.csv")
    assert cli(f"{QUICK_FIT} kind").is_rejected("'bottom'", "'kind_low'")


def write_label_sample(labels=(0, 1)):
    """Write the layout of Titanic, whose sample holds both labels, with `labels` for training."""
    train, test = write_train_and_test()
    train.with_columns(pl.col("flag").replace_strict([0, 1], labels)).write_csv("train.csv")
    test.select("id", flag=(pl.col("colour") == "red").cast(pl.Int64)).write_csv("sample.csv")
    return test


@pytest.mark.parametrize("labels", [(0, 1), ("No", "Yes"), (False, True)])
def test_sample_with_both_labels_gets_labels(cli, labels):
    test = write_label_sample(labels)
    assert cli(f"{QUICK_FIT} flag").read_scores()["metric"] == "accuracy"
    submission = pl.read_csv("run/submission.csv", infer_schema=False)
    assert set(submission["flag"]) == {"0", "1"}
    assert ((submission["flag"] == "1") == (test["a"] > 0)).mean() > 0.7
    assert cli("check run/submission.csv sample.csv").status == 0
    cli("run run/study.py --out second").read_scores("second")
    assert Path("second/submission.csv").read_bytes() == Path("run/submission.csv").read_bytes()


@pytest.mark.parametrize("metric", ["auc", "log_loss"])
def test_sample_with_both_labels_gets_probabilities_if_the_metric_needs_them(cli, metric):
    write_label_sample()
    cli(f"{QUICK_FIT} flag --metric {metric}").read_scores()
    assert pl.read_csv("run/submission.csv")["flag"].n_unique() > 10
    assert cli("check run/submission.csv sample.csv").status == 0
    Path("run/submission.csv").copy("copy.csv")
    assert cli("check copy.csv sample.csv").is_rejected("a label", "--metric")
    assert cli("check copy.csv sample.csv --metric auc").status == 0


def test_sample_of_zeros_gets_probabilities(cli):
    _, test = write_train_and_test()
    test.select("id", flag=0).write_csv("sample.csv")
    cli(f"{QUICK_FIT} flag").read_scores()
    assert pl.read_csv("run/submission.csv")["flag"].n_unique() > 10


@pytest.mark.parametrize(
    ("labels", "template"),
    [
        ((0, 1, 2), "Class_{}"),
        ((1, 10, 11), "p{}_score"),
        (("Class_1", "Class_2", "Class_3"), "{}"),
        (("low", "mid", "top"), "Prob {}"),
    ],
)
def test_sample_columns_match_classes_in_any_position(cli, labels, template):
    train, test = write_train_and_test("kind")
    kind = pl.col("kind").replace_strict(["low", "mid", "top"], labels)
    train.with_columns(kind).write_csv("train.csv")
    low, mid, top = (template.format(label) for label in labels)
    test.select(**{top: 1, low: 0}, id="id", **{mid: 0}).reverse().write_csv("sample.csv")
    cli(f"{QUICK_FIT} kind").read_scores()
    submission = pl.read_csv("run/submission.csv").reverse()
    assert submission.select(pl.corr(top, test["a"])).item() > 0.5
    assert submission.select(pl.corr(low, test["a"])).item() < -0.5
    assert cli("check run/submission.csv sample.csv").status == 0


def test_sample_with_a_renamed_id_in_the_last_column_is_matched(cli):
    _, test = write_train_and_test()
    test.select(Probability=0.5, Passenger="id").reverse().write_csv("sample.csv")
    cli(f"{QUICK_FIT} flag").read_scores()
    submission = pl.read_csv("run/submission.csv").reverse()
    assert submission.select(pl.corr("Probability", test["a"])).item() > 0.5
