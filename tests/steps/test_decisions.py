import pytest

from stacking import Cutoff, Linear, Stack, StackingError, Stage

PROBABILITY = Stage("p", "y", [Linear()])


def test_cutoff_with_costs_uses_bayes_threshold(rare_event_table):
    oof = Stack([PROBABILITY, Cutoff("label", "p", cost=(5, 1))], ["y"]).fit(rare_event_table).oof
    assert (oof["label"] == "1").equals(oof["p"] > 1 / 6)


def test_cutoff_at_roc_corner_is_near_the_base_rate(rare_event_table):
    model = Stack([PROBABILITY, Cutoff("label", "p", "corner")], ["y"]).fit(rare_event_table)
    threshold = model.fold_states[0]["label"].parameters
    assert threshold == pytest.approx(rare_event_table["y"].mean(), abs=0.04)


def test_cutoff_rejects_unknown_threshold_name():
    with pytest.raises(StackingError, match="at='cornr'"):
        Cutoff("label", "p", "cornr")
