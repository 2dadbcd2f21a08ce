"""`.npy` arrays as the members of a blend."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

BLEND = "blend oof.npy,test.npy oof.npy,test.npy --truth labels.csv --target y --out run"


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    """Drawing the report would take most of each test's time."""
    monkeypatch.setattr("stacking.runs.outputs.write_report", lambda *args, **kwargs: None)


def write_arrays(rng, class_names):
    """Write informative class probabilities, and labels of which the first is missing."""
    probabilities = rng.dirichlet(np.ones(len(class_names)), 80)
    labels = [str(rng.choice(class_names, p=row)) for row in probabilities[:60]]
    pl.DataFrame({"id": range(60), "y": [None, *labels[1:]]}).write_csv("labels.csv")
    np.save("oof.npy", probabilities[:60])
    np.save("test.npy", probabilities[60:])
    return labels, probabilities


@pytest.mark.parametrize(("class_names", "flags"), [("ab", "--positive a"), ("abc", "")])
def test_blend_reads_class_columns_in_sorted_order(cli, rng, class_names, flags):
    labels, probabilities = write_arrays(rng, list(class_names))
    scores = cli(f"{BLEND} {flags}").read_scores()
    assert scores["score"] == pytest.approx(log_loss(labels[1:], probabilities[1:60]))


def test_blend_takes_the_ids_of_arrays_from_the_sample(cli, rng):
    _, probabilities = write_arrays(rng, ["a", "b"])
    np.save("oof.npy", probabilities[1:60, 1])  # only the labelled rows
    pl.DataFrame({"Key": range(120, 100, -1), "P": 0.5}).write_csv("sample.csv")
    cli(f"{BLEND} --sample sample.csv").read_scores()
    submission = pl.read_csv("run/submission.csv")
    assert submission["Key"].to_list() == list(range(120, 100, -1))
    assert submission["P"].to_list() == pytest.approx(probabilities[60:, 1])


@pytest.mark.parametrize(
    ("array", "expected_phrase"),
    [
        (np.full(20, 0.5), "has 20 rows (shape (20,)), but the training table has 60"),
        (np.full((60, 3), 0.5), "with 1 column(s)"),
        (np.full((5, 60, 2), 0.5), "shape (5, 60, 2)"),
        (np.full((60, 2), 0.9), "add up to 1"),
        (np.full(60, 1.5), "Save probabilities"),
        (np.full(60, np.nan), "at row index 1"),
        (np.full(60, "a"), "dtype"),
    ],
)
def test_blend_rejects_invalid_array(cli, rng, array, expected_phrase):
    write_arrays(rng, ["a", "b"])
    np.save("oof.npy", array)
    assert cli(BLEND).is_rejected("oof.npy", expected_phrase)


def test_blend_rejects_object_array_and_empty_file(cli, rng):
    write_arrays(rng, ["a", "b"])
    np.save("oof.npy", np.full(60, 0.5, dtype=object))
    assert cli(BLEND).is_rejected("oof.npy", "Python objects")
    Path("oof.npy").write_bytes(b"")
    assert cli(BLEND).is_rejected("oof.npy", "damaged")


def test_blend_rejects_test_arrays_of_different_lengths(cli, rng):
    write_arrays(rng, ["a", "b"])
    np.save("short.npy", np.full(19, 0.5))
    assert cli(BLEND, "oof.npy,short.npy").is_rejected("short.npy has 19 rows", "test.npy has 20")
