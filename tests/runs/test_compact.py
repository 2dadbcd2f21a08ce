"""The `compact` command."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("output_path", "expected_phrase"),
    [("run", "holds the full model"), ("run/model", "holds the full model"), ("a.csv", "a file")],
)
def test_compact_rejects_an_invalid_output_directory(cli, output_path, expected_phrase):
    Path("a.csv").touch()
    assert cli("compact run --out", output_path).is_rejected(expected_phrase)
