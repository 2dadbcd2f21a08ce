"""The positive class: its default, the option, and the commands that depend on it."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, f1_score

from stacking import Cutoff, Linear, Stack, StackClassifier, StackingError, Stage
from stacking.recipes import auto
from stacking.scoring.metrics import get_metric
from stacking.scoring.positive_class import apply_positive_class
from stacking.scoring.targets import describe_targets

FIT = "fit train.csv --target y --test test.csv --effort quick --folds 3"


def find_positive_label(labels, positive=None, metric="f1"):
    table = pl.DataFrame({"y": labels})
    targets = describe_targets(table, ["y"])
    (target,) = apply_positive_class(targets, table, positive, get_metric(metric))
    return target.labels[1]


@pytest.fixture
def payments(rng):
    x = rng.normal(size=500)
    is_fraud = x + 0.3 * rng.normal(size=500) > 1.2
    return pl.DataFrame({"id": range(500), "x": x, "y": np.where(is_fraud, "fraud", "legit")})


@pytest.mark.parametrize(
    ("negative", "positive"),
    [("no", "Yes"), ("false", "TRUE"), ("n", "Y"), (0, 1), (False, True), ("-1", "+1")],
)
def test_default_is_the_affirmative_label_even_in_the_majority(negative, positive):
    assert find_positive_label([negative, positive, positive]) == positive


@pytest.mark.parametrize(
    "metric", ["f1", "cost:20:1", "precision", "tpr", f1_score, average_precision_score]
)
def test_asymmetric_metric_rejects_only_a_majority_default(metric):
    assert find_positive_label(["a", "a", "b"], metric=metric) == "b"
    with pytest.raises(StackingError, match="--positive a or --positive b"):
        find_positive_label(["a", "b", "b"], metric=metric)


@pytest.mark.parametrize(
    "metric",
    ["log_loss", "auc", "accuracy", "mcc", "balanced_accuracy", "qwk", "gini", "cost:1:1", "map@1"],
)
def test_symmetric_metric_accepts_a_majority_default(metric):
    assert find_positive_label(["a", "b", "b"], metric=metric) == "b"


@pytest.mark.parametrize(
    ("labels", "positive"),
    [([0, 1], 0), ([0, 1], "0"), ([False, True], "False"), (["ab", "c"], "AB")],
)
def test_positive_matches_a_label_in_any_spelling(labels, positive):
    assert find_positive_label(labels, positive) == labels[0]


@pytest.mark.parametrize(
    ("labels", "message"), [(["a", "b"], "classes of 'y' are"), (["a", "b", "c"], "not binary")]
)
def test_positive_must_be_a_class_of_a_binary_target(labels, message):
    with pytest.raises(StackingError, match=message):
        find_positive_label(labels, "c")


def test_fit_asks_for_the_positive_class_and_then_flags_it(cli, payments):
    payments.head(350).write_csv("train.csv")
    payments.tail(150).drop("y").write_csv("test.csv")
    assert cli(f"{FIT} --cost 20:1").is_rejected("--positive fraud")
    cli(f"{FIT} --cost 20:1 --positive fraud --out run").read_scores()
    cli("run run/study.py --out second").read_scores("second")
    assert Path("second/submission.csv").read_bytes() == Path("run/submission.csv").read_bytes()
    assert cli("predict run test.csv --out predictions.csv").status == 0
    assert cli("compare run second --metric f1").status == 0
    cli("blend run second --out blend").read_scores("blend")
    is_fraud = payments["y"].tail(150) == "fraud"
    for path in ("run/submission.csv", "predictions.csv", "blend/submission.csv"):
        is_flagged = pl.read_csv(path)["y"] == "fraud"
        assert is_flagged.filter(is_fraud).mean() > 0.8
        assert is_flagged.filter(~is_fraud).mean() < 0.3

    cli(f"{FIT} --out default").read_scores("default")
    assert cli("compare run default --metric auc").is_rejected("different positive classes")
    assert cli("blend default default --metric f1").is_rejected("Fit the runs with --positive")


@pytest.mark.parametrize("labels", [("fraud", "legit"), (0, 1), (False, True)])
def test_auto_predicts_the_probability_of_the_positive_class(payments, labels):
    table = payments.with_columns(pl.col("y").replace_strict(["fraud", "legit"], labels))
    model = auto(table, "y", positive=labels[0], effort="quick").fit(table)
    assert model.score.lift > 0
    assert np.corrcoef(model.predict(table)["y"], payments["y"] == "fraud")[0, 1] > 0.5


def test_stack_with_a_cost_cutoff_needs_the_positive_class(payments):
    steps = [Stage("risk", "y", [Linear()]), Cutoff("flag", "risk", cost=(20, 1))]
    with pytest.raises(StackingError, match="`positive` in Python"):
        Stack(steps, ["y"], id="id").fit(payments)
    predictions = Stack(steps, ["y"], id="id", positive="fraud").fit(payments).predict(payments)
    assert (predictions["y"].filter(payments["y"] == "fraud") == "fraud").mean() > 0.9


def test_stack_classifier_keeps_sorted_classes_with_a_positive_class(payments):
    x = payments.select("x")
    y = payments["y"].to_numpy()
    classifier = StackClassifier(effort="quick", metric="f1")
    with pytest.raises(StackingError, match="`positive` in Python"):
        classifier.fit(x, y)
    classifier.set_params(positive="fraud").fit(x, y)
    assert classifier.classes_.tolist() == ["fraud", "legit"]
    assert f1_score(y, classifier.predict(x), pos_label="fraud") > 0.6
    assert classifier.predict_proba(x)[:, 0].mean() == pytest.approx(
        np.mean(y == "fraud"), abs=0.05
    )
