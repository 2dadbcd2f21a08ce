"""Reading of the table in an Excel workbook."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.header import split_header
from stacking.tables.parsing import GROUPED_THOUSANDS_PATTERN, parse_numbers

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader


def read_workbook_table(path: Path) -> pl.DataFrame:
    """Return the workbook's only table, with `LINE_COLUMN`.

    A column of numeric cells with fractions is Float64. All other columns are strings.
    """
    import fastexcel

    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet_name, cells = _find_table_sheet(workbook, path.name)
        fractions = _load_fractions(workbook, sheet_name, cells)
    except fastexcel.FastExcelError as error:
        raise StackingError(f"{path.name} is damaged, or is not a workbook.") from error
    names_by_key, body = split_header(cells.with_row_index(LINE_COLUMN, 1), path.name)
    row_indices = body[LINE_COLUMN] - 1
    columns = []
    for key, name in names_by_key.items():
        column = body[key]
        if key in fractions:
            column = _restore_fractions(column, fractions[key].gather(row_indices))
        columns.append(column.alias(name))
    return pl.DataFrame([*columns, body[LINE_COLUMN]])


def _find_table_sheet(workbook: ExcelReader, file_name: str) -> tuple[str, pl.DataFrame]:
    """Return the name of the only sheet with a table, and its cells as strings."""
    filled_sheets = {}
    for name in workbook.sheet_names:
        cells = _load_cells(workbook, name, "string")
        if len(cells) > 1:
            filled_sheets[name] = cells
    if not filled_sheets:
        raise StackingError(f"{file_name} has no rows.")
    # Beside a wider sheet, a sheet with one column is taken to hold notes.
    wide_sheet_names = [name for name, cells in filled_sheets.items() if cells.width > 1]
    sheet_names = wide_sheet_names or list(filled_sheets)
    if len(sheet_names) != 1:
        raise StackingError(
            f"{file_name} has {len(sheet_names)} sheets with a table "
            f"({format_values(sheet_names)}). Keep exactly one."
        )
    return sheet_names[0], filled_sheets[sheet_names[0]]


def _load_cells(workbook: ExcelReader, sheet_name: str, dtype: DType) -> pl.DataFrame:
    """Return a sheet's cells as `dtype`, with null for those that do not convert to it."""
    return pl.DataFrame(
        workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes=dtype, eager=True)
    )


def _load_fractions(
    workbook: ExcelReader, sheet_name: str, cells: pl.DataFrame
) -> dict[str, pl.Series]:
    """Return, for each column that has any, the numeric cells that are not integers.

    The strings in `cells` are rounded to nine decimals, and do not tell numbers from text.
    """
    floats = _load_cells(workbook, sheet_name, "float")
    is_fraction = pl.all() != pl.all().round()
    fractions = floats.select(pl.when(is_fraction).then(pl.all()))
    fractions_by_key = {column.name: column for column in fractions if column.count()}
    if not any(_may_hold_numeric_text(cells[key], fractions[key]) for key in fractions_by_key):
        return fractions_by_key
    # Text such as "1.200" converts to a float too, but only numeric cells convert to Booleans.
    booleans = _load_cells(workbook, sheet_name, "boolean")
    is_text = booleans.select(pl.all().is_null())
    fractions_by_key = {key: fractions[key].set(is_text[key], None) for key in fractions_by_key}
    return {key: column for key, column in fractions_by_key.items() if column.count()}


def _may_hold_numeric_text(text: pl.Series, fractions: pl.Series) -> bool:
    """Return whether a column's fractions may be text cells, such as "1.200" or "01.5"."""
    fraction_text = text.filter(fractions.is_not_null())
    has_padding = fraction_text.str.contains(r"^0\d|\.\d*0$").any()
    has_thousands = fraction_text.str.contains(GROUPED_THOUSANDS_PATTERN).all()
    return has_padding or has_thousands


def _restore_fractions(text: pl.Series, fractions: pl.Series) -> pl.Series:
    """Put the exact `fractions` into the column `text`, so that no format can change them."""
    if not fractions.count():
        return text
    other_cells = parse_numbers(text.set(fractions.is_not_null(), None))
    if other_cells.default_values.dtype.is_integer():
        return fractions.fill_null(other_cells.default_values)
    fraction_text = fractions.cast(pl.String)
    # With a fourth decimal, the point cannot be a thousands separator.
    is_ambiguous = fraction_text.str.contains(GROUPED_THOUSANDS_PATTERN).fill_null(False)
    fraction_text = (fraction_text + "0").zip_with(is_ambiguous, fraction_text)
    if other_cells.prefers_alternative:
        fraction_text = fraction_text.str.replace(".", ",", literal=True)
    return fraction_text.fill_null(text)
