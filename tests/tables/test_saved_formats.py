"""A run parses test files and new files as it parsed its training file."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stacking import StackingError
from stacking.recipes import auto


def test_predict_parses_single_rows_like_large_file(cli, rng):
    row_count = 120
    incomes = rng.integers(1000, 9000, row_count)
    table = pl.DataFrame(
        {
            "income": [
                "refused" if index % 6 == 0 else f"{income / 1000:.3f}"
                for index, income in enumerate(incomes)
            ],
            "rate": rng.choice(["0,5", "1"], row_count),
            "joined": [f"{1 + index % 28}/02/{45 + index % 50}" for index in range(row_count)],
            "city": rng.choice(["São Paulo", "Sa\u0303o\u00a0Paulo", "Rio"], row_count),
            "y": incomes + 100 * (np.arange(row_count) % 50),
        }
    )
    table.write_csv("train.csv", separator=";")
    result = cli("fit train.csv --target y --effort quick --out run")
    assert "Read 'refused' in 'income' as missing values." in result.out + result.err
    assert cli("predict run train.csv --out all.csv").status == 0
    expected = pl.read_csv("all.csv")["y"]

    for row_index in [0, *(table["rate"] == "1").arg_true()[:3]]:
        table[row_index].write_csv("row.csv", separator=";")
        assert cli("predict run row.csv --out one.csv").status == 0
        assert pl.read_csv("one.csv")["y"].item() == pytest.approx(expected[row_index])


@pytest.mark.parametrize(
    ("test_values", "has_drift"), [(["1", "0"], False), (["TRUE", "false"], False), (["x"], True)]
)
def test_auto_compares_categories_as_model_matches_them(rng, test_values, has_drift):
    table = pl.DataFrame({"active": rng.choice(["True", "False"], 200), "y": rng.normal(size=200)})
    test = pl.DataFrame({"active": rng.choice(test_values, 200)})
    notes = auto(table, "y", test=test, effort="quick").notes
    assert any("differs clearly" in note for note in notes) == has_drift


def test_fit_rejects_too_many_columns_before_parsing(cli, monkeypatch):
    monkeypatch.setattr("stacking.core.limits.MAX_FEATURE_COUNT", 2)
    Path("train.csv").write_text("a,b,c,y\n01/02/2024,1,1,1\n03/04/2024,2,2,2\n")
    assert cli("fit train.csv --target y").is_rejected("4 columns", "the limit is 2")


def test_auto_rejects_too_many_columns(rng):
    table = pl.DataFrame(rng.normal(size=(30, 20_002)))
    with pytest.raises(StackingError, match="20,001 columns"):
        auto(table, "column_0")


def test_fit_scores_test_labels_in_training_format(cli, rng):
    values = rng.uniform(1, 9, 80)
    labels = [f"{value:.3f}" for value in values]
    table = pl.DataFrame({"x": [f"{value:.2f}".replace(".", ",") for value in values], "y": labels})
    table[:60].write_csv("train.csv", separator=";")
    table[60:].write_csv("test.csv", separator=";")
    result = cli("fit train.csv --test test.csv --target y --effort quick --out run")
    # Labels read as 1.234 instead of 1234 would give an error of thousands.
    assert result.read_scores()["holdout"] < 1000
