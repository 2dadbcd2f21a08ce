import pytest
import xlsxwriter

from stacking import read_table


def read_columns(directory, **columns):
    path = directory / "table.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, (name, cells) in enumerate(columns.items()):
            sheet.write_column(0, index, [name, *cells])
    return read_table(path, text=["id"]).to_dict(as_series=False)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234e-10, 1 / 3, 2], [1.234e-10, 1 / 3, 2]),
        ([1.125, 2.375, 950], [1.125, 2.375, 950]),
        ([1.125, "NA", 1e-12], [1.125, None, 1e-12]),
        ([1.125, "unknown", 1e-12], [1.125, None, 1e-12]),
        ([1.125, "2,5", 0.25], [1.125, 2.5, 0.25]),
        (["1.125", "2.375", "950"], [1125, 2375, 950]),
    ],
)
def test_read_table_keeps_stored_numbers_beside_decimal_commas(tmp_path, cells, expected):
    columns = read_columns(tmp_path, x=cells, rate=["0,5", "1,25", "3"])
    assert columns == {"x": expected, "rate": [0.5, 1.25, 3]}


def test_read_table_keeps_text_cells_and_integer_ids_verbatim(tmp_path):
    assert read_columns(tmp_path, id=["007", "1.10", 12], x=[1, 2, 4])["id"] == [
        "007",
        "1.10",
        "12",
    ]
