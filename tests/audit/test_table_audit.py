import numpy as np
import polars as pl
import pytest

from stacking import StackingError
from stacking.recipes import auto
from synthetic_data import keep_outcomes, make_table

TABLE = keep_outcomes(make_table(), "amount")


def test_audit_notes_only_task_and_validation_for_clean_table():
    assert len(auto(TABLE, "amount", test=TABLE, id="id").prepare_dataset(TABLE).notes) == 2


def test_audit_ignores_constant_column():
    assert auto(TABLE.with_columns(year=2024), "amount").ignore == ["year"]


@pytest.mark.parametrize(
    "test_table", [TABLE.drop("b"), TABLE.with_columns(b=None)], ids=["absent", "empty"]
)
def test_audit_ignores_column_without_test_values(test_table):
    assert auto(TABLE, "amount", test=test_table).ignore == ["b"]


def test_audit_rejects_misspelt_test_column():
    with pytest.raises(StackingError, match="did you mean"):
        auto(TABLE, "amount", test=TABLE.rename({"colour": "color"}))


def test_audit_selects_id_that_only_test_table_has():
    assert auto(TABLE.drop("id"), "amount", test=TABLE).id == "id"


def test_audit_ignores_row_numbers_but_not_unique_measurements(rng):
    income = rng.choice(10**7, len(TABLE), replace=False)
    table = TABLE.sort("amount").with_columns(sequence=pl.int_range(pl.len()) * 3, income=income)
    stack = auto(table, "amount")
    assert stack.id == "id"
    assert stack.ignore == ["sequence"]


def test_audit_reports_drift():
    shifted_table = TABLE.with_columns(pl.col("b") + 3)
    assert "in 'b'" in auto(TABLE, "amount", test=shifted_table).notes[-1]


def test_audit_ignores_an_account_number_in_a_file_sorted_by_label(rng):
    table = pl.DataFrame({"x": rng.normal(size=600), "y": np.repeat([0, 1], 300)})
    table = table.with_columns(konto=10**7 + rng.integers(1, 500, 600).cumsum())
    stack = auto(table, "y", metric="auc", effort="quick")
    assert stack.ignore == ["konto"]
    assert stack.fit(table).score.score < 0.6
