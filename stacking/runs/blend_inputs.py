"""A blend's options, its members, and the labels that it is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.runs.directory import MEMBER_DIRECTORY
from stacking.runs.id_matching import normalise_ids
from stacking.runs.inputs import InputFiles
from stacking.runs.member_files import FINAL_MEMBER
from stacking.runs.run_compatibility import check_same_validation
from stacking.runs.saved_run import SavedRun, check_same_outcomes
from stacking.scoring.metrics import get_metric
from stacking.scoring.positive_class import apply_positive_class
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import describe_targets, get_default_metric
from stacking.splitting.folds import Folds
from stacking.tables.column_names import LINE_COLUMN
from stacking.tables.reading import read_cells
from stacking.tables.row_ids import pack_ids


def build_row_numbers(row_count: int) -> pl.Series:
    """Return the IDs of rows that have none."""
    return pl.Series("row", range(row_count))


def is_array_path(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


@dataclass(frozen=True, kw_only=True)
class BlendOptions:
    """The options of `stacking blend`."""

    output_directory: Path
    labels_path: Path | None = None
    sample_path: Path | None = None
    targets: Sequence[str] = ()
    id_names: Sequence[str] = ()
    positive: str | None = None
    metric: str | None = None
    command: str = ""  # recorded in scores.json


@dataclass(frozen=True, kw_only=True)
class BlendMember:
    """A run, or a pair of prediction files from another tool."""

    name: str
    oof_path: Path
    test_path: Path | None
    run: SavedRun | None = None

    @property
    def has_only_arrays(self) -> bool:
        return all(is_array_path(path) for path in (self.oof_path, self.test_path) if path)

    @classmethod
    def from_argument(cls, argument: str) -> BlendMember:
        """Parse a command-line argument: a run directory, or `OOF,TEST` with an optional TEST."""
        if Path(argument).is_dir():
            run = SavedRun.open(Path(argument))
            oof_path = run.directory / MEMBER_DIRECTORY / f"{FINAL_MEMBER}_oof.csv"
            test_path = run.directory / MEMBER_DIRECTORY / f"{FINAL_MEMBER}_test.csv"
            if not oof_path.exists():
                raise StackingError(
                    f"The run {argument} predicts only labels, which cannot be blended. Remove it."
                )
            return cls(
                name=argument,
                oof_path=oof_path,
                test_path=test_path if test_path.exists() else None,
                run=run,
            )
        if argument.count(",") != 1:
            raise StackingError(
                f"The member {argument!r} is neither a run directory nor a pair of files, OOF,TEST."
            )
        oof_name, test_name = argument.split(",")
        return cls(
            name=oof_name, oof_path=Path(oof_name), test_path=Path(test_name) if test_name else None
        )


@dataclass(frozen=True, kw_only=True)
class BlendLabels:
    """The rows that a blend is scored on."""

    ids: pl.Series  # row numbers, unless `has_ids`
    has_ids: bool
    source_rows: np.ndarray  # each row's index in the training table or the file of labels
    table_row_count: int  # of that table, including the rows that are not scored
    outcomes: pl.DataFrame
    scorer: Scorer
    fold: np.ndarray
    metric_setting: str
    positive: str | None  # the positive class, if the user chose it
    reference_run: SavedRun | None = None  # the source of the labels, folds and weights
    unlabelled_ids: Sequence[str] = ()  # a member may include or omit these


def read_labels(members: Sequence[BlendMember], options: BlendOptions) -> BlendLabels:
    """Read the labels from the first run among `members`, or else from the `--truth` file."""
    runs = [member.run for member in members if member.run]
    if runs and options.positive is not None:
        raise StackingError(
            f"--positive is {options.positive!r}, but the run {runs[0].directory} determines the "
            "positive class. Remove --positive, or pass it when fitting the runs."
        )
    if runs:
        return _read_run_labels(runs, options)
    if not (options.labels_path and options.targets):
        raise StackingError(
            "Prediction files need labels. Pass --truth FILE --target COL, and --id COL unless "
            "all are .npy arrays."
        )
    if not options.id_names and not all(member.has_only_arrays for member in members):
        raise StackingError("The rows of prediction tables are matched by ID. Pass --id COL.")
    return _read_label_file(options.labels_path, options)


def _read_run_labels(runs: Sequence[SavedRun], options: BlendOptions) -> BlendLabels:
    reference_run, *other_runs = runs
    metric = reference_run.select_metric(options.metric)
    scored = reference_run.build_scored_predictions(metric)
    for run in other_runs:
        check_same_validation(reference_run, run)
        check_same_outcomes(
            scored.scorer,
            run.align_predictions(reference_run, metric).scorer,
            f"{reference_run.directory} and {run.directory}",
        )
    # A run does not record the unscored rows that follow its last scored one.
    table_row_count = int(reference_run.source_rows.max()) + 1
    if options.labels_path:
        table_row_count = max(table_row_count, len(read_cells(options.labels_path)))
    return BlendLabels(
        ids=reference_run.ids,
        has_ids=reference_run.id_name is not None,
        table_row_count=table_row_count,
        source_rows=reference_run.source_rows,
        outcomes=reference_run.oof.select(target.name for target in scored.scorer.targets),
        scorer=scored.scorer,
        fold=scored.fold,
        metric_setting=metric,
        positive=reference_run.scores.get("positive"),
        reference_run=reference_run,
    )


def _read_label_file(path: Path, options: BlendOptions) -> BlendLabels:
    files = InputFiles(path)
    target_names = [files.find_column(name, "--target") for name in options.targets]
    id_names = [files.find_column(name, "--id") for name in options.id_names]
    text_columns = [
        name for name in files.train_cells.columns if name not in (*target_names, LINE_COLUMN)
    ]
    table = files.read_tables(text_columns, target_names).train
    null_masks = [table[name].is_null() for name in target_names]
    is_unlabelled = table.select(pl.all_horizontal(null_masks)).to_series()
    ids = pack_ids(table.select(id_names)) if id_names else build_row_numbers(len(table))
    unlabelled_ids = normalise_ids(ids.filter(is_unlabelled)).to_list()
    table = table.filter(~is_unlabelled)

    requested_metric = get_metric(options.metric) if options.metric else None
    targets = describe_targets(table, target_names, metric=requested_metric)
    targets = apply_positive_class(targets, table, options.positive, requested_metric)
    metric_setting = options.metric or get_default_metric(targets, table)
    truths = tuple(target.encode_labels(table) for target in targets)
    strata = np.nan_to_num(truths[0]) if targets[0].classes else np.zeros(len(table))
    assignment, _ = Folds(copies=False).assign_rows(table, pl.DataFrame(), strata, seed=0)
    scorer = Scorer(
        metric=get_metric(metric_setting),
        targets=targets,
        truths=truths,
        weight=np.ones(len(table)),
        group=assignment.group_ids,
    )
    return BlendLabels(
        ids=ids.filter(~is_unlabelled),
        has_ids=bool(id_names),
        table_row_count=len(ids),
        source_rows=(~is_unlabelled).arg_true().cast(pl.Int64).to_numpy(),
        outcomes=table.select(target_names),
        scorer=scorer,
        fold=assignment.fold,
        metric_setting=metric_setting,
        positive=options.positive,
        unlabelled_ids=unlabelled_ids,
    )
