import polars as pl
import pytest

from stacking.analysis.contributions import ContributionSummary, RowExplanation
from stacking.plots.contributions import plot_mean_contributions, plot_row_contributions


def test_waterfall_leads_from_base_value_to_prediction():
    table = pl.DataFrame(
        {
            "column": list("abcd"),
            "value": ["1", None, "3", "4"],
            "contribution": [4.0, -2.0, 1.0, 0.5],
        }
    )
    row = RowExplanation(source_row=0, output_name="y", base_value=10, prediction=13.5, table=table)
    (axes,) = plot_row_contributions(row, max_column_count=2).axes
    assert [(bar.get_x(), bar.get_width()) for bar in axes.patches] == [
        (10, 4),
        (14, -2),
        (12, 1.5),
    ]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["a = 1", "b", "2 other column(s)"]


def test_mean_contributions_show_the_largest_columns():
    table = pl.DataFrame({"column": list("abc"), "mean_absolute_contribution": [3.0, 2.0, 1.0]})
    summary = ContributionSummary(target_name="y", row_count=5, table=table, examples=[])
    (axes,) = plot_mean_contributions(summary, max_column_count=2).axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([3, 2])
