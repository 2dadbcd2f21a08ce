from datetime import date

import numpy as np
import polars as pl
import pytest

from stacking.serialization.migrations import get_migrations
from stacking.tables.matrix import ColumnSpec, FeatureMatrix, describe_columns, to_matrix


def test_to_matrix_encodes_dates_infinity_and_unknown_categories():
    table = pl.DataFrame({"day": [date(1970, 1, 3), None], "x": [np.inf, 1.0], "tag": ["b", "c"]})
    columns = [ColumnSpec("day"), ColumnSpec("x"), ColumnSpec("tag", ("a", "b"))]
    expected = [[2, np.nan, 1], [np.nan, 1, np.nan]]
    np.testing.assert_array_equal(to_matrix(table, columns).values, expected)


@pytest.mark.parametrize("row_count", [0, 5, 400_000])
def test_take_block_matches_numpy_indexing(rng, row_count):
    values = rng.random((10, 3), dtype=np.float32)
    matrix = FeatureMatrix(values, tuple(map(ColumnSpec, "abc")), offset=np.arange(10))
    row_indices = rng.integers(10, size=row_count)
    block = matrix.take_block(row_indices, ["c", "a"])
    assert block.names == ["c", "a"]
    np.testing.assert_array_equal(block.values, values[np.ix_(row_indices, [2, 0])])
    np.testing.assert_array_equal(block.offset, row_indices)


def test_to_matrix_gives_encodings_of_one_category_one_code():
    table = pl.DataFrame({"city": ["São Paulo", "Sa\u0303o\u00a0Paulo", "m²", "m2"]})
    assert to_matrix(table, describe_columns(table)).values[:, 0].tolist() == [0, 0, 2, 1]


def test_to_matrix_keeps_encodings_apart_for_format_1_columns():
    fields = {"name": "city", "levels": ("a b", "a\u00a0b", "c\u00a0d", "é")}
    for migration in get_migrations(1):
        fields = migration.migrate_fields("ColumnSpec", fields)
    column = ColumnSpec(**fields)
    table = pl.DataFrame({"city": ["a b", "a\u00a0b", "c\u00a0d", "c d", "e\u0301"]})
    np.testing.assert_array_equal(
        to_matrix(table, [column]).values[:, 0], [0, 1, 2, np.nan, np.nan]
    )
