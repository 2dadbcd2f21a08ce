from functools import partial

import polars as pl
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score, recall_score

from stacking import Constant, Stack, StackingError, Stage
from stacking.scoring.metrics import get_metric
from stacking.scoring.targets import Target
from stacking.stacks.holdout_scorer import build_holdout_scorer
from stacking.tables.parsing import ParseOptions

STACK = Stack([Stage("s", "y", [Constant()])], ["y"])
MACRO_F1 = partial(f1_score, average="macro")


def build_holdout(labels, classes, metric):
    task = "binary" if len(classes) == 2 else "multiclass"
    return build_holdout_scorer(
        STACK,
        pl.DataFrame({"y": labels}),
        targets=(Target("y", task, classes, classes),),
        metric=get_metric(metric),
        parse_options=ParseOptions(),
    )


def compute_score(holdout, predictions):
    return holdout.scorer.compute_score(holdout.convert_predictions([pl.Series(predictions)]))


@pytest.mark.parametrize("classes", [("2", "3"), ("2", "3", "4")])
@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("f1", MACRO_F1),
        ("balanced_accuracy", partial(recall_score, average="macro")),
        ("accuracy", accuracy_score),
        ("qwk", partial(cohen_kappa_score, weights="quadratic")),
    ],
)
def test_score_with_unknown_classes_matches_sklearn(metric, oracle, classes, rng):
    labels = rng.choice(["0", "1", *classes], 200).tolist()
    predictions = [label if label in classes else "2" for label in labels]
    holdout = build_holdout(labels, classes, metric)
    assert compute_score(holdout, predictions) == pytest.approx(oracle(labels, predictions))
    assert "'0', '1'" in holdout.notes[0]


def test_f1_is_a_macro_average_if_two_of_three_classes_occur():
    labels = list("aaaabb")
    predictions = list("aaabba")
    score = compute_score(build_holdout(labels, ("a", "b", "c"), "f1"), predictions)
    assert score == pytest.approx(MACRO_F1(labels, predictions))


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
@pytest.mark.parametrize("labels", [["high.", "low."], ["high", "low."], ["H", "L"]])
def test_labels_in_another_spelling_are_rejected(labels, metric):
    with pytest.raises(StackingError, match=f"{labels[1]}.*'high', 'low'"):
        build_holdout(labels, ("high", "low"), metric)
