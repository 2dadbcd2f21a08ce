"""`stacking predict` in batches, against the same command on the whole file."""

import gzip
import zipfile
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Folds, History, Linear, Stack, Stage
from stacking.runs import predict
from stacking.stacks.streaming import can_predict_in_batches
from stacking.tables import batch_reading
from synthetic_data import make_table

TABLE = make_table(300).select(
    "id", "a", "colour", "now2", "exposure", "count", size=pl.col("b").abs().mul(100).cast(int)
)
CELLS = TABLE.drop("count").cast(pl.String)


@pytest.fixture(scope="module")
def model():
    stage = Stage("rate", "count", [Linear()], objective="poisson", exposure="exposure")
    fitted = Stack([stage], ["count"], Folds(3), id="id").fit(TABLE, jobs=1)
    return replace(fitted, submission_format={"row": 1, "id": "id", "count": "count"})


@pytest.fixture
def predict_both_ways(model, cli, monkeypatch):
    """Return a function that asserts that both ways agree on a file, and returns the result."""
    model.save("model")

    def predict_file(name, output_name="out.csv"):
        read_output = pl.read_csv if output_name.endswith(".csv") else pl.read_parquet
        expected = cli(f"predict model {name} --out {output_name}")
        if not expected.status:
            expected_output = read_output(output_name)
            Path(output_name).unlink()
        monkeypatch.setattr(batch_reading, "BATCH_BYTE_COUNT", 3500)
        monkeypatch.setattr(predict, "read_cells", lambda _: pytest.fail("It was read whole."))
        assert cli(f"predict model {name} --out {output_name}") == expected
        if not expected.status:
            assert_frame_equal(read_output(output_name), expected_output, rel_tol=1e-9)
            Path(output_name).unlink()
        assert {path.name for path in Path().iterdir()} == {"model", name}
        return expected

    return predict_file


def set_cells(name, values_by_row, cells=CELLS):
    column = cells[name].clone().scatter(list(values_by_row), list(values_by_row.values()))
    return cells.with_columns(column)


CSV_CASES = {
    "late decimal comma": (set_cells("size", {5: "1,250", 290: "2,5"}), "Wrote 300"),
    "late Booleans": (set_cells("now2", {290: "true", 291: "FALSE"}), "Wrote 300"),
    "multiline cells": (CELLS.with_columns(note=pl.lit('a\n"b",\nc')), "Wrote 300"),
    "unseen categories": (set_cells("colour", {3: "pink", 150: "teal", 299: "pink"}), "3 of 300"),
    "outliers": (set_cells("a", {3: "90.5", 299: "95.5"}), "in 2 of 300"),
    "first batches empty": (set_cells("a", dict.fromkeys(range(220))), "Wrote 300"),
    "empty column": (set_cells("a", dict.fromkeys(range(300))), "depend on these"),
    "text among numbers": (set_cells("a", {150: "x", 299: "y"}), "line 152"),
    "Booleans among numbers": (set_cells("now2", {0: "2", 299: "true"}), "line 301"),
    "mixed decimal marks": (
        set_cells("size", {0: "1.5", 298: "2,5", 299: "3,5"}),
        "line 2: column 'size'",
    ),
    "negative exposures": (set_cells("exposure", {150: "-1", 299: "-2"}), "2 such row"),
    "absent column": (CELLS.drop("colour"), "no column 'colour'"),
    "total row": (
        set_cells("id", {299: "Total"}, set_cells("size", {299: str(TABLE["size"][:-1].sum())})),
        "holds the total",
    ),
}


@pytest.mark.parametrize("case", CSV_CASES)
def test_streamed_csv_gives_the_same_result(case, predict_both_ways):
    cells, expected_phrase = CSV_CASES[case]
    if case == "late decimal comma":
        cells = cells.with_columns(pl.col("a", "exposure").str.replace(".", ",", literal=True))
    cells.write_csv("new.csv")
    result = predict_both_ways("new.csv")
    assert expected_phrase in result.out + result.err


@pytest.mark.parametrize(
    ("last_line", "expected_phrase"),
    [
        ("9,1,red,1,1,1,surplus", "more cells"),
        ('9,1,"red,1,1,1', "does not close"),
        ("9,1,r\0d,1,1,1", "NUL"),
    ],
)
def test_streamed_csv_locates_a_malformed_line(last_line, expected_phrase, predict_both_ways):
    Path("new.csv").write_text(f"Title\n\n{CELLS.write_csv()}{last_line}")
    assert predict_both_ways("new.csv").is_rejected("line 304", expected_phrase)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("new.csv", "cp1252"), ("new.csv.gz", "utf_16"), ("new.zip", "utf_8_sig")],
)
def test_streamed_csv_may_be_encoded_and_compressed(name, encoding, predict_both_ways):
    text = set_cells("colour", {299: "grün"}).write_csv(separator=";", line_terminator="\r\n")
    content = text.encode(encoding)
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("new.csv", content)
    else:
        Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert "'grün'" in predict_both_ways(name).out


def test_streamed_parquet_gives_the_same_result(predict_both_ways):
    TABLE.write_parquet("new.parquet")
    assert predict_both_ways("new.parquet", "out.parquet").status == 0


def test_streamed_parquet_numbers_rows_across_batches(predict_both_ways):
    set_cells("a", {250: "x"}).write_parquet("new.parquet")
    assert predict_both_ways("new.parquet").is_rejected("row 251")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"features": [pl.col("a") * 2], "submit": [pl.col("count") * 2]}, True),
        ({"features": [History("colour", "id").previous("a")]}, False),
        ({"submit": [pl.col("count").rank()]}, False),
        ({"reshape": pl.DataFrame.reverse}, False),
    ],
)
def test_only_a_row_wise_model_is_predicted_in_batches(model, settings, expected):
    changed_model = replace(model, stack=replace(model.stack, **settings))
    assert can_predict_in_batches(changed_model) is expected
