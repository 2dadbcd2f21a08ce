"""Seeded random tables with and without entities, near-duplicates and time order."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from stacking import Folds, StackingError
from stacking.audit.validation_scheme import infer_validation_scheme

SEEDS = range(12)


def infer_scheme(table, test=None, folds=None, mode="auto"):
    return infer_validation_scheme(
        folds or Folds(), mode, features=table, candidates=table, test=test
    )


def make_independent_rows(rng, row_count):
    """Return independent rows with the dependent columns and categories that real tables have."""
    size = rng.normal(size=row_count)
    quantity = rng.integers(1, 40, row_count)
    price = rng.integers(5, 200, row_count)
    zip_index = rng.zipf(1.3, row_count) % 150
    product_index = rng.integers(80, size=row_count)
    age = rng.integers(18, 80, row_count)
    is_active = rng.random(row_count) < 0.7
    attributes = np.random.default_rng(0).normal(size=(150, 6)).round(3)
    columns = {
        "length": (size + 0.1 * rng.normal(size=row_count)).round(2),
        "width": (size + 0.1 * rng.normal(size=row_count)).round(2),
        "volume": np.exp(size).round(2),
        "quantity": quantity,
        "price": price,
        "total": quantity * price,
        "zip_code": 10_000 + 37 * zip_index,
        **{f"census_{index}": attributes[zip_index, index] for index in range(3)},
        "product_id": np.char.add("P", product_index.astype(str)),
        **{f"spec_{index}": attributes[product_index, 3 + index] for index in range(3)},
        "age": age,
        "birth_year": 2026 - age,
        "years_licensed": np.maximum(age - 18 - rng.integers(3, size=row_count), 0),
        "occupation_band": np.char.add("band", rng.integers(40, size=row_count).astype(str)),
        **{f"bill_{index}": is_active * rng.integers(1, 9000, row_count) for index in range(3)},
        "signup": rng.integers(19_000, 20_000, row_count).astype("datetime64[D]"),
    }
    return pl.DataFrame(columns)


def make_entity_rows(rng, entity_count, rows_per_entity, varying_count, first_entity=0):
    """Return shuffled rows with three attributes per entity, and each row's entity."""
    entities = rng.permutation(np.repeat(np.arange(entity_count), rows_per_entity))
    values = np.hstack(
        [
            rng.normal(size=(entity_count, 3))[entities],
            rng.normal(size=(len(entities), varying_count)),
        ]
    )
    return pl.from_numpy(values.round(rng.integers(2, 6))), first_entity + entities


def assert_rows_share_folds(folds, table, true_groups):
    features = table.drop(folds.columns)
    assignment, _ = folds.assign_rows(table, features, np.zeros(len(table)), seed=0)
    rows = pl.DataFrame({"group": true_groups, "fold": assignment.fold})
    assert rows.n_unique() <= 1.02 * rows["group"].n_unique()


@pytest.mark.parametrize("seed", SEEDS)
def test_independent_rows_get_random_folds(seed):
    rng = np.random.default_rng(seed)
    table = make_independent_rows(rng, int(10 ** rng.uniform(2, 4.2)))
    assert infer_scheme(table).folds == Folds()
    assert infer_scheme(table, make_independent_rows(rng, 500)).folds == Folds()


@pytest.mark.parametrize("seed", SEEDS)
def test_entity_rows_share_a_fold(seed):
    rng = np.random.default_rng(seed)
    entity_count, rows_per_entity = [(24, 250), (200, 6), (900, 2)][seed % 3]
    table, entities = make_entity_rows(rng, entity_count, rows_per_entity, rng.integers(2, 30))
    name = ["customer_id", "PatientNumber", "token", "ref7"][seed % 4]
    labels = 5000 + 3 * entities if seed % 2 else np.char.add("e", entities.astype(str))
    table = table.with_columns(pl.Series(name, labels))
    scheme = infer_scheme(table)
    assert repr(name) in scheme.note
    assert_rows_share_folds(scheme.folds, table, entities)


