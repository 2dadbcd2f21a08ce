"""The file of `--out`."""

import polars as pl
import pytest

from stacking.runs.output_file import write_output_file
from stacking.tables.reading import read_cells


@pytest.mark.parametrize("name", ["out.pq", "out.PARQUET"])
def test_output_file_has_the_format_that_its_suffix_is_read_as(name, tmp_path):
    table = pl.DataFrame({"y": [0.5]})
    write_output_file(table, tmp_path / name, "predict")
    assert read_cells(tmp_path / name).equals(table)
