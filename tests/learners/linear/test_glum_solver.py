import os
import subprocess
import sys

REPEATED_FIT_SCRIPT = """
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from stacking import Folds, Linear, Stack, Stage

rng = np.random.default_rng(0)
x = rng.normal(size=(3000, 6))
table = pl.DataFrame(x, orient="row").with_columns(
    region=rng.choice(list("abcdef"), len(x)), y=rng.poisson(np.exp(x[:, 0] / 2))
)
stack = Stack([Stage("glm", "y", [Linear(penalty=0)], objective="poisson")], ["y"], Folds(3))
first_model = stack.fit(table, jobs=1)
second_model = stack.fit(table, jobs=1)
assert_frame_equal(first_model.oof, second_model.oof, check_exact=True)
"""


def test_glum_problem_first_fit_in_process_is_bit_identical_to_later_fits():
    """The subprocess has not loaded tabmat's OpenMP runtime before its first fit."""
    process = subprocess.run(
        [sys.executable, "-c", REPEATED_FIT_SCRIPT],
        env={**os.environ, "OMP_NUM_THREADS": "4"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
