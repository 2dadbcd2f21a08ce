import polars as pl

from stacking import search_interactions, stability_selection, stepwise
from synthetic_data import make_table


def test_stepwise_selects_the_true_terms_unless_the_penalty_is_large(binary_table):
    assert stepwise(binary_table, "flag", [3, 500])["columns"].to_list() == [["a", "colour"], []]


def test_stability_selection_ranks_the_true_terms_first(binary_table):
    frequencies = stability_selection(binary_table, "flag", 3, samples=8, share=0.6)
    assert frequencies["column"][:2].to_list() == ["a", "colour"]


def test_search_interactions_adds_the_true_interaction_first():
    columns = ["a", "b", "exposure"]
    table = make_table(800).select(*columns, y=pl.col("value") + pl.col("a") * pl.col("b"))
    assert search_interactions(table, "y", columns, repeats=5)["added"][1] == "a × b"
