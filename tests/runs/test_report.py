import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import (
    Folds,
    StackingError,
    actual_against_expected,
    build_report,
    load,
    plots,
    rating_table,
)
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.runs.config import RunOptions, configure_fit_run
from stacking.runs.execute import execute_run
from stacking.runs.inputs import InputFiles
from synthetic_data import make_table, write_train_and_test

STORED_RUNS = Path(__file__).parents[1] / "compatibility" / "stored_runs"
TITLE = "Motor <2027>"


def make_policies(seed):
    return make_table(500, seed).select(
        *("a", "colour", "now", "exposure", "count"),
        amount=pl.col("amount").clip(0),
        current=500 * pl.col("exposure") * (1 + (pl.col("a") > 0)),
        start=pl.Series(date(2020, 1, 1) + timedelta(days=index) for index in range(500)),
    )


NEW_POLICIES = make_policies(1)


@pytest.fixture(scope="module")
def fitted_run(tmp_path_factory):
    """Return the directory and the model of a tariff with folds in time and a boosted model."""
    directory = tmp_path_factory.mktemp("report")
    make_policies(0).write_csv(directory / "train.csv")
    roles = ColumnRoles(
        targets=["amount"], exposure="exposure", count="count", baseline="current", ignore=["now"]
    )
    config = configure_fit_run(
        InputFiles(directory / "train.csv"),
        roles,
        AutoOptions(folds=Folds(3, time="start"), learners=["glm"], interval=0.9),
        RunOptions(output_directory=directory / "run", jobs=1, title=TITLE, compare_boosted=True),
    )
    return directory / "run", execute_run(config).model


@pytest.fixture(scope="module")
def run(fitted_run):
    return fitted_run[0]


@pytest.fixture(scope="module")
def model(fitted_run):
    return fitted_run[1]


@pytest.fixture(scope="module")
def new_report(run):
    return build_report(run, NEW_POLICIES, factors=["now", "colour"])


def list_figures(page):
    return re.findall(r'<figure[^>]*aria-label="([^"]*)"', page)


def remove_element_ids(page):
    return re.sub(r"\b[mp][0-9a-f]{10}\b", "", page)


def test_report_of_a_tariff_has_every_section(run):
    page = (run / "report.html").read_text("utf-8")
    assert {"Lift", "Double lift against current", "Scores", "colour"} <= set(list_figures(page))
    for text in (
        "<h1>Motor &lt;2027&gt;</h1>",
        "90% intervals of amount: nested coverage",
        "Performance by period of start",
        "Relativities of amount_claim",
        "Drop-one tests",
        "Claim frequency: actual against expected",
        "Cost of transparency",
        "Mean absolute contribution",
    ):
        assert text in page


def test_report_command_reproduces_the_report_and_tables_of_the_run(run, cli):
    assert cli("report --out again", run).status == 0
    again, original = (
        remove_element_ids(Path(directory, "report.html").read_text("utf-8"))
        for directory in ("again", run)
    )
    assert again == original
    for name in (
        "actual_expected",
        "lift",
        "double_lift",
        "periods",
        "tariff",
        "transparency_cost",
    ):
        assert Path(f"again/{name}.csv").read_bytes() == (run / f"{name}.csv").read_bytes()


def test_model_writes_the_figures_of_the_command(run, model, tmp_path):
    model.write_report(tmp_path, title="From Python")
    page = (tmp_path / "report.html").read_text("utf-8")
    expected = list_figures((run / "report.html").read_text("utf-8"))
    expected.remove("Lift over the tariff")
    assert list_figures(page) == expected
    assert "<h1>From Python</h1>" in page


def test_new_data_totals_match_the_predictions(new_report, run):
    expected = (
        NEW_POLICIES.with_columns(expected=load(run).predict(NEW_POLICIES)["amount"])
        .group_by(level="now")
        .agg(pl.sum("exposure"), actual=pl.sum("amount"), expected=pl.sum("expected"))
        .sort("level")
    )
    totals = new_report.tables["actual_expected"].filter(factor="now")
    assert_frame_equal(totals.select(expected.columns), expected)


