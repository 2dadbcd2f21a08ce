import os
import shutil
from pathlib import Path

import polars as pl
import pytest

from synthetic_data import keep_outcomes, make_table

MARKUP_NAMES = {"a": "<script>alert(1)</script>", "b": "$x$ [red]", "colour": "=1+1"}


@pytest.fixture
def markup_run(cli):
    """Fit a table whose names and values look like HTML, LaTeX, formulas and terminal codes."""
    table = keep_outcomes(make_table(), "count", "exposure").rename(MARKUP_NAMES)
    table.with_columns(
        pl.col("=1+1").replace({"red": "@SUM(1)", "blue": "\x1b[31m$\\x$"}),
        pl.lit(1).alias("[red]\x1b"),
    ).write_csv("train.csv")
    flags = "--exposure exposure --formula `=1+1`+. --effort quick --drop town --out run"
    result = cli(f"fit train.csv --target count {flags}")
    result.read_scores()
    return result


@pytest.fixture
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed.")
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    executable_path = next(filter(None, map(shutil.which, names)), None)
    if executable_path is None:
        pytest.skip("No Chromium is on PATH.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable_path)


def test_report_shows_markup_in_names_as_text(markup_run):
    page = Path("run/report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "$x$ [red]" in page


def test_report_has_an_svg_in_every_figure(markup_run):
    page = Path("run/report.html").read_text("utf-8")
    assert page.count("<svg") == page.count("<figure") >= 4


def test_terminal_output_shows_markup_in_names_as_text(markup_run):
    assert "[red]" in markup_run.out
    assert "\x1b" not in markup_run.out


def test_rating_table_file_escapes_spreadsheet_formulas(markup_run):
    assert "'=1+1,'@SUM(1)" in Path("run/rating_table.csv").read_text("utf-8")


@pytest.mark.parametrize("colour_scheme", ["light", "dark"])
def test_report_renders_without_errors_or_requests(markup_run, browser, colour_scheme):
    report_url = Path("run/report.html").resolve().as_uri()
    events = []
    requested_urls = []
    page = browser.new_page(color_scheme=colour_scheme)
    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: events.append(event))
    page.on("request", lambda request: requested_urls.append(request.url))

    page.goto(report_url)

    assert page.locator("svg").count() >= 4
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    text_colour = page.evaluate("getComputedStyle(document.body).color")
    assert page.evaluate("getComputedStyle(document.querySelector('svg text')).fill") == text_colour
    assert events == []
    assert set(requested_urls) <= {report_url}
