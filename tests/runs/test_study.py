"""Running a study from a Python file."""

from pathlib import Path

import polars as pl
import pytest

from synthetic_data import write_train_and_test

RECIPE_SOURCE = """\
from stacking import Stack, Stage, Study
def recipe():
    return Stack([Stage('model', 'flag')], ['flag'], id='id')
"""


@pytest.fixture(autouse=True)
def study_files(cli):
    write_train_and_test()
    Path("lapse.py").write_text(RECIPE_SOURCE)


def test_recipe_file_runs_on_the_files_beside_it(cli):
    assert cli("run lapse.py").read_scores("runs/lapse")["lift"] > 0
    assert len(pl.read_csv("runs/lapse/submission.csv")) == 40


def test_recipe_error_names_its_line(cli):
    Path("lapse.py").write_text(RECIPE_SOURCE.replace("Stage(", "Stag("))
    assert cli("run lapse.py").is_rejected("line 3", "Stag")


def test_run_rejects_an_undefined_recipe_name(cli):
    assert cli("run lapse.py --recipe reference").is_rejected("'reference'", "'best'")


def test_run_notes_an_effort_that_the_recipe_does_not_accept(cli):
    assert "--effort changes nothing" in cli("run lapse.py --effort quick --folds 3").out


def test_table_callback_receives_the_documented_arguments(cli):
    study_source = """
import polars as pl
def build_tables(table, test, model, seed, workers):
    return {'sizes': pl.DataFrame({'rows': [len(table), len(test), len(model.oof), seed]})}
study = Study('lapse', recipe, test='test.csv', tables={'best': build_tables})
"""
    Path("lapse.py").write_text(RECIPE_SOURCE + study_source)
    cli("run lapse.py --folds 3 --seed 7 --out run").read_scores()
    assert pl.read_csv("run/sizes.csv")["rows"].to_list() == [200, 40, 200, 7]
