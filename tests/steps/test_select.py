import polars as pl

from stacking import Constant, Linear, Select, Stack, Stage

STEPS = [
    Stage("rate", "y", [Constant()]),
    Stage("model", "y", [Linear(penalty=1e-9)]),
    Select("selected", ["rate", "model"]),
]


def test_select_keeps_baseline_on_random_labels(rng):
    levels = rng.integers(50, size=500).astype(str)
    table = pl.DataFrame({"level": levels, "y": rng.integers(2, size=500)})
    oof = Stack(STEPS, ["y"]).fit(table).oof
    assert oof["selected"].equals(oof["rate"])


def test_select_takes_clearly_better_step(rare_event_table):
    oof = Stack(STEPS, ["y"]).fit(rare_event_table).oof
    assert oof["selected"].equals(oof["model"])
