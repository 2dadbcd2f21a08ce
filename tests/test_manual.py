"""The examples and links in the manual."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

from manual_examples import run_code_blocks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_page_runs_and_has_valid_links(page, cli, request):
    if page.stem != "README":  # one page runs the whole default portfolio
        request.getfixturevalue("shorten_portfolio")
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    run_code_blocks(text, cli)


@pytest.fixture(scope="module")
def api_generator():
    return runpy.run_path(str(ROOT / "scripts" / "generate_api_reference.py"))


def test_api_reference_matches_docstrings(api_generator):
    """If this fails, run scripts/generate_api_reference.py."""
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == api_generator["generate_reference"]()


def test_exported_names_document_their_parameters(api_generator):
    undocumented = []
    for name, value in api_generator["list_exported_objects"]():
        if name in (*api_generator["RESULT_CLASSES"], "Plans"):  # `Plans` refers to `Stage`
            continue
        documented = re.findall(r"^\**([\w, ]+)$", inspect.getdoc(value), re.MULTILINE)
        documented_names = {word for line in documented for word in line.split(", ")}
        parameters = inspect.signature(value).parameters
        undocumented += [f"{name}({item})" for item in parameters if item not in documented_names]
    assert undocumented == []
