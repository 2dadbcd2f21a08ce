"""The commands. Each imports its dependencies when it runs, so that `--help` is fast."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer
from typer import Argument, Option

from stacking.cli.options import (
    AllowUnusableOption,
    ClusterOption,
    EffortOption,
    FoldCountOption,
    JobsOption,
    MetricOption,
    NoProgressOption,
    OutputDirectoryOption,
    OutputFileOption,
    PositiveOption,
    QuietOption,
    RelatedOption,
    RowsArgument,
    RunArgument,
    SeedOption,
    TimeLimitOption,
    TitleOption,
    TrustOption,
    declare_column_option,
    format_command_line,
    parse_base_levels,
    resolve_effort,
    resolve_metric_setting,
)
from stacking.cli.startup import skip_collection_of_imports
from stacking.core.errors import StackingError

app = typer.Typer(
    help="Multi-stage prediction on tables, scored by nested cross-validation.",
    epilog="Example: stacking run allstate",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"stacking {version('oof-stacking')}")
        raise typer.Exit


def _limit_embedding_threads(jobs: int | None) -> AbstractContextManager[object]:
    from stacking.features.embeddings import EMBEDDING_THREAD_COUNT
    from stacking.training.executor import TaskExecutor

    return EMBEDDING_THREAD_COUNT.set(TaskExecutor(jobs).thread_count)


@app.callback()
def accept_global_options(
    version: Annotated[
        bool,
        Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Declare the options that precede a command."""


@app.command("list", epilog="Example: stacking list")
def list_studies() -> None:
    """List the built-in studies."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.study import get_built_in_studies

    studies = [entry_point.load() for entry_point in get_built_in_studies().values()]
    rows = [(study.name, ", ".join(study.recipes), study.about) for study in studies]
    Terminal().print_rows(["study", "recipes", "question"], rows)


@app.command("example", epilog="Example: stacking example demo")
def write_example_files(
    directory: Path,
    row_count: Annotated[int, Option("--rows", min=50, help="Training rows.")] = 3000,
) -> None:
    """Write a simulated train.csv, test.csv and sample_submission.csv."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.example import EXAMPLE_FILES, write_example

    write_example(directory, row_count)
    Terminal().print_lines(
        f"Wrote {', '.join(EXAMPLE_FILES)} to {directory}. The data is simulated."
    )


@app.command("copy", epilog="Example: stacking copy allstate my_allstate")
def copy_study_files(
    study: Annotated[str, Argument(help="A built-in name.")],
    directory: Annotated[Path | None, Argument(help="Default: my_STUDY.")] = None,
) -> None:
    """Copy a built-in study to a directory, as files to edit and run."""
    from stacking.cli.copy import copy_and_print

    copy_and_print(study, directory or Path(f"my_{study}"))


