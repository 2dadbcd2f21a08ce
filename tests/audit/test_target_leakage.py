import polars as pl

from stacking import read_table
from stacking.recipes import auto
from synthetic_data import keep_outcomes, make_table

LEAKING_TABLE = keep_outcomes(make_table(), "amount").with_columns(
    claimed=(pl.col("amount") > 0).cast(int)
)


def test_target_leakage_note_names_column():
    dataset = auto(LEAKING_TABLE, "amount").prepare_dataset(LEAKING_TABLE)
    assert "'claimed' alone nearly determines 'amount'" in dataset.notes[-1]


def test_target_leakage_does_not_remove_column():
    assert not auto(LEAKING_TABLE, "amount", test=LEAKING_TABLE).ignore


def test_audit_reports_target_leakage_and_duplicate_rows_in_frempl(get_data_directory):
    table = read_table(get_data_directory("frempl") / "train.csv")
    notes = " ".join(auto(table, "ClaimAmount").prepare_dataset(table).notes)
    assert "'ClaimInd' alone nearly determines" in notes
    assert "share a fold" in notes
