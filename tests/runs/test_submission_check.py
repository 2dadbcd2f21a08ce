"""The `check` command."""

import polars as pl
import pytest

SAMPLE = pl.DataFrame({"id": [1, 2, 3], "plan": "1111111"})


@pytest.mark.parametrize(
    ("submission", "expected_phrases"),
    [
        (SAMPLE.head(2), ["different IDs", "'3'"]),
        (SAMPLE.with_columns(id=pl.Series([1, 2, 2])), ["more than once", "'2'"]),
        (SAMPLE.reverse(), ["another order"]),
        (SAMPLE.rename({"plan": "Plan"}), ["has the columns"]),
        (SAMPLE.with_columns(plan=pl.lit("11002")), ["7 characters"]),
        (SAMPLE.with_columns(plan=pl.lit("inf")), ["a finite number"]),
        (SAMPLE.with_columns(plan=pl.Series(["0011002", None, "0011002"])), ["line 3", "a value"]),
    ],
)
def test_check_reports_the_violation(cli, submission, expected_phrases):
    SAMPLE.write_csv("sample.csv")
    submission.write_csv("submission.csv")
    assert cli("check submission.csv sample.csv").is_rejected(*expected_phrases)


@pytest.mark.parametrize("header", [["item", "shop", "y"], ["y", "item", "shop"], ["y", "id"]])
def test_check_compares_every_key_column(cli, header):
    table = pl.DataFrame({"item": list("aabbcc"), "shop": [1, 2] * 3, "id": range(6), "y": 0})
    table.select(header).write_csv("sample.csv")
    table.with_columns(y=0.5).select(header).write_csv("submission.csv")
    assert cli("check submission.csv sample.csv").status == 0
    table[[1, 0, 2, 3, 4, 5]].select(header).write_csv("submission.csv")
    assert cli("check submission.csv sample.csv").is_rejected("another order")
