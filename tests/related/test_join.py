from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Related, StackingError
from stacking.related.aggregates import MAX_AGGREGATE_COUNT
from stacking.related.fitting import fit_joins
from stacking.related.join import join_related_tables
from stacking.tables.parsing import ParseOptions

TIMED = Related("t", "customer_id", time="day")
UNTIMED = Related("t", "customer_id")


def fit_join(spec, rows, table):
    return fit_joins([spec], rows, {"t": table}, ["y"], ParseOptions())


def apply_join(result, rows, table, **options):
    return join_related_tables(result.joins, rows, {"t": table}, "The table", **options)


@pytest.mark.parametrize("spec", [TIMED, UNTIMED], ids=["timed", "untimed"])
def test_aggregates_match_filtering_for_each_row(spec, rows, events):
    for row in fit_join(spec, rows, events).table.iter_rows(named=True):
        visible = events.filter(customer_id=row["customer_id"])
        if spec.time:
            visible = visible.filter(pl.col("day") < row["day"]).sort("day", maintain_order=True)
        amounts = visible["amount"].drop_nulls()
        of_kind = visible.filter(kind="b")
        expected = {
            "row count": len(visible),
            "amount mean": amounts.mean(),
            "amount sum": amounts.sum(),
            "amount min": amounts.min(),
            "amount max": amounts.max(),
            "amount std": amounts.std(),
            "amount first": amounts.first(),
            "amount last": amounts.last(),
            "amount missing count": visible["amount"].null_count(),
            "kind distinct count": visible["kind"].n_unique(),
            "row count where kind=b": len(of_kind),
            "row fraction where kind=b": len(of_kind) / len(visible) if len(visible) else None,
            "amount sum where kind=b": of_kind["amount"].sum(),
        }
        assert row["t.kind last category"] == visible["kind"].last()
        if spec.time and len(visible):
            expected["row time since last"] = row["day"] - visible["day"].max()
        actual = np.array([row[f"t.{name}"] for name in expected], dtype=float)
        np.testing.assert_allclose(actual, np.array(list(expected.values()), float), rtol=1e-7)


def test_join_of_one_row_equals_its_row_in_the_batch(rows, events):
    result = fit_join(TIMED, rows, events)
    for index in [0, rows["customer_id"].arg_max(), rows["day"].arg_min()]:
        assert_frame_equal(apply_join(result, rows[index], events), result.table[index])


def test_fit_ignores_related_rows_of_other_keys(rows, events):
    other_events = events.with_columns(pl.col("customer_id") + 100, kind=pl.lit("z"))
    result = fit_join(UNTIMED, rows, pl.concat([other_events, events]))
    assert_frame_equal(result.table, fit_join(UNTIMED, rows, events).table)


def test_aggregate_count_is_limited(rows, events, rng):
    wide = events.hstack(pl.DataFrame(rng.normal(size=(200, 100))))
    assert 400 < fit_join(UNTIMED, rows, wide).table.width - rows.width <= MAX_AGGREGATE_COUNT


def test_last_value_follows_the_date_column():
    table = pl.DataFrame(
        {
            "customer_id": [1, 1, 2, 2],
            "paid": ["2024-03-01", "2024-01-01", "2024-01-01", "2024-02-01"],
            "amount": ["5", "7", "1", "2"],
        }
    )
    result = fit_join(UNTIMED, pl.DataFrame({"customer_id": [2, 1]}), table)
    assert result.table["t.amount last"].to_list() == [2, 5]


def test_event_with_only_a_date_is_hidden_on_that_day():
    rows = pl.DataFrame({"customer_id": [1], "day": [datetime(2024, 1, 2, 10)]})
    table = pl.DataFrame({"customer_id": [1, 1], "day": [date(2024, 1, 1), date(2024, 1, 2)]})
    assert fit_join(TIMED, rows, table).table["t.row count"].item() == 1


def test_one_to_one_table_adds_parsed_columns_and_rejects_duplicates():
    rows = pl.DataFrame({"customer_id": [7, 9, None, 8]})
    table = pl.DataFrame({"customer_id": ["008", "007"], "age": ["30", "40"], "Y": [0, 1]})
    result = fit_join(UNTIMED, rows, table)
    expected = rows.with_columns(pl.Series("t.age", [40, None, None, 30]))
    assert_frame_equal(result.table, expected, check_dtypes=False)
    assert apply_join(result, rows[1], table)["t.age"].to_list() == [None]
    with pytest.raises(StackingError, match="repeats its key"):
        apply_join(result, rows, pl.concat([table, table]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("customer_id") + 100, "no value of the key 'customer_id'"),
        (pl.format("c{}", "customer_id").alias("customer_id"), "another type in its key"),
        (pl.col("customer_id").cast(pl.Date), "another type in its key"),
    ],
)
def test_unusable_key_is_rejected_in_training_and_prediction(change, message, rows, events):
    with pytest.raises(StackingError, match=message):
        fit_join(UNTIMED, rows, events.with_columns(change))
    with pytest.raises(StackingError, match=message):
        apply_join(fit_join(UNTIMED, rows, events), rows, events.with_columns(change))


def test_time_of_another_type_is_rejected(rows, events):
    with pytest.raises(StackingError, match="another type in its time"):
        fit_join(TIMED, rows, events.with_columns(pl.col("day").cast(pl.Date)))


def test_unmatched_rows_have_zero_counts_if_allowed(rows, events):
    joined = apply_join(fit_join(TIMED, rows, events), rows, events.clear(), allow_unmatched=True)
    assert np.array_equal(joined["t.row count"], np.zeros(len(rows)))
