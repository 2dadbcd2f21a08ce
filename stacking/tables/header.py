"""Detection of the header row in a grid of text cells."""

from collections import Counter
from statistics import median_low

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.tables.column_names import LINE_COLUMN, is_numeric_text

# The header and the separator are detected from this many lines at the start of a file.
SAMPLE_LINE_COUNT = 60

type _Row = tuple[str | None, ...]


def extract_table(cells: pl.DataFrame, file_name: str) -> pl.DataFrame:
    """Return the rows of `cells` below the header, with its names and with `LINE_COLUMN`."""
    names_by_key, body = split_header(cells, file_name)
    columns = [body[key].alias(name) for key, name in names_by_key.items()]
    return pl.DataFrame([*columns, body[LINE_COLUMN]])


def split_header(cells: pl.DataFrame, file_name: str) -> tuple[dict[str, str], pl.DataFrame]:
    """Return the header's name for each column of `cells`, and the rows below the header.

    `cells` has `LINE_COLUMN`. Title rows, empty rows, and empty columns without a name are dropped.
    """
    cells = _drop_empty_rows(cells)
    if cells.is_empty():
        raise StackingError(f"{file_name} is empty.")

    sample = cells.head(SAMPLE_LINE_COUNT).drop(LINE_COLUMN)
    sample_rows = sample.rows()
    header_index = _find_header_index(sample_rows)
    header = dict(zip(sample.columns, sample_rows[header_index], strict=True))
    location = f"{file_name}, line {cells[LINE_COLUMN][header_index]}"
    body = cells[header_index + 1 :]
    if len(body) > 1 and _is_underline(sample_rows[header_index + 1]):
        body = body[1:]
    _check_row_widths(header, body, file_name)
    if _is_data_row(sample_rows[header_index], sample_rows[header_index + 1 :]):
        raise StackingError(
            f"{location}: the header row seems to be missing, since "
            f"{format_values(filter(None, header.values()))} look like the values below them. "
            "Add a first row that names the columns with words."
        )

    names_by_key = {
        key: (text or f"column {number}").strip()
        for number, (key, text) in enumerate(header.items(), start=1)
        if text or body[key].count()
    }
    duplicate_names = [name for name, count in Counter(names_by_key.values()).items() if count > 1]
    if duplicate_names:
        raise StackingError(
            f"{location}: the header has {format_values(duplicate_names)} more than once. Give "
            "each column a unique name, or add the header row if it is missing."
        )
    return names_by_key, body


def _drop_empty_rows(cells: pl.DataFrame) -> pl.DataFrame:
    """Replace cells that hold only whitespace by null, and drop the rows without any other."""
    cell = pl.exclude(LINE_COLUMN)
    cells = cells.with_columns(pl.when(cell.str.strip_chars() != "").then(cell))
    return cells.filter(pl.any_horizontal(cell.is_not_null()))


def _find_header_index(rows: list[_Row]) -> int:
    """Return the index of the first row with nearly as many filled cells as the rows of data."""
    filled_counts = [len(row) - row.count(None) for row in rows]
    max_count = max(filled_counts)
    min_header_count = max(min(2, max_count), 0.7 * max_count)
    if max_count > 2:
        # A header may lack one name, such as that of an index column.
        min_header_count = min(min_header_count, max_count - 1)
    wide_index = next(i for i, count in enumerate(filled_counts) if count >= min_header_count)

    # A row with surplus cells is wider than its neighbours, and must not turn them into titles.
    other_rows = rows[wide_index + 1 :] or rows
    usual_width = median_low(map(_get_row_width, other_rows))
    if _get_row_width(rows[wide_index]) <= usual_width:
        return wide_index
    return next((i for i in range(wide_index) if filled_counts[i] >= usual_width), wide_index)


def _get_row_width(row: _Row) -> int:
    """Return the number of cells up to the last filled one."""
    return next(width for width in range(len(row), 0, -1) if row[width - 1] is not None)


def _is_underline(row: _Row) -> bool:
    """Return whether `row` holds only hyphens, as database clients print below the header."""
    return not any(text.strip("- ") for text in row if text)


def _is_data_row(header: _Row, rows: list[_Row]) -> bool:
    """Return whether `header` resembles `rows`. Numbers alone, such as years, may be names."""
    header_numbers = []
    has_repeated_value = False
    for index, name in enumerate(header):
        values = [text for row in rows if (text := row[index]) is not None]
        if name is None or not values:
            continue
        if sum(map(is_numeric_text, values)) <= len(values) / 2:
            has_repeated_value |= name in values
        elif is_numeric_text(name):
            header_numbers.append(name)
        elif name not in values:
            return False
    has_repeated_number = len(set(header_numbers)) < len(header_numbers)
    return bool(header_numbers) and (has_repeated_value or has_repeated_number)


def _check_row_widths(header: dict[str, str | None], body: pl.DataFrame, file_name: str) -> None:
    """Raise `StackingError` if a row of `body` has a cell after the header's last name."""
    surplus_keys = list(header)[_get_row_width(tuple(header.values())) :]
    line_numbers = [
        body[LINE_COLUMN].filter(body[key].is_not_null())[0]
        for key in surplus_keys
        if body[key].count()
    ]
    if line_numbers:
        raise StackingError(
            f"{file_name}, line {min(line_numbers)}: there are more cells than the header has "
            "names. Put quotes around values that contain the separator, or name the column."
        )
