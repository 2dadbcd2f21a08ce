"""Decoding of CSV files, and splitting into a grid of text cells."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.csv

from stacking.core.errors import StackingError
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.header import SAMPLE_LINE_COUNT

# In order of priority: almost any bytes are valid Windows-1252.
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
# No row may be longer than a block.
_BLOCK_BYTE_COUNT = 2**24
# DuckDB allocates about 100 kB per column.
_MAX_SNIFFED_LINE_LENGTH = 10_000
_SEPARATORS = frozenset(b",;\t|")
_QUOTED_CELL_PATTERN = rb'"(?:[^"]++|"")*+"'


@dataclass(frozen=True, kw_only=True)
class _Dialect:
    """The layout of a CSV file, as its first lines show it."""

    separator: str
    has_spaces_before_quotes: bool
    sample_widths: list[int]


def read_csv_cells(content: bytes, file_name: str) -> pl.DataFrame:
    """Return every row of a CSV file as strings, with `LINE_COLUMN`. Short rows end in nulls."""
    content = _convert_to_utf8(content, file_name)
    _check_no_nul(content, file_name)
    return _split_cells(content, _detect_dialect(content, file_name), file_name)


def read_csv_chunks(file: IO[str], file_name: str, chunk_size: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of `read_csv_cells` for about `chunk_size` characters of `file` at a time."""
    dialect = None
    line_offset = 0
    content = b""
    while text := file.read(chunk_size):
        content += (text + file.readline(_BLOCK_BYTE_COUNT)).encode()
        _check_no_nul(content, file_name, line_offset)
        dialect = dialect or _detect_dialect(content, file_name)
        if end := _find_end_of_rows(content, dialect):
            yield _split_cells(content[:end], dialect, file_name, line_offset)
            line_offset += content.count(b"\n", 0, end)
            content = content[end:]
        elif len(content) > 2 * _BLOCK_BYTE_COUNT:
            raise _build_long_row_error(file_name)
    if content and dialect:
        yield _split_cells(content, dialect, file_name, line_offset)


def build_encoding_error(file_name: str) -> StackingError:
    """Build the error for a file that no supported encoding can decode."""
    return StackingError(
        f"{file_name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
    )


def _build_long_row_error(file_name: str) -> StackingError:
    return StackingError(
        f"{file_name} has a row of over {_BLOCK_BYTE_COUNT // 2**20} MB. Close any quote that "
        "opens a cell, or save the table as Parquet."
    )


def _detect_dialect(content: bytes, file_name: str) -> _Dialect:
    filled_lines = (line for line in io.BytesIO(content) if not line.isspace())
    sample_lines = [
        line.removesuffix(b"\n") + b"\n" for line in islice(filled_lines, SAMPLE_LINE_COUNT)
    ]
    separator = _detect_separator(sample_lines, file_name)
    sample = b"".join(sample_lines)
    stripped_sample = _remove_spaces_before_quotes(sample, separator)
    return _Dialect(
        separator=separator,
        has_spaces_before_quotes=stripped_sample != sample,
        sample_widths=_count_cells_per_row(stripped_sample, separator),
    )


def _split_cells(
    content: bytes, dialect: _Dialect, file_name: str, line_offset: int = 0
) -> pl.DataFrame:
    """Split whole rows, which follow `line_offset` earlier lines of the file."""
    # An unclosed quote on the last line absorbs the empty line, which exposes it.
    content += b"\n\n"
    separator = dialect.separator
    if dialect.has_spaces_before_quotes:
        content = _remove_spaces_before_quotes(content, separator)
    try:
        cells = _split_ragged_rows(content, separator, dialect.sample_widths)
    except pa.ArrowInvalid as error:
        raise _build_long_row_error(file_name) from error
    if b'"' in content and len(cells) != content.count(b"\n"):
        cells = _renumber_multiline_rows(cells, content, separator, file_name, line_offset)
    return cells.with_columns(pl.col(LINE_COLUMN) + line_offset)