@app.command("run", epilog="Example: stacking run recidivism --effort quick")
def run_study(
    study: Annotated[str, Argument(help="A built-in name, or your file or directory.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="Default: simulated data.")] = None,
    recipe: Annotated[str, Option(metavar="NAME", help="best or reference.")] = "best",
    title: TitleOption = None,
    output_directory: OutputDirectoryOption = None,
    fold_count: FoldCountOption = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    effort: EffortOption = None,
    time_limit: TimeLimitOption = None,
    cluster_address: ClusterOption = None,
    quiet: QuietOption = False,
    no_progress: NoProgressOption = False,
) -> None:
    """Run a study: a nested score, a model, a submission and a report."""
    start_time = perf_counter()  # a time limit includes the imports
    from tempfile import TemporaryDirectory

    from stacking.cli.output import execute_and_print
    from stacking.runs.config import RunOptions, StudyOptions, configure_study_run
    from stacking.runs.study import find_study

    study_options = StudyOptions(
        recipe_name=recipe,
        data_directory=data,
        fold_count=fold_count,
        effort=effort,
        time_limit=time_limit,
    )
    run_options = RunOptions(
        output_directory=output_directory,
        seed=seed,
        jobs=jobs,
        command=format_command_line(),
        title=title,
    )
    with TemporaryDirectory() as temporary_directory, _limit_embedding_threads(jobs):
        config = configure_study_run(
            find_study(study), study_options, run_options, Path(temporary_directory)
        )
        execute_and_print(config, cluster_address, quiet, start_time, no_progress=no_progress)


@app.command("fit", epilog="Example: stacking fit train.csv --target y --test test.csv")
def fit_table(
    train: Annotated[Path, Argument(help="CSV, zipped or gzipped CSV, Parquet or xlsx.")],
    target: Annotated[list[str], declare_column_option("The column to predict. Repeatable.")],
    test: Annotated[Path | None, Option(metavar="FILE", help="Rows to predict.")] = None,
    sample: Annotated[Path | None, Option(metavar="FILE", help="A sample submission.")] = None,
    extra: Annotated[
        Path | None, Option(metavar="FILE", help="Additional training rows, never scored.")
    ] = None,
    id: Annotated[
        list[str] | None, declare_column_option("Identifies rows in the submission. Repeatable.")
    ] = None,
    drop: Annotated[list[str] | None, declare_column_option("Not a feature. Repeatable.")] = None,
    keep: Annotated[
        list[str] | None, declare_column_option("A feature that resembles an ID. Repeatable.")
    ] = None,
    text: Annotated[list[str] | None, declare_column_option("Free text. Repeatable.")] = None,
    categorical: Annotated[
        list[str] | None, declare_column_option("Codes to read as categories. Repeatable.")
    ] = None,
    embeddings: Annotated[
        str | None,
        Option(metavar="MODEL", help="An ONNX sentence embedding model: a Hub name or directory."),
    ] = None,
    related: RelatedOption = None,
    related_key: Annotated[
        list[str] | None,
        declare_column_option("The key of --related, or MAIN=RELATED. Repeatable."),
    ] = None,
    related_time: Annotated[
        list[str] | None,
        declare_column_option("Read only earlier related rows. Or MAIN=RELATED. Repeatable."),
    ] = None,
    task: Annotated[
        str | None, Option(metavar="KIND", help="binary, multiclass, regression, count or amount.")
    ] = None,
    positive: PositiveOption = None,
    group: Annotated[str | None, declare_column_option("Rows of a group share a fold.")] = None,
    time: Annotated[
        str | None, declare_column_option("Predict each period from the earlier ones.")
    ] = None,
    fold: Annotated[str | None, declare_column_option("Predefined folds.")] = None,
    validation: Annotated[
        str,
        Option(
            metavar="MODE",
            help="auto infers groups, duplicates and time order. random assumes independent rows.",
        ),
    ] = "auto",
    weight: Annotated[str | None, declare_column_option("Weights for fitting and scoring.")] = None,
    exposure: Annotated[
        str | None, declare_column_option("Predictions are proportional to it.")
    ] = None,
    current: Annotated[
        list[str] | None, declare_column_option("The n-th target's current value. Repeatable.")
    ] = None,
    metric: MetricOption = None,
    cost: Annotated[
        str | None,
        Option(metavar="MISS:FALSE_ALARM", help="Costs of a false negative and a false positive."),
    ] = None,
    learner: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="lightgbm, catboost, xgboost, forest, linear, glm, kernel, gaussian_process or "
            "network. Repeatable.",
        ),
    ] = None,
    formula: Annotated[
        str | None,
        Option(metavar="TERMS", help='The terms of a GLM, as in "bands(age, [25, 40]) + region".'),
    ] = None,
    severity_formula: Annotated[
        str | None, Option(metavar="TERMS", help="Default: --formula without its offsets.")
    ] = None,
    base: Annotated[
        list[str] | None, Option(metavar="COL=LEVEL", help="A GLM's base level. Repeatable.")
    ] = None,
    rising: Annotated[
        list[str] | None, declare_column_option("Predictions are non-decreasing in it. Repeatable.")
    ] = None,
    falling: Annotated[
        list[str] | None, declare_column_option("Predictions are non-increasing in it. Repeatable.")
    ] = None,
    count: Annotated[str | None, declare_column_option("The claim count of the amount.")] = None,
    cap: Annotated[
        float | None, Option(metavar="AMOUNT", help="Clip losses at it, and spread the excess.")
    ] = None,
    baseline: Annotated[
        str | None, declare_column_option("Predictions to score against, such as a tariff.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add prediction intervals with this coverage, such as 0.9."),
    ] = None,
    compare_boosted: Annotated[
        bool, Option("--compare-boosted", help="Compare a GLM with LightGBM on the same folds.")
    ] = False,
    title: TitleOption = None,
    output_directory: OutputDirectoryOption = None,
    fold_count: FoldCountOption = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    effort: EffortOption = None,
    time_limit: TimeLimitOption = None,
    cluster_address: ClusterOption = None,
    quiet: QuietOption = False,
    no_progress: NoProgressOption = False,
) -> None:
    """Fit your own table: a nested score, a model, a submission and a report."""
    start_time = perf_counter()  # a time limit includes the imports
    from stacking.cli.output import execute_and_print
    from stacking.recipes.glm_options import build_glm_learners
    from stacking.recipes.options import AutoOptions, ColumnRoles
    from stacking.runs.config import RunOptions, configure_fit_run
    from stacking.runs.inputs import InputFiles
    from stacking.splitting.folds import Folds

    files = InputFiles(train=train, test=test, sample=sample, extra=extra, related=related or ())
    roles = ColumnRoles(
        targets=target,
        ids=id or (),
        weight=weight,
        exposure=exposure,
        count=count,
        baseline=baseline,
        ignore=drop or (),
        keep=keep or (),
        current=current or (),
        rising=rising or (),
        falling=falling or (),
        text=text or (),
        categorical=categorical or (),
    )
    auto_options = AutoOptions(
        folds=Folds(5 if fold_count is None else fold_count, group=group, time=time, column=fold),
        validation=validation,
        task=task,
        positive=positive,
        metric=resolve_metric_setting(metric, cost),
        cap=cap,
        learners=build_glm_learners(learner or (), formula, parse_base_levels(base or ())),
        severity_formula=severity_formula,
        interval=interval,
        embeddings=embeddings,
        related_keys=related_key or (),
        related_times=related_time or (),
        effort=resolve_effort(effort, time_limit),
        time_limit=time_limit,
    )
    run_options = RunOptions(
        output_directory=output_directory,
        seed=seed,
        jobs=jobs,
        command=format_command_line(),
        title=title,
        compare_boosted=compare_boosted,
    )
    config = configure_fit_run(files, roles, auto_options, run_options)
    with _limit_embedding_threads(jobs):
        execute_and_print(config, cluster_address, quiet, start_time, no_progress=no_progress)


