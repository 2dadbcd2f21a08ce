import pytest

from stacking import StackingError, read_table


def read_text(directory, text, encoding="utf-8"):
    path = directory / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path)


@pytest.mark.parametrize(
    ("value", "encoding"),
    [
        ("✓✗" * 20, "utf-8"),
        ("✓✗" * 20, "utf-16"),
        ("é\x1b[0m", "utf-8"),
        ("€€€", "cp1252"),
        ("Œ½§€™", "cp1252"),
    ],
)
@pytest.mark.parametrize("row_count", [1, 500])
def test_read_table_decodes_valid_text(tmp_path, value, encoding, row_count):
    table = read_text(tmp_path, f"{value},x\n" + f"a{value},1\n" * row_count, encoding)
    assert table[value].to_list() == [f"a{value}"] * row_count


@pytest.mark.parametrize("inch_count", [1, 2, 3])
def test_read_table_keeps_inch_marks(tmp_path, inch_count):
    table = read_text(tmp_path, "x,y\n" + 'TV 42" wide,1\n' * inch_count + '"a, ""b""",2\n')
    assert table["x"].to_list() == ['TV 42" wide'] * inch_count + ['a, "b"']


@pytest.mark.parametrize("cell", ["a" * 3_000_000, "a, b\n" * 40_000], ids=["line", "lines"])
def test_read_table_reads_long_cell(tmp_path, cell):
    assert read_text(tmp_path, f'x;y\n"{cell}";1\nb;2\n').rows() == [(cell, 1), ("b", 2)]


@pytest.mark.parametrize("rows_before", [0, 1, 5, 100])
@pytest.mark.parametrize("rows_after", [0, 3])
@pytest.mark.parametrize("row", ["1,2,3", "1,2,,,5", "1,2,3,4,5,6,7"])
def test_read_table_locates_surplus_cells(tmp_path, rows_before, rows_after, row):
    text = "x,y\n" + "1,2\n" * rows_before + f"{row}\n" + "1,2\n" * rows_after
    with pytest.raises(StackingError, match=f"line {rows_before + 2}: there are more cells"):
        read_text(tmp_path, text)


def test_read_table_keeps_order_of_ragged_rows(tmp_path):
    table = read_text(tmp_path, "x,y,z\n1,2,3\n4\n5,6,7,,\n8,9\n1,1,1\n")
    assert table.rows() == [(1, 2, 3), (4, None, None), (5, 6, 7), (8, 9, None), (1, 1, 1)]


def test_read_table_counts_lines_within_cells(tmp_path):
    with pytest.raises(StackingError, match="line 6: there are more cells"):
        read_text(tmp_path, 'x,y\n"a\n\nb",1\n\nc,2,3\nd,4\n')


@pytest.mark.parametrize("rest", ["", "\n3,c\n", '\n3,"c"\n4,d\n'])
def test_read_table_locates_unclosed_quote(tmp_path, rest):
    with pytest.raises(StackingError, match="line 3: a quote opens a cell"):
        read_text(tmp_path, f'x,y\n1,a\n2,"b{rest}')


def test_read_table_accepts_space_before_quoted_cell(tmp_path):
    table = read_text(tmp_path, 'x, y\n1, "a, ""b"""\n')
    assert table.rows() == [(1, 'a, "b"')]


@pytest.mark.parametrize("title", ["", "Prices, 2024\n"])
def test_read_table_detects_separator_of_long_lines(tmp_path, title):
    names = [f"{'price_' * 20}{index}" for index in range(100)]
    row = ";".join(["0,5"] * 100)
    table = read_text(tmp_path, f"{title}{';'.join(names)}\n{row}\n{row}\n")
    assert table.columns == names
