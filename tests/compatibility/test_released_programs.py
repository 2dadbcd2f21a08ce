"""Programs that follow the manual of 0.1.0 keep working. Never edit the files that these run."""

import json
import shutil
from pathlib import Path

import pytest

from manual_examples import run_code_blocks
from signatures import describe_exported_signatures

DIRECTORY = Path(__file__).parent
RELEASED_SIGNATURES = json.loads((DIRECTORY / "signatures_0_1_0.json").read_bytes())


@pytest.mark.parametrize(
    "page", sorted((DIRECTORY / "manual_0_1_0").iterdir()), ids=lambda page: page.stem
)
@pytest.mark.usefixtures("shorten_portfolio")
def test_released_manual_runs_unedited(page, cli):
    assert run_code_blocks(page.read_text("utf-8"), cli) > 0


@pytest.mark.parametrize(
    "study", sorted((DIRECTORY / "studies_0_1_0").iterdir()), ids=lambda study: study.stem
)
def test_released_generated_study_runs_unedited(study, cli):
    assert cli("example . --rows 200").status == 0
    shutil.copy(study, "study.py")
    scores = cli("run study.py --data . --out run").read_scores()
    assert scores["rows"] == 200
    assert cli("predict run test.csv --out predictions.csv --trust").status == 0
    assert Path("predictions.csv").read_bytes() == Path("run/submission.csv").read_bytes()


@pytest.fixture(scope="module")
def current_signatures():
    return describe_exported_signatures()


@pytest.mark.parametrize("name", RELEASED_SIGNATURES)
def test_exported_signature_accepts_released_calls(name, current_signatures):
    """Parameters keep their names, positions and defaults, and new ones are optional."""
    released, current = RELEASED_SIGNATURES[name], current_signatures[name]
    released_positional = [text for text in released if not text.startswith(("*", "keyword "))]
    assert current[: len(released_positional)] == released_positional
    assert set(released) <= set(current)
    assert all("=" in text or text.startswith("*") for text in set(current) - set(released))
