"""Reading of CSV files (plain, zipped or gzipped), Parquet files and Excel workbooks."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.core.limits import check_unpacked_size, get_max_unpacked_bytes
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.conversion import check_column_names, to_polars
from stacking.tables.delimited_text import read_csv_cells
from stacking.tables.header import extract_table
from stacking.tables.schema import infer_types
from stacking.tables.total_rows import check_no_total_row
from stacking.tables.workbook import read_workbook_table

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
# Directories, and the metadata files that macOS adds to an archive.
_IGNORED_ZIP_ENTRY_PATTERN = re.compile(r"/$|__MACOSX|\.DS_Store")
_CORRUPT_FILE_ERRORS = (pl.exceptions.PolarsError, zipfile.BadZipFile, EOFError, zlib.error)


def read_table(path: str | Path, *, text: Collection[str] = ()) -> pl.DataFrame:
    """Read a table from a file, and parse its numbers and dates.

    The encoding, the separator, the header row and the number and date formats are detected.

    Parameters
    ----------
    path
        A CSV file, which may be zipped or gzipped, a Parquet file or an Excel workbook.
    text
        The names of columns that are not parsed, such as IDs with leading zeros.
    """
    path = Path(path)
    table, _ = infer_types(read_cells(path), path.name, text_columns=text)
    return table.drop(LINE_COLUMN, strict=False)


def read_cells(path: Path) -> pl.DataFrame:
    """Read a file without parsing its text. Tables from CSV and Excel have `LINE_COLUMN`."""
    with translate_read_errors(path):
        table = _read_by_suffix(path)
    if not len(table):
        raise StackingError(f"{path.name} has no rows.")
    return table


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise `StackingError` in place of the errors of reading an absent or damaged file."""
    try:
        yield
    except OSError as error:
        raise StackingError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _CORRUPT_FILE_ERRORS as error:
        reason = str(error).splitlines()[0]
        raise StackingError(f"{path.name} is damaged, or is not a table: {reason}.") from error


def _read_by_suffix(path: Path) -> pl.DataFrame:
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        with path.open("rb") as file:
            return to_polars(pl.read_parquet(file))
    if suffix in WORKBOOK_SUFFIXES:
        table = read_workbook_table(path)
    else:
        table = extract_table(read_csv_cells(_read_decompressed_bytes(path), path.name), path.name)
    check_column_names(table.columns)
    check_no_total_row([table], path.name)
    return table


def _read_decompressed_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return _read_zip_entry(path)
    if suffix == ".gz":
        return _read_gzip_file(path)
    return path.read_bytes()


def find_zip_entry(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    """Return the only file in `archive`, which was opened from `path`."""
    names = [name for name in archive.namelist() if not _IGNORED_ZIP_ENTRY_PATTERN.search(name)]
    if len(names) != 1:
        raise StackingError(
            f"{path.name} holds {len(names)} files ({format_values(names)}). Extract the "
            "archive, and pass the path of one file."
        )
    return archive.getinfo(names[0])


def _read_zip_entry(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        entry = find_zip_entry(archive, path)
        check_unpacked_size(entry.file_size, path.name)
        return archive.read(entry)


def _read_gzip_file(path: Path) -> bytes:
    with gzip.open(path) as file:
        # Seeking decompresses without keeping the data, and stops at the end or at the limit.
        byte_count = file.seek(get_max_unpacked_bytes() + 1)
        check_unpacked_size(byte_count, path.name)
        file.seek(0)
        return file.read()