def _find_end_of_rows(content: bytes, dialect: _Dialect) -> int:
    """Return the index after the last line feed that is not inside a quoted cell, or 0."""
    if b'"' not in content:
        return content.rfind(b"\n") + 1
    separator = dialect.separator.encode()
    spaces = b" *+" if dialect.has_spaces_before_quotes else b""
    cell = rb'%b(?:%b|(?!"))[^%b\n]*+' % (spaces, _QUOTED_CELL_PATTERN, separator)
    rows = re.match(rb"(?:%b(?:[%b]%b)*+\n)*+" % (cell, separator, cell), content)
    return rows.end() if rows else 0


def _convert_to_utf8(content: bytes, file_name: str) -> bytes:
    """Return `content` in UTF-8, with line feeds as line endings."""
    if not content.isascii() or b"\0" in content:  # NUL bytes suggest UTF-16
        content = _decode_text(content, file_name).lstrip("\ufeff").encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content


def _decode_text(content: bytes, file_name: str) -> str:
    from charset_normalizer import from_bytes

    # Without chunks to rate for plausibility, the first encoding that is valid is the best.
    match = from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise build_encoding_error(file_name)
    return str(match)


def _check_no_nul(content: bytes, file_name: str, line_offset: int = 0) -> None:
    if b"\0" in content:
        line_number = line_offset + content.count(b"\n", 0, content.index(b"\0")) + 1
        raise StackingError(
            f"{file_name}, line {line_number}: a NUL character is not text. Remove it, or save "
            "the file as UTF-8."
        )


def _detect_separator(lines: list[bytes], file_name: str) -> str:
    if not lines:
        raise StackingError(f"{file_name} is empty.")
    return _find_only_separator(lines) or _sniff_separator(lines, file_name)


def _find_only_separator(lines: list[bytes]) -> str | None:
    """Return the one separator outside quotes, if every line has it equally often.

    That is the usual case, and saves the 0.15 s that DuckDB takes to start.
    """
    unquoted_lines = [re.sub(_QUOTED_CELL_PATTERN, b"", line) for line in lines]
    separators = _SEPARATORS.intersection(b"".join(unquoted_lines))
    if len(separators) != 1:
        return None
    (separator,) = separators
    is_even = len({line.count(separator) for line in unquoted_lines}) == 1
    return chr(separator) if is_even else None


def _sniff_separator(lines: list[bytes], file_name: str) -> str:
    import duckdb

    with TemporaryDirectory() as temporary_directory:
        sample_path = Path(temporary_directory, "sample.csv")
        sample_path.write_text(_truncate_at_long_line(_skip_titles(lines)), "utf-8")
        query = "FROM sniff_csv(?, all_varchar=true, ignore_errors=true) SELECT Delimiter"
        try:
            return str(duckdb.connect().execute(query, [str(sample_path)]).fetchall()[0][0])
        except duckdb.Error as error:
            raise StackingError(
                f"{file_name} has no separator that splits its rows evenly."
            ) from error


def _skip_titles(lines: list[bytes]) -> list[bytes]:
    """Drop leading lines that share no separator with the next, as DuckDB trusts the first line."""
    for index, (line, next_line) in enumerate(pairwise(lines)):
        is_row_unfinished = next_line.count(b'"') % 2 == 1
        separators = _SEPARATORS.intersection(line)
        if separators.intersection(next_line) or (separators and is_row_unfinished):
            return lines[index:]
    return lines


def _truncate_at_long_line(lines: list[bytes]) -> str:
    """Join `lines` up to the first that exceeds `_MAX_SNIFFED_LINE_LENGTH`, which is cut there."""
    kept_lines = []
    for line in lines:
        kept_lines.append(line[:_MAX_SNIFFED_LINE_LENGTH])
        if len(line) > _MAX_SNIFFED_LINE_LENGTH:
            break
    return b"".join(kept_lines).decode(errors="ignore")