@app.command(
    "predict", epilog="Example: stacking predict runs/train test.csv --out predictions.csv"
)
def predict_rows(
    run: RunArgument,
    file: RowsArgument,
    output_path: OutputFileOption,
    related: RelatedOption = None,
    trust: TrustOption = False,
    allow_unusable: AllowUnusableOption = False,
) -> None:
    """Predict the rows of a file with a finished run."""
    with skip_collection_of_imports():
        from stacking.cli.terminal import Terminal
        from stacking.runs.predict import predict_file

    terminal = Terminal()
    row_count = predict_file(
        run,
        file,
        output_path,
        related_paths=related or (),
        trust=trust,
        allow_unusable=allow_unusable,
        report_warning=lambda warning: terminal.print_lines(f"Warning: {warning}"),
    )
    terminal.print_lines(f"Wrote {row_count:,} rows to {output_path}.")


@app.command("compact", epilog="Example: stacking compact runs/train --out compact")
def write_compact_model(
    run: RunArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory of the compact model.")
    ],
    trust: TrustOption = False,
) -> None:
    """Save a version of a run's model that predicts faster, and print its nested score."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.compact import compact_run

    lines = compact_run(run, output_directory, trust=trust)
    Terminal().print_lines(*lines, f"Wrote the model to {output_directory}.")


@app.command(
    "explain", epilog="Example: stacking explain runs/train test.csv --out contributions.csv"
)
def explain_rows(
    run: RunArgument,
    file: RowsArgument,
    output_path: OutputFileOption,
    related: RelatedOption = None,
    trust: TrustOption = False,
    allow_unusable: AllowUnusableOption = False,
    jobs: JobsOption = None,
) -> None:
    """Split each row's prediction into one contribution per input column."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.explain import explain_file

    terminal = Terminal()
    row_count = explain_file(
        run,
        file,
        output_path,
        related_paths=related or (),
        trust=trust,
        allow_unusable=allow_unusable,
        jobs=jobs,
        report_warning=lambda warning: terminal.print_lines(f"Warning: {warning}"),
    )
    terminal.print_lines(f"Wrote {row_count:,} rows to {output_path}.")


