"""Score `stacking fit` on panel, choice and multi-label tables, against a default LightGBM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier, LGBMRegressor
from timing import DATA_DIRECTORY, read_scores, time_stacking

from stacking import Score, read_table
from stacking.runs.saved_run import SavedRun
from stacking.scoring.predictions import to_prediction_column
from stacking.scoring.targets import Target


@dataclass(frozen=True, kw_only=True)
class ShapeCase:
    """A table, and the columns that the flags of `stacking fit` name."""

    name: str
    table: pl.DataFrame
    targets: Sequence[str]
    time: str | None = None
    group: str | None = None
    current: str | None = None

    @property
    def flags(self) -> list[str]:
        flags = [f"--target={name}" for name in self.targets]
        roles = {"time": self.time, "group": self.group, "current": self.current}
        return flags + [f"--{role}={name}" for role, name in roles.items() if name]

    @property
    def feature_names(self) -> list[str]:
        excluded_names = (*self.targets, self.time, self.group)
        return [name for name in self.table.columns if name not in excluded_names]


def read_cases() -> Iterator[ShapeCase]:
    fund = read_table(DATA_DIRECTORY / "lgpif/PropertyFundInsample.csv").drop("Freq", "lny", "yAvg")
    yield ShapeCase(name="lgpif in time", table=fund, targets=["y"], time="Year")
    yield ShapeCase(name="lgpif by policy", table=fund, targets=["y"], group="PolicyNum")

    cracker = read_table(DATA_DIRECTORY / "cracker/Cracker.csv")
    cracker = cracker.with_columns(previous=pl.col("choice").shift().over("id")).drop_nulls()
    yield ShapeCase(
        name="cracker", table=cracker, targets=["choice"], group="id", current="previous"
    )

    yeast = read_table(DATA_DIRECTORY / "yeast/train.csv")
    yield ShapeCase(name="yeast", table=yeast, targets=[f"Class{index + 1}" for index in range(14)])


def cross_validate_lightgbm(
    case: ShapeCase, target: Target, source_rows: np.ndarray, folds: np.ndarray
) -> pl.Series:
    """Return a default LightGBM's out-of-fold predictions for `source_rows`, given their folds."""
    x = case.table.select(case.feature_names).cast({pl.String: pl.Categorical}).to_pandas()
    y = target.encode_labels(case.table)
    class_count = len(target.classes)
    predictions = np.zeros((len(folds), class_count) if class_count > 2 else len(folds))
    for fold in np.unique(folds):
        validation_rows = source_rows[folds == fold]
        if case.time:
            times = case.table[case.time]
            is_training_row = (times < times[validation_rows].min()).to_numpy()
        else:
            is_training_row = ~np.isin(np.arange(len(y)), validation_rows)
        if class_count:
            classifier = LGBMClassifier(verbosity=-1).fit(x[is_training_row], y[is_training_row])
            probabilities = classifier.predict_proba(x.iloc[validation_rows])
            predictions[folds == fold] = probabilities[:, 1] if class_count == 2 else probabilities
        else:
            regressor = LGBMRegressor(objective="tweedie", verbosity=-1)
            regressor.fit(x[is_training_row], y[is_training_row])
            predictions[folds == fold] = regressor.predict(x.iloc[validation_rows])
    return to_prediction_column(predictions, target.classes)


def score_against_lightgbm(case: ShapeCase, run: SavedRun) -> Score:
    """Score `run` with one default LightGBM per target as its baseline, on the run's folds."""
    scored = run.build_scored_predictions()
    source_rows = run.oof["row"].to_numpy()
    baseline = [
        cross_validate_lightgbm(case, target, source_rows, scored.fold)
        for target in scored.scorer.targets
    ]
    return replace(scored, baseline=baseline).compute_score()


def benchmark_case(case: ShapeCase) -> None:
    with TemporaryDirectory() as directory:
        train_path = Path(directory, "train.csv")
        run_directory = Path(directory, "run")
        case.table.write_csv(train_path)
        usage = time_stacking("fit", train_path, *case.flags, "--out", run_directory)
        comparison = score_against_lightgbm(case, SavedRun.open(run_directory))
        scores = read_scores(run_directory)
    print(
        f"{case.name}: {scores['metric']} {scores['score']:.5g} in {usage.wall_seconds:.0f} s; "
        f"baseline {scores['baseline']:.5g}; LightGBM {comparison.baseline:.5g}, "
        f"lift {comparison.lift:+.3g} ± {comparison.lift_se:.2g}"
    )


if __name__ == "__main__":
    for shape_case in read_cases():
        benchmark_case(shape_case)
