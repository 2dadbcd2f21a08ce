"""Building the configuration of a run, from a study or from the options of `stacking fit`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from stacking.audit.ids import is_key_feature
from stacking.core.errors import StackingError
from stacking.recipes.automatic import build_automatic_stack
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.runs.inputs import InputFiles
from stacking.runs.sample_keys import find_sample_keys, find_unnamed_id_column
from stacking.runs.study import (
    InputTables,
    Study,
    TableBuilder,
    accepts_parameter,
    build_user_code_error,
    call_with_accepted_arguments,
)
from stacking.runs.study_codegen import generate_study_source
from stacking.runs.submission_check import holds_binary_labels
from stacking.splitting.folds import Folds
from stacking.stacks.stack import Stack
from stacking.tables.column_names import LINE_COLUMN, find_column_name, has_column, normalise_name
from stacking.tables.row_ids import to_id_setting


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of a run that do not affect its stack."""

    output_directory: Path | None = None
    seed: int = 0
    jobs: int | None = None
    command: str = ""  # recorded in scores.json
    title: str | None = None  # of the report
    compare_boosted: bool = False


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The options of `stacking run` that select a study's recipe and data."""

    recipe_name: str = "best"
    data_directory: Path | None = None
    fold_count: int | None = None
    effort: str | None = None
    time_limit: float | None = None


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """A stack, its input tables, and what the run directory records about them."""

    name: str
    stack: Stack
    tables: InputTables
    options: RunOptions
    input_paths: Sequence[Path]
    is_simulated: bool = False
    study_source: str | None = None  # written as study.py
    build_study_tables: TableBuilder | None = None
    start_time: float = field(default_factory=time.perf_counter)

    @property
    def output_directory(self) -> Path:
        return self.options.output_directory or Path("runs", self.name)


def configure_study_run(
    study: Study, study_options: StudyOptions, run_options: RunOptions, temporary_directory: Path
) -> RunConfig:
    """Configure a run of `study`. Without data, its simulator writes to `temporary_directory`."""
    recipe = study.get_recipe(study_options.recipe_name)
    data_directory = study_options.data_directory or study.data
    is_simulated = data_directory is None
    if data_directory is None:
        if study.simulate is None:
            raise StackingError(f"The study {study.name!r} has no simulator. Pass --data.")
        study.simulate(temporary_directory)
        data_directory = temporary_directory
    data_directory = Path(data_directory)
    if not data_directory.is_dir():
        raise StackingError(
            f"There is no directory {data_directory}. Pass the data directory as --data."
        )

    files = InputFiles.from_study(study, data_directory)
    custom_tables = study.read(data_directory) if study.read else None
    arguments = _get_effort_arguments(study_options)
    notes = ["The data is simulated. Pass --data for real data."] if is_simulated else []
    notes += [
        f"This recipe is fixed, so --{name.replace('_', '-')} changes nothing."
        for name in arguments
        if not accepts_parameter(recipe, name)
    ]
    if accepts_parameter(recipe, "table") or accepts_parameter(recipe, "test"):
        tables = custom_tables or files.read_tables()
        arguments |= {"table": tables.train, "test": tables.test}
    stack = _call_recipe(recipe, arguments)
    folds = replace(stack.folds, n=study_options.fold_count or stack.folds.n)
    stack = replace(stack, notes=[*stack.notes, *notes], folds=folds)
    stack = _add_sample_keys(stack, custom_tables or files.read_stack_tables(stack))

    if study.read:
        input_paths = sorted(path for path in data_directory.iterdir() if path.is_file())
    else:
        input_paths = files.paths
    return RunConfig(
        name=study.name,
        stack=stack,
        tables=custom_tables or files.read_stack_tables(stack),
        options=run_options,
        input_paths=input_paths,
        is_simulated=is_simulated,
        build_study_tables=study.tables.get(study_options.recipe_name),
    )


def _add_sample_keys(stack: Stack, tables: InputTables) -> Stack:
    """Add the keys of the sample submission to the stack's ID, without changing its features."""
    if tables.sample is None or tables.test is None or stack.reshape:
        return stack
    output_names = [*stack.outcomes, *(item.meta.output_name() for item in stack.submit)]
    id_keys = set(map(normalise_name, stack.id_columns))
    training_names = {normalise_name(name): name for name in tables.train.columns}
    key_names = [
        training_names.get(normalise_name(name), name)
        for name in find_sample_keys(tables.sample, tables.test, output_names, stack.id_columns)
        if normalise_name(name) not in id_keys
    ]
    if not key_names:
        return stack
    feature_names = [name for name in key_names if name in tables.train.columns]
    return replace(
        stack,
        id=to_id_setting([*stack.id_columns, *key_names]),
        id_features=[*stack.id_features, *feature_names],
    )


def _get_effort_arguments(options: StudyOptions) -> dict[str, Any]:
    """Return the options that were set, by the parameter names that a recipe may declare."""
    arguments = {"effort": options.effort, "time_limit": options.time_limit}
    return {name: value for name, value in arguments.items() if value}


def _call_recipe(recipe: Callable[..., Stack], arguments: dict[str, Any]) -> Stack:
    try:
        stack = call_with_accepted_arguments(recipe, **arguments)
    except StackingError:
        raise
    except Exception as error:
        raise build_user_code_error(error, Path(recipe.__code__.co_filename)) from error
    if not isinstance(stack, Stack):
        raise StackingError(f"{recipe.__name__}() must return a Stack, not {type(stack).__name__}.")
    return stack


