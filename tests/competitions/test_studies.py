from pathlib import Path

import polars as pl
import pytest

from competitions import allstate
from stacking import load
from stacking.runs.study import get_built_in_studies


@pytest.mark.parametrize("recipe", ["best", "reference"])
@pytest.mark.parametrize("name", get_built_in_studies())
def test_study_runs_on_simulated_data(cli, name, recipe):
    """A run takes seconds, so one test checks all of its outputs."""
    result = cli(f"run {name} --recipe {recipe} --folds 3 --out run")
    scores = result.read_scores()
    assert scores["simulated"]
    assert "simulated" in result.out
    assert "simulated" in Path("run/report.html").read_text("utf-8")

    # The baseline of fremtpl2's `best` is a GLM, which nearly matches the simulator's model.
    has_glm_baseline = (name, recipe) == ("fremtpl2", "best")
    min_lift = -3 * scores["lift_se"] if has_glm_baseline else 0
    assert scores["lift"] > min_lift

    if recipe == "best":
        assert load("run").score.score == scores["score"]
    elif name != "allstate":
        assert len(pl.read_csv("run/comparison.csv")) > 3
    if name == "allstate":
        assert_allstate_submission_is_reproducible(cli)


def assert_allstate_submission_is_reproducible(cli):
    allstate.study.simulate(Path())
    assert cli("check run/submission.csv sampleSubmission.csv").status == 0
    assert cli("predict run test_v2.csv --out predicted.csv").status == 0
    assert Path("predicted.csv").read_bytes() == Path("run/submission.csv").read_bytes()
