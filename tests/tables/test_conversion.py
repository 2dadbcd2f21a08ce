import pandas as pd
import polars as pl

from stacking.tables.conversion import to_input_frame_type, to_polars


def test_to_polars_converts_mixed_and_categorical_columns_to_strings():
    frame = pd.DataFrame({"mixed": [1, "a"], "category": pd.Categorical([1, 2]), 0: [0.5, None]})
    assert to_polars(frame).rows() == [("1", "1", 0.5), ("a", "2", None)]


def test_to_input_frame_type_restores_pandas_index():
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=["a", "b", "c"])
    result = to_input_frame_type(frame, pl.DataFrame({"y": [5, 6]}), [0, 2])
    assert result["y"].to_dict() == {"a": 5, "c": 6}
