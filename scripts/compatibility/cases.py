"""Small runs that together use every recipe, stored class and stored expression.

They use only the documented interface, so that they also run with an earlier release.
"""

import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import polars as pl

from stacking.cli.main import main

STUDY_DIRECTORY = Path(__file__).parent / "studies"
FIT = "fit train.csv --test test.csv --folds 3 --target"


@dataclass(frozen=True)
class Case:
    """A command, and the file of rows to predict. `study_name` selects a study's simulator."""

    command: str
    study_name: str | None = None
    new_rows: str = "test.csv"
    is_stored: bool = True
    setup_commands: tuple[str, ...] = ()


def build_study_case(name: str, recipe: str, new_rows: str, is_stored: bool = True) -> Case:
    return Case(f"run {name} --recipe {recipe} --data . --folds 3", name, new_rows, is_stored)


CASES = {
    "binary": Case(f"{FIT} y --cost 5:1 --learner catboost --learner kernel"),
    "multiclass": Case(f"{FIT} next_cover --effort light"),
    "regression": Case(f"{FIT} car_value --metric rmsle --effort light"),
    "relative": Case(f"{FIT} car_value --metric mape --learner lightgbm"),
    "residuals": Case(f"{FIT} car_value --effort quick"),
    "count": Case(f"{FIT} claims --exposure exposure --learner glm"),
    "tariff": Case(f"{FIT} amount --exposure exposure --formula bs(age)*region+auto(bonus)"),
    "amount": Case(f"{FIT} amount --exposure exposure --count claims --effort light"),
    "intervals": Case(f"{FIT} amount --exposure exposure --interval 0.9 --effort quick"),
    "several": Case(f"{FIT} y --target next_cover --learner linear"),
    "change": Case(f"{FIT} next_cover --current cover --learner lightgbm"),
    "refunds": Case(f"{FIT} net_amount --metric tweedie --effort light --learner linear"),
    "refunds_rmse": Case(f"{FIT} net_amount --task amount --metric rmse --effort quick"),
    "ordinal": Case(f"{FIT} grade --metric qwk --effort quick"),
    "most_likely": Case(f"{FIT} grade --metric balanced_accuracy --effort quick"),
    "blend": Case(
        "blend trees linear --metric auc",
        setup_commands=(
            f"{FIT} y --effort quick --out trees",
            f"{FIT} y --learner linear --out linear",
        ),
    ),
    "text": Case(f"{FIT} y --text region --categorical cover --effort light"),
    "related": Case(f"{FIT} y --related related.csv --effort quick"),
    "learners": Case("run learners.py"),
    "portfolio": Case("run portfolio.py"),
    "compact": Case(f"{FIT} y --learner catboost"),
    "user_code": Case("run user_code.py"),
    "allstate": build_study_case("allstate", "best", "test_v2.csv"),
    "allstate_reference": build_study_case("allstate", "reference", "test_v2.csv"),
    "frempl": build_study_case("frempl", "best", "test.csv"),
    "fremtpl2": build_study_case("fremtpl2", "best", "freMTPL2freq.parquet"),
    "fremtpl2_reference": build_study_case("fremtpl2", "reference", "freMTPL2freq.parquet"),
    "retention": build_study_case("retention", "best", "test.csv"),
    "retention_reference": build_study_case("retention", "reference", "test.csv"),
    "bnp": build_study_case("bnp", "best", "test.csv", is_stored=False),
    "readability": build_study_case("readability", "best", "features.parquet", is_stored=False),
    "recidivism": build_study_case("recidivism", "best", "recidivism.csv", is_stored=False),
    "grouped": Case(f"{FIT} y --group customer --folds 5 --metric f1", is_stored=False),
    "amount_five_folds": Case(f"{FIT} amount --folds 5 --effort light", is_stored=False),
    "time_ordered": Case(f"{FIT} y --time start --effort light", is_stored=False),
    "change_in_time": Case(
        f"{FIT} next_cover --current cover --time start --folds 4 --learner lightgbm",
        is_stored=False,
    ),
    "change_five_folds": Case(
        f"{FIT} next_cover --current cover --folds 5 --learner lightgbm", is_stored=False
    ),
}
SIMULATED_SIZES = {"allstate": 100, "frempl": 300, "fremtpl2": 1500, "retention": 600, "bnp": 1000}


def run_command(command: str) -> None:
    """Run a `stacking` command in this process."""
    sys.argv = ["stacking", *shlex.split(command)]
    with suppress(SystemExit):
        main()


def write_example_files() -> None:
    """Write the example files, with a date, and with targets of the kinds that they lack."""
    run_command("example . --rows 200")
    start = pl.date(2024, 1, 1) + pl.duration(days=pl.col("id"))
    train, test = (
        pl.read_csv(name).with_columns(start=start) for name in ("train.csv", "test.csv")
    )
    is_refund = (pl.col("amount") == 0) & (pl.col("id") % 8 == 0)
    train.with_columns(
        net_amount=pl.when(is_refund).then(-pl.col("age")).otherwise("amount"),
        grade=(pl.col("bonus") + pl.col("id") % 20) // 40,
    ).write_csv("train.csv")
    test.write_csv("test.csv")


def write_related_file() -> None:
    """Write several events for each row of the example files, with enough aggregates to select."""
    rng = np.random.default_rng(0)
    events = {"id": rng.integers(1, 251, 1000), "kind": rng.choice(list("abcdefghijkl"), 1000)}
    pl.DataFrame(events | {"size": rng.normal(size=1000)}).write_csv("related.csv")


def write_product_files() -> None:
    """Write a table in which the feature search finds a product of two columns."""
    rng = np.random.default_rng(0)
    left, right, noise = rng.normal(size=(3, 1540))
    table = pl.DataFrame(
        {
            "id": range(1540),
            "left": left,
            "right": right,
            "region": rng.choice(["north", "south", "west"], 1540),
            "y": left * right + 0.1 * noise,
        }
    )
    table.head(1500).write_csv("train.csv")
    table.tail(40).drop("y").write_csv("test.csv")


def execute_case(name: str) -> None:
    """Write the inputs of a case to the working directory, and its run to `run`."""
    case = CASES[name]
    if case.study_name:
        study = entry_points(group="stacking.studies")[case.study_name].load()
        study.simulate(Path(), SIMULATED_SIZES.get(case.study_name, 400))
    elif name == "learners":
        write_product_files()
    else:
        write_example_files()
    if name == "related":
        write_related_file()
    shutil.copytree(STUDY_DIRECTORY, ".", dirs_exist_ok=True)
    for command in case.setup_commands:
        run_command(f"{command} --quiet")
    run_command(f"{case.command} --out run --quiet")
    if name == "compact":
        Path("run/model").rename("full_model")
        run_command("compact full_model --out run/model")
    if case.new_rows.endswith(".parquet"):
        pl.read_parquet(case.new_rows).head(40).write_csv("run/new.csv")
    else:
        shutil.copy(case.new_rows, "run/new.csv")
    related_option = ""
    if name == "related":
        shutil.copy("related.csv", "run/related.csv")
        related_option = "--related run/related.csv"
    run_command(f"predict run run/new.csv --out run/expected.csv --trust {related_option}")
