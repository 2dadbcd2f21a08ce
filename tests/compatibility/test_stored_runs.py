"""Runs that were saved in a released format keep opening. Never edit or replace the archives."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

ARCHIVES = sorted((Path(__file__).parent / "stored_runs").glob("format*/*.zip"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_run_predicts_the_same(archive, cli):
    shutil.unpack_archive(archive, "run")
    # A run stores only the name of a user's own metric, so `compare` needs a built-in one.
    trust, metric = ("--trust", "--metric mae") if archive.stem == "user_code" else ("", "")
    related = "--related run/related.csv" if archive.stem == "related" else ""
    result = cli(f"predict run run/new.csv --out again.csv {trust} {related}")
    assert result.status == 0, result.err
    assert_frame_equal(pl.read_csv("again.csv"), pl.read_csv("run/expected.csv"), rel_tol=1e-5)
    assert cli(f"compare run run {metric}").status == 0
