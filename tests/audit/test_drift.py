import polars as pl

from stacking.audit.drift import detect_drift


def test_detect_drift_names_only_shifted_column(rng):
    training_table = pl.DataFrame(rng.normal(size=(200, 2)), ["stable", "shifted"])
    test_table = pl.DataFrame(rng.normal([0, 3], size=(200, 2)), ["stable", "shifted"])
    (note,) = detect_drift(training_table, test_table)
    assert "in 'shifted'," in note


def test_detect_drift_skips_small_test_table(rng):
    training_table = pl.DataFrame({"x": rng.normal(size=200)})
    assert detect_drift(training_table, training_table.head(29) + 10) == []
