"""Predicting dicts and single rows, against files and larger frames."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stacking import Folds, Linear, Stack, StackingError, Stage, load
from stacking.tables.parsing import ParseOptions
from stacking.tables.records import convert_records
from synthetic_data import SMALL_LIGHTGBM, make_table

TABLE = make_table(200).select(
    "id",
    "a",
    "colour",
    "now2",
    "value",
    day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(pl.len())),
)
RECORD = {"id": "007", "a": 1.5, "colour": "red", "now2": 1, "day": "2024-03-01"}


@pytest.fixture(scope="module")
def model():
    stage = Stage("blend", "value", [SMALL_LIGHTGBM, Linear()])
    return Stack([stage], ["value"], Folds(3), id="id").fit(TABLE, jobs=1)


def test_records_are_predicted_like_a_file(model, cli):
    records = [
        RECORD,
        {"id": "008", "a": "1.5", "colour": " RED", "now2": True, "day": date(2024, 3, 1)},
        {"id": "009", "a": None, "colour": "", "now2": "0", "day": "1 Feb 2024"},
        {"id": "010", "a": np.float32(2), "now2": float("nan"), "day": None, "other": {"k": 1}},
    ]
    model.save("model")
    Path("new.csv").write_text(
        "id,a,colour,now2,day\n007,1.5,red,1,2024-03-01\n008,1.5, RED,true,2024-03-01\n"
        "009,,,0,1 Feb 2024\n010,2,,,\n"
    )
    assert cli("predict model new.csv --out out.csv").status == 0
    expected = pl.read_csv("out.csv", schema_overrides={"id": pl.String}).to_dicts()
    assert model.predict(records) == [pytest.approx(row) for row in expected]
    for record, row in zip(records, expected, strict=True):
        assert model.predict({"colour": None} | record) == pytest.approx(row)


@pytest.mark.parametrize(
    ("records", "expected_message"),
    [
        (RECORD | {"a": "high"}, "row 1: column 'a' has 'high'"),
        ([RECORD, RECORD | {"day": 5}], "row 2: column 'day' has '5'"),
        (RECORD | {"a": [1, 2]}, "'a' has the unsupported data type"),
        ({"a": 1}, "no column 'colour'"),
        ([], "no rows"),
        ([[1, 2]], "not list"),
        ([RECORD, None], "a list that has only dicts"),
    ],
)
def test_predict_rejects_invalid_records(model, records, expected_message):
    with pytest.raises(StackingError, match=expected_message):
        model.predict(records)


def test_float_among_strings_is_not_read_as_grouped_thousands():
    assert convert_records([{"a": 1.234}, {"a": "7"}])["a"].to_list() == ["1.2340", "7"]


@pytest.mark.parametrize("dtype", ["str", "category", "object"])
def test_single_pandas_row_is_predicted_like_its_frame(model, dtype):
    frame = TABLE.head(3).cast({"day": pl.String}).to_pandas().astype({"colour": dtype})
    frame.loc[1, ["a", "colour"]] = np.nan
    frame = frame.drop(columns="id").set_axis(list("xyz"))
    expected = model.predict(frame)
    for label in frame.index:
        actual = model.predict(frame.loc[[label]])
        assert actual.loc[label, "value"] == pytest.approx(expected.loc[label, "value"], rel=1e-9)


def test_concurrent_predictions_equal_sequential_ones(model, tmp_path):
    records = TABLE.head(40).to_dicts()
    model.save(tmp_path)
    with ThreadPoolExecutor(8) as executor:  # they also race to parse the loaded boosters
        actual = list(executor.map(load(tmp_path).predict, records))
    assert actual == [model.predict(record) for record in records]


def test_keys_of_a_list_may_differ_in_letter_case(model):
    uppercase_record = {key.upper(): value for key, value in RECORD.items()}
    expected = pytest.approx(model.predict(uppercase_record))
    assert model.predict([RECORD, uppercase_record]) == [expected, expected]


def test_spellings_of_a_key_in_one_record_are_different_columns():
    assert convert_records([{"a": 1, "A": 2}, {"A": 3}]).rows() == [(1, 2), (None, 3)]


def test_float_does_not_change_the_decimal_mark_of_other_records(model):
    options = ParseOptions(decimal_comma=True, column_formats=(("a", True),))
    comma_model = replace(model, schema=replace(model.schema, parse_options=options))
    records = [RECORD | {"a": value} for value in ("1.234", 0.5, 1.234)]
    expected = model.predict([RECORD | {"a": value} for value in (1234, 0.5, 1.234)])
    assert comma_model.predict(records) == expected


def test_records_are_explained_like_a_frame(model):
    expected = model.compute_contributions(pl.DataFrame([RECORD])).to_dicts()
    assert model.compute_contributions([RECORD]) == expected
    assert model.compute_contributions(RECORD) == expected[0]


def test_records_are_scored_like_a_frame(model):
    assert model.holdout(TABLE.to_dicts()) == model.holdout(TABLE)


def test_decimal_id_keeps_all_its_digits(model):
    result = model.predict(RECORD | {"id": Decimal(2**60 + 1), "a": Decimal("1.5")})
    assert result == model.predict(RECORD) | {"id": 2**60 + 1}


def test_unpaired_surrogate_in_json_is_replaced():
    record = json.loads(r'{"review": "très bien \ud83d", "\ud83d": 1}')
    assert convert_records(record).to_dicts() == [{"review": "très bien ?", "?": 1}]