def configure_fit_run(
    files: InputFiles, roles: ColumnRoles, auto_options: AutoOptions, run_options: RunOptions
) -> RunConfig:
    """Configure a run of the automatic stack. Column names are matched case-insensitively."""
    if files.sample and not files.test:
        raise StackingError("--sample needs the rows to predict. Pass --test too.")
    roles = _resolve_roles(files, roles)
    folds = _resolve_fold_columns(files, auto_options.folds)
    tables = _read_fit_tables(files, roles, folds, auto_options.task)
    auto_options = replace(
        auto_options,
        folds=folds,
        related=tables.related,
        parse_options=tables.parse_options,
        sample_has_labels=_sample_has_labels(files, roles),
    )
    stack = build_automatic_stack(tables.train, tables.test, roles, auto_options)
    name = files.train.name.partition(".")[0] or "fit"
    return RunConfig(
        name=name,
        stack=stack,
        tables=files.read_stack_tables(stack),
        options=run_options,
        input_paths=files.paths,
        study_source=generate_study_source(name, stack, files),
    )


def _read_fit_tables(
    files: InputFiles, roles: ColumnRoles, folds: Folds, task: str | None
) -> InputTables:
    """Read the files for the audit. An ID column is parsed only if it is a feature or the time."""
    text_columns = [name for name in roles.ids if not files.can_parse_column(name)]
    text_columns += filter(None, [folds.group, *roles.ignore, *roles.text, *roles.categorical])
    label_columns = [*roles.targets, *roles.current]
    train = files.read_tables(text_columns, label_columns, task).train
    text_columns += [
        name
        for name in roles.ids
        if name not in (*text_columns, *roles.required_features, folds.time)
        and not is_key_feature(train[name], len(roles.ids))
    ]
    return files.read_tables(text_columns, label_columns, task)


def _sample_has_labels(files: InputFiles, roles: ColumnRoles) -> bool:
    """Return whether the sample submission has one column of two numeric labels for each target."""
    if files.sample_cells is None:
        return False
    id_keys = set(map(normalise_name, roles.ids))
    sample = files.sample_cells.drop(LINE_COLUMN, strict=False)
    id_names = [name for name in sample.columns if normalise_name(name) in id_keys]
    if not id_names:
        id_name = find_unnamed_id_column(sample, set(map(normalise_name, roles.targets)))
        id_names = [id_name] if id_name else []
    placeholders = sample.drop(id_names).cast(pl.Float64, strict=False)
    return placeholders.width == len(roles.targets) and holds_binary_labels(placeholders)


def _resolve_roles(files: InputFiles, roles: ColumnRoles) -> ColumnRoles:
    """Replace each name in `roles` with the exact name of its column."""
    targets = _resolve_columns(files, roles.targets, "--target")
    return ColumnRoles(
        targets=targets,
        weight=_resolve_column(files, roles.weight, "--weight"),
        exposure=_resolve_column(files, roles.exposure, "--exposure"),
        count=_resolve_column(files, roles.count, "--count"),
        baseline=_resolve_column(files, roles.baseline, "--baseline"),
        ignore=_resolve_features(files, roles.ignore, "--drop"),
        keep=_resolve_features(files, roles.keep, "--keep"),
        current=_resolve_columns(files, roles.current, "--current"),
        rising=_resolve_features(files, roles.rising, "--rising"),
        falling=_resolve_features(files, roles.falling, "--falling"),
        text=_resolve_features(files, roles.text, "--text"),
        categorical=_resolve_features(files, roles.categorical, "--categorical"),
        ids=_resolve_id_columns(files, roles.ids, targets),
    )


def _resolve_fold_columns(files: InputFiles, folds: Folds) -> Folds:
    return replace(
        folds,
        group=_resolve_column(files, folds.group, "--group"),
        time=_resolve_column(files, folds.time, "--time"),
        column=_resolve_column(files, folds.column, "--fold"),
    )


def _resolve_column(files: InputFiles, name: str | None, flag: str) -> str | None:
    return files.find_column(name, flag) if name else None


def _resolve_columns(files: InputFiles, names: Sequence[str], flag: str) -> list[str]:
    return [files.find_column(name, flag) for name in names]


def _resolve_features(files: InputFiles, names: Sequence[str], flag: str) -> list[str]:
    """Return the training columns that match `names`. Those of related tables are unchanged."""
    return [
        name if files.is_related_column(name) else files.find_column(name, flag) for name in names
    ]


def _resolve_id_columns(
    files: InputFiles, requested_names: Sequence[str], targets: Sequence[str]
) -> list[str]:
    """Return the columns that `--id` names, and the keys of the sample submission.

    If there is a test file, the training file may lack them.
    """
    test = files.test_cells
    if test is None:
        return list(dict.fromkeys(_resolve_columns(files, requested_names, "--id")))
    test_names = [
        find_column_name(name, test.columns, str(files.test), "which --id names")
        for name in requested_names
    ]
    if files.sample_cells is not None:
        test_names += find_sample_keys(files.sample_cells, test, targets, requested_names)
    return [
        files.find_column(name, "--id") if has_column(files.train_cells, name) else name
        for name in dict.fromkeys(test_names)
    ]