def _remove_spaces_before_quotes(content: bytes, separator: str) -> bytes:
    """Remove the spaces before quoted cells, since only a cell's first character opens a quote."""
    pattern = rb"(?<![^%b\n]) *(%b)" % (separator.encode(), _QUOTED_CELL_PATTERN)
    return re.sub(pattern, rb"\1", content)


def _count_cells_per_row(sample: bytes, separator: str) -> list[int]:
    single_cells, other_rows = _split_rows(sample, separator, cell_count=1)
    return [row.actual_columns for row in other_rows] + [1] * len(single_cells)


def _split_ragged_rows(content: bytes, separator: str, sample_widths: list[int]) -> pl.DataFrame:
    """Split rows of any width, and number them from 1 in `LINE_COLUMN`."""
    cells, other_rows = _split_rows(content, separator, mode(sample_widths))
    row_numbers = pl.int_range(1, len(cells) + len(other_rows) + 1, dtype=pl.UInt32, eager=True)
    is_other_row = row_numbers.is_in([row.number for row in other_rows])
    grids = [cells.with_columns(row_numbers.filter(~is_other_row).alias(LINE_COLUMN))]

    rows_by_width = defaultdict(list)
    for row in other_rows:
        rows_by_width[row.actual_columns].append(row)
    max_width = max(sample_widths)
    for width, rows in sorted(rows_by_width.items()):
        grid, _ = _split_rows("\n".join(row.text for row in rows).encode(), separator, width)
        if width > max_width:
            # One column holds the surplus cells, so that a single row cannot widen all others.
            surplus_cells = pl.coalesce(grid.columns[max_width:])
            grid = grid.select(*grid.columns[:max_width], surplus_cells)
        numbers = pl.Series(LINE_COLUMN, [row.number for row in rows], dtype=pl.UInt32)
        grids.append(grid.with_columns(numbers))
    if len(grids) == 1:
        return grids[0]
    return pl.concat(grids, how="diagonal").sort(LINE_COLUMN)


def _split_rows(
    content: bytes, separator: str, cell_count: int
) -> tuple[pl.DataFrame, list[pyarrow.csv.InvalidRow]]:
    """Return the cells of the rows that are empty or have `cell_count` cells, and other rows."""
    other_rows = []

    def collect_row(row: pyarrow.csv.InvalidRow) -> str:
        other_rows.append(row)
        return "skip"

    names = [str(index) for index in range(cell_count)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        # With threads, rows have no numbers.
        pyarrow.csv.ReadOptions(
            column_names=names, block_size=_BLOCK_BYTE_COUNT, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return pl.DataFrame(table), other_rows


def _renumber_multiline_rows(
    cells: pl.DataFrame, content: bytes, separator: str, file_name: str, line_offset: int
) -> pl.DataFrame:
    """Replace row numbers by line numbers, and reject rows that an unclosed quote has merged."""
    break_count = pl.sum_horizontal(pl.exclude(LINE_COLUMN).str.count_matches("\n", literal=True))
    break_counts = cells.select(break_count).to_series()
    line_numbers = cells[LINE_COLUMN] + break_counts.cum_sum() - break_counts

    cell_pattern = rb'(?:%b *|(?!")[^%b\n]*+)' % (_QUOTED_CELL_PATTERN, separator.encode())
    row_pattern = re.compile(rb"%b(?:[%b]%b)*+" % (cell_pattern, separator.encode(), cell_pattern))
    lines = content.split(b"\n")
    row_indices = (break_counts > 0).arg_true()
    for line_number, count in zip(
        line_numbers[row_indices], break_counts[row_indices], strict=True
    ):
        if not row_pattern.fullmatch(b"\n".join(lines[line_number - 1 : line_number + count])):
            raise StackingError(
                f"{file_name}, line {line_offset + line_number}: a quote opens a cell and does not "
                "close it. Remove the quote, or close it."
            )
    return cells.with_columns(line_numbers)