def test_expected_claims_are_those_of_the_frequency_stage(model):
    totals = actual_against_expected(model, ["colour"]).select("claims", "claims_expected").sum()
    assert totals.row(0) == pytest.approx(model.oof["count", "amount_claim"].sum().row(0))


def test_new_data_scores_match_the_holdout_of_both_models(new_report, run):
    total = new_report.tables["transparency_cost"].row(0, named=True)
    assert new_report.scores["score"] == pytest.approx(load(run).holdout(NEW_POLICIES))
    assert total["score"] == pytest.approx(load(run / "boosted_model").holdout(NEW_POLICIES))


def test_new_data_from_a_file_matches_a_data_frame(new_report, run, cli):
    NEW_POLICIES.write_csv("next.csv")
    result = cli("report --data next.csv --out next", run)
    assert result.read_scores("next")["lift"] == pytest.approx(new_report.scores["lift"])
    assert "90% intervals of amount: coverage" in result.out
    assert_frame_equal(pl.read_csv("next/periods.csv"), new_report.tables["periods"])


def test_new_data_without_optional_columns_gives_notes(run):
    report = build_report(run, NEW_POLICIES.drop("current", "count", "start"))
    assert {"double_lift", "periods"}.isdisjoint(report.tables)
    notes = " ".join(report.scores["notes"])
    assert "'current'" in notes
    assert "'start'" in notes


def test_new_data_warns_of_the_training_file(run):
    assert "training file" in build_report(run, run.parent / "train.csv").scores["notes"][0]


def test_new_data_without_labels_is_rejected(run):
    with pytest.raises(StackingError, match="no column 'amount', which holds the labels"):
        build_report(run, NEW_POLICIES.drop("amount"))


def test_report_command_keeps_a_file_of_the_user(run, cli):
    Path("lift.csv").write_text("mine")
    assert cli("report --out .", run).is_rejected("lift.csv")
    assert Path("lift.csv").read_text() == "mine"


def test_report_command_refuses_a_run_as_its_output(run, cli):
    assert cli("report", run, "--out", run).is_rejected("holds a run")


@pytest.mark.parametrize("archive", ["format1/user_code", "format3/blend"])
def test_report_of_an_earlier_format_says_what_it_lacks(archive, cli):
    shutil.unpack_archive(STORED_RUNS / f"{archive}.zip", "run")
    result = cli("report run --out report")
    assert (result.status, "--data" in result.out) == (0, True)
    assert "Scores per fold" in list_figures(Path("report/report.html").read_text("utf-8"))


def test_report_of_a_binary_run_needs_data_for_a_factor(cli):
    write_train_and_test("flag", 100)
    cli("fit train.csv --target flag --learner linear --effort quick --folds 3 --out run")
    assert cli("report run --factor a --out report").is_rejected("'a'", "--data")
    assert build_report("run", "train.csv", factors="a").tables["actual_expected"].height > 5


def test_loaded_model_without_data_names_the_remedy(run, tmp_path):
    with pytest.raises(StackingError, match="run directory"):
        load(run).write_report(tmp_path)


def test_model_shows_its_score_and_stages_in_a_notebook(model, run):
    assert str(model.score) in load(run)._repr_html_()
    assert "<td>amount_size</td><td>gamma</td>" in model._repr_html_()


def test_relativities_plot_shows_the_rating_table(model):
    rows = rating_table(model, "amount_claim").filter(pl.col("exposure") > 0, factor="a")
    values = plots.relativities(model, "amount_claim", "a").axes[0].lines[0].get_ydata()
    assert values == pytest.approx(rows["relativity"].to_numpy())


@pytest.mark.parametrize(
    ("flags", "phrase"), [("--effort quick", "--learner glm"), ("--time-limit 60", "--time-limit")]
)
def test_compare_boosted_is_rejected_before_any_fit(flags, phrase, cli):
    write_train_and_test("count")
    assert cli(f"fit train.csv --target count --compare-boosted {flags}").is_rejected(phrase)
    assert not Path("runs").exists()
