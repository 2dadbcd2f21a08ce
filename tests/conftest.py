import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from stacking.cli.main import main
from stacking.recipes import presets

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=8)
settings.load_profile("seeded")

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def isolate_state_directory(tmp_path_factory):
    """Keep the cache's secret and the records of `predict` out of the home directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def get_data_directory():
    """Return a function that gives the directory of a real data set, or skips the test."""

    def get_directory(name):
        if not (DATA_DIRECTORY / name).is_dir():
            pytest.skip(f"The real data is not in ../shared/data/{name}.")
        return DATA_DIRECTORY / name

    return get_directory


@pytest.fixture
def shorten_portfolio(monkeypatch):
    """Keep the first two default members, for tests that need a run but not its accuracy."""
    build_portfolio = presets.build_portfolio
    monkeypatch.setattr(
        presets, "build_portfolio", lambda *args, **kwargs: build_portfolio(*args, **kwargs)[:2]
    )


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@dataclass
class CliResult:
    status: int
    out: str
    err: str

    def read_scores(self, run_directory="run"):
        """Assert that the command succeeded, and return the contents of scores.json."""
        assert self.status == 0, self.err
        return json.loads(Path(run_directory, "scores.json").read_text("utf-8"))

    def is_rejected(self, *expected_phrases):
        """Assert that the command failed with an input error that has all `expected_phrases`."""
        assert self.status == 2, self.out
        assert "Traceback" not in self.err
        assert all(phrase in self.err for phrase in expected_phrases), self.err
        return True


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a `stacking` command in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["stacking", *command.split(), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CliResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command