@pytest.mark.parametrize("seed", SEEDS)
def test_near_duplicates_share_a_fold(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(200, 3000))
    originals = rng.normal(size=(row_count, rng.integers(6, 14))).round(rng.integers(2, 5))
    sources = np.r_[np.arange(row_count), rng.integers(row_count, size=row_count // 3)]
    values = originals[sources]
    edited_columns = rng.integers(values.shape[1] if seed % 2 else 1, size=row_count // 3)
    values[np.arange(row_count, len(values)), edited_columns] += 1
    table = pl.from_numpy(values)
    assert_rows_share_folds(infer_scheme(table).folds, table, sources)


def test_duplicates_that_differ_in_a_load_date_share_a_fold(rng):
    sources = rng.permutation(np.repeat(np.arange(300), 2))
    table = pl.from_numpy(rng.integers(3, size=(300, 12))[sources])
    table = table.with_columns(loaded=pl.Series(rng.integers(900, size=600)).cast(pl.Date))
    assert_rows_share_folds(infer_scheme(table).folds, table, sources)


def test_entities_that_recur_in_the_test_rows_get_random_folds(rng):
    table, entities = make_entity_rows(rng, 200, 8, 4)
    table = table.with_columns(customer_id=entities)
    scheme = infer_scheme(table.head(1200), table.tail(400))
    assert (scheme.folds.group, scheme.folds.duplicate_keys) == (None, ())


def test_entities_are_grouped_if_the_test_rows_have_new_ones(rng):
    table, entities = make_entity_rows(rng, 200, 6, 4)
    test, test_entities = make_entity_rows(rng, 50, 6, 4, first_entity=200)
    for name in ("customer_id", "store_id"):
        scheme = infer_scheme(
            table.with_columns(pl.Series(name, entities)),
            test.with_columns(pl.Series(name, test_entities)),
        )
        assert scheme.folds.group == name


def test_duplicates_that_recur_in_the_test_rows_get_random_folds(rng):
    rows = pl.from_numpy(rng.integers(9, size=(300, 6))[rng.integers(300, size=1200)])
    assert infer_scheme(rows.head(900)).folds.copies is True
    assert infer_scheme(rows.head(900), rows.tail(300)).folds.copies is False


def make_dated_rows(rng, days):
    dates = [date(2021, 3, 1) + timedelta(days=int(day)) for day in days]
    return pl.DataFrame({"sold": dates, "x": rng.normal(size=len(dates))})


@pytest.mark.parametrize("seed", range(4))
def test_time_folds_follow_row_order_and_test_dates(seed):
    rng = np.random.default_rng(seed)
    days = np.sort(rng.integers(400, size=600))
    ordered = make_dated_rows(rng, days[::-1] if seed % 2 else days)
    shuffled = make_dated_rows(rng, rng.permutation(days))
    later = make_dated_rows(rng, rng.integers(399, 500, 100))
    concurrent = make_dated_rows(rng, rng.integers(400, size=100))
    assert infer_scheme(ordered).folds.time == "sold"
    assert infer_scheme(shuffled, later).folds.time == "sold"
    assert infer_scheme(shuffled).folds.time is None
    assert infer_scheme(ordered, concurrent).folds.time is None
    assert infer_scheme(ordered.rename({"sold": "birth_date"})).folds.time is None


def test_numeric_year_is_a_time_only_if_the_test_rows_are_later(rng):
    table = pl.DataFrame({"year": np.repeat(np.arange(2015, 2021), 50), "x": rng.normal(size=300)})
    assert infer_scheme(table).folds.time is None
    assert infer_scheme(table, table.head(20).with_columns(year=2021)).folds.time == "year"


@pytest.mark.parametrize("folds", [Folds(group="region"), Folds(column="region"), Folds(time="t")])
def test_explicit_folds_are_kept(folds, rng):
    table, entities = make_entity_rows(rng, 100, 4, 2)
    assert infer_scheme(table.with_columns(customer_id=entities), folds=folds).folds == folds


def test_random_mode_switches_inference_off(rng):
    table, entities = make_entity_rows(rng, 100, 4, 0)
    scheme = infer_scheme(table.with_columns(customer_id=entities), mode="random")
    assert scheme.folds == Folds(copies=False)


def test_unknown_mode_is_rejected():
    with pytest.raises(StackingError, match="`validation` is 'grouped'"):
        infer_scheme(pl.DataFrame({"x": [1]}), mode="grouped")
