import numpy as np
import polars as pl
import pytest

from stacking import Folds, Linear, Stack, Stage
from stacking.analysis.contributions import summarise_contributions


def fit_linear_model(rng, column_count):
    table = pl.DataFrame(rng.normal(size=(200, column_count))).with_columns(
        y=3 * pl.col("column_1")
    )
    return table, Stack([Stage("s", "y", [Linear()])], ["y"], Folds(3)).fit(table, jobs=1)


def test_summary_ranks_columns_and_describes_training_rows(rng):
    table, model = fit_linear_model(rng, 3)
    summary = summarise_contributions(model)
    name, mean = summary.table.row(0)
    assert (name, mean) == ("column_1", pytest.approx(3 * np.sqrt(2 / np.pi), rel=0.2))
    predictions = [example.prediction for example in summary.examples]
    assert predictions == sorted(predictions)
    for example in summary.examples:
        row = table[example.source_row]
        assert example.prediction == pytest.approx(model.predict(row)["y"].item())
        values = dict(example.table.select("column", "value").rows())
        assert float(values["column_1"]) == pytest.approx(row["column_1"].item(), rel=1e-3)


def test_summary_is_omitted_for_a_wide_table(rng):
    _, model = fit_linear_model(rng, 130)
    assert summarise_contributions(model) is None
