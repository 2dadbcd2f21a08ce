"""The libraries that a `predict` process imports."""

import subprocess
import sys

from stacking import CatBoost, Folds, GaussianProcess, Linear, Search, Stack, Stage
from stacking.steps.calibration import Calibrate
from synthetic_data import SMALL_LIGHTGBM, keep_outcomes, make_table

TRAINING_MODULES = {
    "catboost",
    "duckdb",
    "formulaic",
    "glum",
    "jax",
    "joblib",
    "lightgbm",
    "matplotlib",
    "pandas",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.sparse",
    "scipy.special",
    "scipy.stats",
    "sklearn",
    "statsmodels",
    "xgboost",
}
PROGRAM = """
import atexit, sys
from stacking.cli.main import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def test_predict_imports_no_training_library(cli):
    table = keep_outcomes(make_table(150), "flag")
    steps = [
        Stage("trees", "flag", [SMALL_LIGHTGBM], prepare=[Search(0, 0)]),
        Stage("symmetric", "flag", [CatBoost(iterations=3, patience=None)], features=["a"]),
        Stage("process", "flag", [GaussianProcess(steps=1)], features=["a"]),
        Stage("linear", "flag", [Linear()]),
        Calibrate("calibrated", "linear"),
    ]
    Stack(steps, ["flag"], Folds(3), id="id").fit(table, jobs=1).save("full")
    assert "Compact model: log_loss 0." in cli("compact full --out compact").out
    table.write_csv("new.csv")
    command = [sys.executable, "-c", PROGRAM, "predict", "compact", "new.csv", "--out", "out.csv"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Wrote 150 rows" in output
    assert TRAINING_MODULES.intersection(output.split()) == set()
