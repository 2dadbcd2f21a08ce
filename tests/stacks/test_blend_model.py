"""Blends of runs as saved models."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import f1_score, roc_auc_score

from stacking import load
from synthetic_data import make_table, write_train_and_test

STUDY = """
import polars as pl
from stacking import Folds, Linear, Stack, Stage

def recipe():
    stage = Stage("s", {target!r}, [Linear()], features={features})
    return Stack([stage], [{target!r}], Folds(3), id="id", features={expressions})
"""


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    """Drawing the report would take most of each test's time."""
    monkeypatch.setattr("stacking.runs.outputs.write_report", lambda *args, **kwargs: None)


def write_run(cli, name, target, features, expressions="[]"):
    source = STUDY.format(target=target, features=features, expressions=expressions)
    Path("member.py").write_text(source)
    cli(f"run member.py --jobs 1 --out {name}").read_scores(name)


def write_members(cli, target, sample_columns=None):
    """Write two runs on different features, with a sample if `sample_columns` are given."""
    _, test = write_train_and_test(target)
    if sample_columns:
        test.select(ID="id", **sample_columns).write_csv("sample_submission.csv")
    write_run(cli, "first", target, ["a"])
    write_run(cli, "second", target, ["colour", "b", "a"])
    return test


@pytest.mark.parametrize(
    ("target", "metrics", "sample_columns"),
    [
        ("flag", ["auc", "f1"], {"Prediction": 0.5}),
        ("kind", ["qwk"], None),
    ],
)
def test_blend_reproduces_its_submission_without_its_members(cli, target, metrics, sample_columns):
    test = write_members(cli, target, sample_columns)
    for metric in metrics:
        cli(f"blend first second --metric {metric} --out {metric}").read_scores(metric)
    shutil.rmtree("first")
    shutil.rmtree("second")
    for metric in metrics:
        assert cli(f"predict {metric} test.csv --out {metric}.csv").status == 0
        assert Path(f"{metric}.csv").read_bytes() == Path(metric, "submission.csv").read_bytes()
        model = load(metric)
        single_rows = pl.concat(model.predict(test[index]) for index in range(3))
        assert_frame_equal(single_rows, model.predict(test).head(3), rel_tol=1e-6)


def test_nested_blend_is_the_weighted_mean_of_its_members_after_saving(cli):
    test = write_members(cli, "value")
    cli("blend first second --out inner").read_scores("inner")
    members = cli("blend first inner --metric mape --out run").read_scores()["members"]
    load("run").save("saved")
    expected = sum(
        member["weight"] * load(member["member"]).predict(test)["value"] for member in members
    )
    assert load("saved").predict(test)["value"].to_list() == pytest.approx(expected.to_list())


def test_blend_needs_trust_only_to_predict_with_a_pickled_member(cli):
    write_train_and_test("value")
    write_run(cli, "first", "value", ["a"])
    write_run(cli, "second", "value", ["doubled"], '[(2 * pl.col("a")).alias("doubled")]')
    cli("blend first second --out run").read_scores()
    assert cli("predict run test.csv --out predicted.csv").is_rejected("--trust")
    assert cli("predict run test.csv --out predicted.csv --trust").status == 0


def test_blend_with_a_file_member_replaces_the_model_with_a_reason(cli):
    write_train_and_test("value")
    write_run(cli, "first", "value", ["a"])
    cli("blend first first --out run").read_scores()
    files = "first/members/final_oof.csv,first/members/final_test.csv"
    assert "cannot predict" in cli(f"blend first {files} --out run").out
    result = cli("predict run test.csv --out predicted.csv")
    assert result.is_rejected("final_oof.csv is a file of predictions")


def test_compact_blend_is_scored_by_its_own_metric_on_a_holdout(cli):
    write_members(cli, "flag")
    rows = make_table(100, seed=5)
    for metric, compute_score in {"auc": roc_auc_score, "f1": f1_score}.items():
        cli(f"blend first second --metric {metric} --out {metric}").read_scores(metric)
        model = load(metric).compact()
        expected = compute_score(rows["flag"], model.predict(rows)["flag"])
        assert model.holdout(rows) == pytest.approx(expected)
