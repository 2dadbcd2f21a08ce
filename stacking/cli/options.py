"""The options that several commands share, and the parsing of those that interact."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo

from stacking.core.errors import StackingError

OutputDirectoryOption = Annotated[
    Path | None, Option("--out", metavar="DIR", help="The run directory. Default: runs/NAME.")
]
FoldCountOption = Annotated[int | None, Option("--folds", help="From 3 to 20. Default: 5.")]
SeedOption = Annotated[int, Option("--seed", min=0, help="Seeds the folds and every fit.")]
JobsOption = Annotated[int | None, Option("--jobs", help="Cores to use. Default: all.")]
EffortOption = Annotated[
    str | None, Option("--effort", metavar="LEVEL", help="quick, light, normal or thorough.")
]
TimeLimitOption = Annotated[
    float | None,
    Option("--time-limit", metavar="SECONDS", help="Select the effort by its estimated duration."),
]
ClusterOption = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="A Dask scheduler to fit on.")
]
RelatedOption = Annotated[
    list[Path] | None,
    Option("--related", metavar="FILE", help="A table to join to the rows by a key. Repeatable."),
]
RunArgument = Annotated[Path, Argument(help="A run directory.")]
RowsArgument = Annotated[Path, Argument(help="Rows with the columns of the run's test file.")]
OutputFileOption = Annotated[
    Path, Option("--out", metavar="FILE", help="CSV, or Parquet if it ends in .parquet.")
]
TrustOption = Annotated[bool, Option("--trust", help="Let the model run its own code.")]
AllowUnusableOption = Annotated[
    bool, Option("--allow-unusable", help="Predict even if a needed column is empty or all unseen.")
]
TitleOption = Annotated[str | None, Option("--title", metavar="TEXT", help="The report's title.")]
QuietOption = Annotated[bool, Option("--quiet", help="Print only errors.")]
NoProgressOption = Annotated[bool, Option("--no-progress", help="Print no progress.")]
PositiveOption = Annotated[
    str | None, Option("--positive", metavar="LABEL", help="The positive class of a binary target.")
]
MetricOption = Annotated[
    str | None,
    Option(
        "--metric",
        metavar="NAME",
        help="log_loss, auc, average_precision, brier, accuracy, exact_match, f1, mcc, "
        "balanced_accuracy, qwk, map@K, rmse, mse, r2, rmsle, mae, mape, poisson, gamma, tweedie, "
        "tweedie:POWER, gini, cost, or a scorer name of scikit-learn such as f1_macro.",
    ),
]


def declare_column_option(help_text: str) -> OptionInfo:
    """Declare an option whose value is a column name."""
    return Option(metavar="COL", help=help_text)


def format_command_line() -> str:
    """Return this process's command, quoted for a shell."""
    return shlex.join(["stacking", *sys.argv[1:]])


def resolve_metric_setting(metric: str | None, cost: str | None) -> str | None:
    """Combine `--metric` and `--cost` into one metric setting."""
    if not cost:
        return metric
    if metric not in (None, "cost"):
        raise StackingError(f"--cost cannot be combined with --metric {metric}. Remove one.")
    return f"cost:{cost}"


def resolve_effort(effort: str | None, time_limit: float | None) -> str:
    """Return `--effort` or its default, unless `--time-limit` conflicts with it."""
    if effort and time_limit is not None:
        raise StackingError(
            f"--time-limit selects the effort, so it cannot be combined with --effort {effort}. "
            "Remove one."
        )
    return effort or "normal"


def parse_base_levels(assignments: Sequence[str]) -> dict[str, str]:
    """Return the level of each column, from the values of `--base`."""
    base_levels = {}
    for assignment in assignments:
        name, separator, level = assignment.partition("=")
        if not separator or name in base_levels:
            raise StackingError(f"--base is {assignment!r}. Pass COLUMN=LEVEL, once per column.")
        base_levels[name] = level
    return base_levels
