import polars as pl

from stacking import Linear
from stacking.recipes import Kit, change_choose
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, build_recipe_stacks, make_table

ROW_COUNT = 800


def test_change_choose_beats_no_change_if_changes_are_predictable():
    stack = build_recipe_stacks(Kit([SMALL_LIGHTGBM]))["plan"]
    assert stack.fit(make_table(ROW_COUNT)).score.lift > 0.1


def test_change_choose_predicts_no_change_if_changes_are_random(rng):
    is_changed = rng.random(ROW_COUNT) < 0.2
    table = make_table(ROW_COUNT).with_columns(
        next=pl.when(is_changed).then(pl.lit("x")).otherwise("now")
    )
    stack = change_choose(
        {"next": "now"}, {"next": list("xyz")}, Kit([Linear()]), outcomes=OUTCOMES, id="id"
    )
    assert stack.fit(table).predict(table)["next"].equals(table["now"])
