import pytest

from stacking import StackingError, read_table

ROWS = [f"P{index},{100 + index},{index % 5}" for index in range(40)]


def read_rows(directory, rows):
    path = directory / "table.csv"
    path.write_text("\n".join(["policy,premium,y", *rows]))
    return read_table(path)


@pytest.mark.parametrize(
    ("rows", "line_number"),
    [
        ([*ROWS, "Total,4780,80"], 42),
        ([*ROWS, "", 'GESAMT,"4.780,00",', "Source: our books"], 43),
        ([*ROWS, ",4780,80"], 42),
        ([*ROWS * 30, "Yhteensa,143400,2400"], 1202),
        (["Total,4780,80", *ROWS], 2),
        ([*ROWS, "Subtotal,4780,80", *ROWS, "Grand total,9560,160"], 83),
    ],
)
def test_read_table_locates_total_row(tmp_path, rows, line_number):
    with pytest.raises(StackingError, match=f"line {line_number}: this row holds the total"):
        read_rows(tmp_path, rows)


@pytest.mark.parametrize(
    "rows", [[*ROWS, "Total,120,3"], [*ROWS, "P40,99999,1"], ["a,1,1", "b,2,0", "c,3,1"]]
)
def test_read_table_keeps_last_row_that_is_no_total(tmp_path, rows):
    assert len(read_rows(tmp_path, rows)) == len(rows)
