"""The `compare` command."""

from pathlib import Path

import pytest

from stacking.runs.compare import compare_runs
from synthetic_data import write_train_and_test

QUICK_FIT = "fit train.csv --target flag --effort quick --folds 3 --out"


def test_compare_runs_returns_the_difference_of_the_saved_scores(cli):
    write_train_and_test(rows=400)
    full_score = cli(f"{QUICK_FIT} full").read_scores("full")["score"]
    reduced_score = cli(f"{QUICK_FIT} reduced --drop a").read_scores("reduced")["score"]
    table, _ = compare_runs([Path("full"), Path("reduced")])
    assert table["lift"].to_list() == pytest.approx([0, full_score - reduced_score])
    assert "worse" in cli("compare full reduced").out


def test_compare_rejects_runs_on_different_rows(cli):
    for row_count in (200, 150):
        write_train_and_test(rows=row_count)
        cli(f"{QUICK_FIT} run{row_count}")
    assert cli("compare run200 run150").is_rejected("different IDs")


def test_compare_rejects_a_metric_for_another_task(cli):
    write_train_and_test()
    cli(f"{QUICK_FIT} run")
    assert cli("compare run run --metric poisson").is_rejected("poisson", "binary")
