"""Time `--effort quick` on recidivism against a plain five-fold LightGBM script, as processes."""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl
from timing import DATA_DIRECTORY, time_command, time_stacking

from stacking.recipes.presets import build_default_kit

TARGET = "Recidivism_Arrest_Year2"
REPEAT_COUNT = 3
BASELINE_SCRIPT = """
import lightgbm, pandas
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
x = pandas.read_csv({path!r})
y = x.pop({target!r})
x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
model = lightgbm.LGBMClassifier(verbosity=-1, **{parameters!r})
print(log_loss(y, cross_val_predict(model, x, y, cv=5, method="predict_proba")))
"""


def read_recidivism() -> pl.DataFrame:
    path = DATA_DIRECTORY / "recidivism/recidivism.csv"
    table = pl.read_csv(path, null_values="NA", infer_schema_length=None)
    return table.select(pl.exclude("ID", "Training_Sample", "^Recidivism_.*$"), TARGET)


def benchmark_quick_effort(table: pl.DataFrame, repeat_count: int) -> None:
    (booster,) = build_default_kit("quick", len(table), table.width - 1).learners
    quick_durations = []
    baseline_durations = []
    with TemporaryDirectory() as directory:
        train_path = Path(directory, "train.csv")
        table.write_csv(train_path)
        script = BASELINE_SCRIPT.format(
            path=str(train_path), target=TARGET, parameters=booster.parameters
        )
        for index in range(repeat_count):
            run_directory = Path(directory, f"run{index}")
            usage = time_stacking(
                "fit", train_path, "--target", TARGET, "--effort", "quick", "--out", run_directory
            )
            quick_durations.append(usage.wall_seconds)
            baseline_durations.append(time_command(sys.executable, "-c", script).wall_seconds)
    quick_seconds = median(quick_durations)
    baseline_seconds = median(baseline_durations)
    print(
        f"quick {quick_seconds:.2f} s, plain script {baseline_seconds:.2f} s: "
        f"{quick_seconds / baseline_seconds:.2f} times"
    )
    help_seconds = min(time_stacking("--help").wall_seconds for _ in range(repeat_count))
    print(f"--help {help_seconds:.2f} s")


if __name__ == "__main__":
    benchmark_quick_effort(read_recidivism(), REPEAT_COUNT)
