"""The files in a run's `members` directory."""

from pathlib import Path

import polars as pl

from synthetic_data import write_train_and_test


def test_default_fit_writes_files_for_each_member(cli):
    write_train_and_test()
    cli(
        "fit train.csv --target flag --test test.csv --out run --folds 3 --effort light"
    ).read_scores()
    file_names = {path.name for path in Path("run/members").iterdir()}
    assert {"lightgbm_oof.csv", "lightgbm_test.csv", "final_oof.csv", "folds.csv"} <= file_names


def test_multiclass_member_file_has_a_column_per_class(cli):
    write_train_and_test("kind")
    cli("fit train.csv --target kind --effort quick --out run --folds 3").read_scores()
    table = pl.read_csv("run/members/final_oof.csv")
    assert table.columns == ["id", "kind_low", "kind_mid", "kind_top"]
    assert table.drop("id").sum_horizontal().is_between(0.999, 1.001).all()
