"""The encoding of scores.json and of CSV tables."""

import json
import math

import polars as pl

from stacking.runs.outputs import write_scores, write_spreadsheet_csv


def test_write_scores_replaces_non_finite_numbers_with_null(tmp_path):
    path = tmp_path / "scores.json"
    write_scores(path, {"score": math.nan, "folds": (1.0, math.inf)})
    assert json.loads(path.read_text()) == {"score": None, "folds": [1.0, None]}


def test_write_spreadsheet_csv_escapes_formulas_but_not_numbers(tmp_path):
    path = tmp_path / "table.csv"
    write_spreadsheet_csv(path, pl.DataFrame({"@level": ["=1+1", "-2", "north"]}))
    assert path.read_text().splitlines() == ["'@level", "'=1+1", "-2", "north"]
