import gzip
import zipfile
from datetime import datetime

import polars as pl
import pytest

from stacking import StackingError, read_table
from stacking.core import limits

PLAIN_CSV = """id,Größe,price,day,note
007,a,1.5,2024-01-31,x y
008,NA,1234.25,2024-02-01,
009,None,NA,2024-03-13,"p, q"
"""
COLUMN_NAMES = ["id", "Größe", "price", "day", "note"]
EXPECTED_ROWS = [
    ("007", "a", 1.5, datetime(2024, 1, 31), "x y"),
    ("008", "NA", 1234.25, datetime(2024, 2, 1), None),
    ("009", "None", None, datetime(2024, 3, 13), "p, q"),
]
GERMAN_CSV = """id;Größe;price;day;note
007;a;1,5;31.01.2024;x y
008;NA;1.234,25;01.02.2024;
009;None;;13.03.2024;p, q
"""
CSV_VARIANTS = {
    "plain": PLAIN_CSV.encode(),
    "semicolons and decimal commas": GERMAN_CSV.encode(),
    "tabs": GERMAN_CSV.replace(";", "\t").encode(),
    "pipes": GERMAN_CSV.replace(";", "|").encode(),
    "bom": PLAIN_CSV.encode("utf-8-sig"),
    "utf-16": PLAIN_CSV.encode("utf-16"),
    "windows": PLAIN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": PLAIN_CSV.replace("\n", "\r").encode(),
    "title": f"Policies, 2024\n\n{PLAIN_CSV}".encode(),
    "title above semicolons": f"Policies, 2024\nDraft\n{GERMAN_CSV}".encode(),
    "padded title": f"Policies;;;;\n;;;;\n{GERMAN_CSV}".encode(),
    "separator line": f"sep=;\n{GERMAN_CSV}".encode(),
    "blank rows": (PLAIN_CSV.replace("\n008", "\n\n,,,,\n008") + "\n\n").encode(),
    "trailing separator": PLAIN_CSV.replace("\n", ",\n").encode(),
    "spaced header": PLAIN_CSV.replace("price", " price ").encode(),
    "american dates": PLAIN_CSV.replace("2024-01-31", "1/31/2024")
    .replace("2024-02-01", "2/1/2024")
    .replace("2024-03-13", "3/13/2024")
    .encode(),
    "currency": PLAIN_CSV.replace("1234.25", '"$1,234.25"').encode(),
}


def read_content(directory, content, file_name="table.csv"):
    path = directory / file_name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, text=["id"])


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_table_detects_csv_dialect(tmp_path, variant):
    table = read_content(tmp_path, CSV_VARIANTS[variant])
    assert table.columns == COLUMN_NAMES
    assert table.rows() == EXPECTED_ROWS


def test_read_table_decompresses_gzip(tmp_path):
    table = read_content(tmp_path, gzip.compress(PLAIN_CSV.encode()), "table.csv.gz")
    assert table.rows() == EXPECTED_ROWS


def test_read_table_ignores_macos_metadata_in_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("train.csv", PLAIN_CSV)
        archive.writestr("__MACOSX/._train.csv", "")
    assert read_table(tmp_path / "table.zip", text=["id"]).rows() == EXPECTED_ROWS


def test_read_table_rejects_zip_with_several_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("train.csv", PLAIN_CSV)
        archive.writestr("test.csv", PLAIN_CSV)
    with pytest.raises(StackingError, match="holds 2 files"):
        read_table(tmp_path / "table.zip")


def test_read_table_reads_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    pl.DataFrame(EXPECTED_ROWS, COLUMN_NAMES, orient="row").write_parquet(path)
    assert read_table(path, text=["id"]).rows() == EXPECTED_ROWS


def test_read_table_finds_offset_table_in_workbook(tmp_path):
    path = tmp_path / "table.xlsx"
    pl.DataFrame(EXPECTED_ROWS, COLUMN_NAMES, orient="row").write_excel(path, position="B3")
    assert read_table(path, text=["id"]).rows() == EXPECTED_ROWS


def test_read_table_infers_float_from_last_row(tmp_path):
    table = read_content(tmp_path, "x,y\n" + "1,2\n" * 100_000 + "2.5,2\n")
    assert table["x"].dtype == pl.Float64
    assert table["x"][-1] == 2.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "x,y\n" + "".join(f"{value},1\n" for value in range(50)) + "abc,1\n",
            "line 52: column 'x' has 'abc'",
        ),
        (
            "d,y\n01/02/2024,1\n03/04/2024,2\n",
            "line 2: column 'd' has '01/02/2024', which is ambiguous",
        ),
        ("x;y\n1,234;1\n5,678;2\n", "ambiguous"),
        ("x,x\n1,2\n", "'x' more than once"),
        ("x,y\n" + "1,2\n" * 90 + "1,2,3\n", "line 92: there are more cells"),
        ("", "is empty"),
        ("x,y\n", "no rows"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_table_reports_cause_of_invalid_file(tmp_path, content, message):
    with pytest.raises(StackingError, match=message):
        read_content(tmp_path, content)


def test_read_table_rejects_gzip_above_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(StackingError, match="unpacks to more than"):
        read_content(tmp_path, gzip.compress(b"x,y\n" + b"1,2\n" * 10_000), "table.csv.gz")


def test_read_table_gives_tabarena_tables_same_types_from_csv_and_parquet(
    tmp_path, get_data_directory
):
    paths = sorted((get_data_directory("tabarena") / "data").glob("*.parquet"))
    assert len(paths) == 20
    for path in paths:
        pl.read_parquet(path).write_csv(tmp_path / "table.csv")
        assert read_table(tmp_path / "table.csv").schema == read_table(path).schema, path.name
