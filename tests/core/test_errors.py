from stacking.core.errors import build_missing_column_error


def test_missing_column_error_suggests_closest_name():
    error = build_missing_column_error("color", ["age", "Colour"], "The table", "which is used")
    assert str(error) == (
        "The table has no column 'color', which is used. It has 'Colour': did you mean that?"
    )


def test_missing_column_error_does_not_suggest_reserved_name():
    error = build_missing_column_error("color", ["colour"], "The table", "", ["colour"])
    assert str(error).endswith("Its columns are 'colour'.")
