"""Caches and saved models after an edit of a module that a study imports."""

import sys
from pathlib import Path

import polars as pl
import pytest

from synthetic_data import write_train_and_test

MODULES = {
    "user_settings": "SCALE = 1\n",
    "user_features": """
from user_settings import SCALE

def scale_values(x):
    return x * SCALE
""",
}
STUDY = """
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from stacking import Folds, Stack, Stage
from user_features import scale_values

def recipe():
    learner = make_pipeline(FunctionTransformer(scale_values), LinearRegression())
    stage = Stage("s", "value", [learner], features=["a"])
    return Stack([stage], ["value"], id="id", folds=Folds(3))
"""
RUN = "run study.py --out run"
PREDICT = "predict run test.csv --out p.csv --trust"


def unload_modules():
    for name in MODULES:
        sys.modules.pop(name, None)


def edit_module(name, old, new):
    Path(f"{name}.py").write_text(MODULES[name].replace(old, new))
    unload_modules()


@pytest.fixture(autouse=True)
def finished_run(cli, tmp_path, monkeypatch):
    write_train_and_test("value")
    for name, source in {**MODULES, "study": STUDY}.items():
        Path(f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    cli(RUN).read_scores()
    yield
    unload_modules()


@pytest.mark.parametrize(
    "edit", [("user_features", "x * SCALE", "x * SCALE * 9"), ("user_settings", "1", "9")]
)
def test_edited_module_causes_a_refit(cli, edit):
    expected = pl.read_csv("run/submission.csv")["value"].to_list()
    edit_module(*edit)
    assert cli(PREDICT).is_rejected(edit[0], "fit the model again")
    assert cli(RUN).read_scores()["fits"]["reused"] == 0
    assert cli(PREDICT).status == 0
    # A linear regression is invariant to the scale of its input.
    assert pl.read_csv("p.csv")["value"].to_list() == pytest.approx(expected, abs=1e-4)


def test_edited_comment_keeps_the_cache_and_the_model(cli):
    edit_module("user_settings", "\n", "  # unitless\n")
    assert cli(PREDICT).status == 0
    assert cli(RUN).read_scores()["fits"]["fitted"] == 0
