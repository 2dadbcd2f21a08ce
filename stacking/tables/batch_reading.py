"""Reading a large file in batches, with the same cells and checks as `read_cells`."""

import codecs
import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from typing import IO, Any

import polars as pl

from stacking.core.errors import StackingError
from stacking.tables.batches import LazyBatches
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.conversion import check_column_names, to_polars
from stacking.tables.delimited_text import build_encoding_error, read_csv_chunks
from stacking.tables.header import SAMPLE_LINE_COUNT, extract_table
from stacking.tables.reading import (
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    find_zip_entry,
    translate_read_errors,
)
from stacking.tables.total_rows import check_no_total_row

# The approximate size of a batch as text. A file that has more is a large one.
BATCH_BYTE_COUNT = 2**24
_BYTES_PER_PARQUET_CELL = 8


def is_large_file(path: Path) -> bool:
    """Return whether `path` holds more than one batch. A workbook or a pipe is never large."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES or not path.is_file():
        return False
    with translate_read_errors(path):
        if suffix in PARQUET_SUFFIXES:
            return _open_parquet_batches(path).batch_count > 1
        with _open_decompressed(path) as file:
            return len(file.read(BATCH_BYTE_COUNT + 1)) > BATCH_BYTE_COUNT


def read_cell_batches(path: Path, temporary_directory: Path) -> LazyBatches:
    """Return the cells of a file in batches. Those of a CSV file are kept in the directory."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        with translate_read_errors(path):
            return _open_parquet_batches(path)
    batch_paths: list[Path] = []
    # A column without a name is absent from the batches in which it is empty.
    names: dict[str, None] = {}
    for table in _read_csv_tables(path):
        names |= dict.fromkeys(table.columns)
        if len(table):
            batch_paths.append(temporary_directory / f"cells{len(batch_paths)}.arrow")
            table.write_ipc(batch_paths[-1], compression="lz4")
    if not batch_paths:
        raise StackingError(f"{path.name} has no rows.")
    check_column_names(list(names))

    def read_batch(index: int) -> pl.DataFrame:
        table = pl.read_ipc(batch_paths[index].read_bytes())
        absent_names = names.keys() - table.columns
        empty_columns = [pl.lit(None, pl.String).alias(name) for name in absent_names]
        return table.with_columns(empty_columns)[list(names)]

    batches = LazyBatches(read_batch, len(batch_paths))
    check_no_total_row(batches, path.name)
    return batches


def _open_parquet_batches(path: Path) -> LazyBatches:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    row_byte_count = _BYTES_PER_PARQUET_CELL * max(1, len(table.collect_schema()))
    batch_size = ceil(BATCH_BYTE_COUNT / row_byte_count)
    row_count = table.select(pl.len()).collect().item()

    def read_batch(index: int) -> pl.DataFrame:
        with translate_read_errors(path):
            return to_polars(table.slice(index * batch_size, batch_size).collect())

    return LazyBatches(read_batch, ceil(row_count / batch_size))


def _read_csv_tables(path: Path) -> Iterator[pl.DataFrame]:
    """Yield the rows below the header, in tables that may be empty."""
    with translate_read_errors(path), _open_text(path, _detect_encoding(path)) as file:
        chunks = read_csv_chunks(file, path.name, BATCH_BYTE_COUNT)
        cells = next(chunks)
        table = extract_table(cells, path.name)
        yield table
        # The header is detected from these lines, so with them every chunk gets the same one.
        sample_end = table[LINE_COLUMN].head(SAMPLE_LINE_COUNT).max() or cells[LINE_COLUMN].max()
        sample = cells.filter(pl.col(LINE_COLUMN) <= sample_end)
        for cells in chunks:
            table = extract_table(pl.concat([sample, cells], how="diagonal"), path.name)
            yield table.filter(pl.col(LINE_COLUMN) > sample_end)


def _detect_encoding(path: Path) -> str:
    """Return the first supported encoding in which the whole file is valid."""
    with _open_decompressed(path) as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    for encoding in ["utf_16"] if is_utf16 else ["utf_8_sig", "cp1252"]:
        with suppress(UnicodeDecodeError), _open_text(path, encoding) as text_file:
            while text_file.read(BATCH_BYTE_COUNT):
                pass
            return encoding
    raise build_encoding_error(path.name)


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with _open_decompressed(path) as file, io.TextIOWrapper(file, encoding) as text_file:
        yield text_file


@contextmanager
def _open_decompressed(path: Path) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(find_zip_entry(archive, path)) as entry:
            yield entry
    else:
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            yield file