@app.command("report", epilog="Example: stacking report runs/train --data next.csv --out review")
def write_run_report(
    run: RunArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for the report and its tables.")
    ],
    data: Annotated[
        Path | None, Option(metavar="FILE", help="New labelled rows. Default: out-of-fold rows.")
    ] = None,
    title: TitleOption = None,
    factor: Annotated[
        list[str] | None, declare_column_option("Chart actual against expected by it. Repeatable.")
    ] = None,
    related: RelatedOption = None,
    trust: TrustOption = False,
    allow_unusable: AllowUnusableOption = False,
    quiet: QuietOption = False,
) -> None:
    """Write the report and the tables of a finished run, without refitting."""
    from stacking.cli.report import write_and_print_report

    write_and_print_report(
        run,
        data,
        output_directory,
        title=title,
        factor_names=factor or (),
        related_paths=related or (),
        trust=trust,
        allow_unusable=allow_unusable,
        quiet=quiet,
    )


@app.command("compare", epilog="Example: stacking compare runs/train runs/quick")
def print_comparison(
    runs: Annotated[list[Path], Argument(help="Two or more run directories.")],
    metric: MetricOption = None,
) -> None:
    """Compare runs on the same rows with the first, with paired standard errors."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.compare import compare_runs

    table, notes = compare_runs(runs, metric)
    terminal = Terminal()
    terminal.print_table(table)
    terminal.print_lines(*notes)


@app.command("blend", epilog="Example: stacking blend runs/train runs/quick --out runs/blend")
def blend_runs(
    members: Annotated[
        list[str], Argument(help="Run directories, or pairs OOF,TEST of tables or .npy arrays.")
    ],
    labels_path: Annotated[
        Path | None, Option("--truth", metavar="FILE", help="The file with the labels.")
    ] = None,
    sample: Annotated[Path | None, Option(metavar="FILE", help="A sample submission.")] = None,
    target: Annotated[list[str] | None, declare_column_option("The labels in --truth.")] = None,
    id: Annotated[
        list[str] | None, declare_column_option("Matches rows across the files. Repeatable.")
    ] = None,
    metric: MetricOption = None,
    positive: PositiveOption = None,
    output_directory: OutputDirectoryOption = None,
    quiet: QuietOption = False,
) -> None:
    """Blend runs, or other tools' out-of-fold files, and cross-validate the blend."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.blend import blend_members
    from stacking.runs.blend_inputs import BlendOptions

    options = BlendOptions(
        output_directory=output_directory or Path("runs", "blend"),
        labels_path=labels_path,
        sample_path=sample,
        targets=target or (),
        id_names=id or (),
        positive=positive,
        metric=metric,
        command=format_command_line(),
    )
    terminal = Terminal(quiet)
    member_summary, scores = blend_members(members, options, terminal.print_lines)
    terminal.print_lines(*scores["notes"])
    terminal.print_table(member_summary)
    terminal.print_result(scores, options.output_directory)


@app.command(
    "check", epilog="Example: stacking check runs/train/submission.csv sample_submission.csv"
)
def check_against_sample(submission: Path, sample: Path, metric: MetricOption = None) -> None:
    """Check a submission's header, IDs, order and values against a sample."""
    from stacking.cli.terminal import Terminal
    from stacking.runs.submission_check import check_submission_file

    row_count = check_submission_file(submission, sample, metric)
    Terminal().print_lines(f"{submission} is valid: {row_count:,} rows, as in the sample.")


def main() -> None:
    """Run the command line. Exit with 2 for bad input, and with 1 for a system error."""
    try:
        app()
    except (StackingError, OSError, MemoryError) as error:
        from stacking.cli.terminal import format_error

        sys.stderr.write(f"Error: {format_error(error)}\n")
        sys.exit(2 if isinstance(error, StackingError) else 1)
