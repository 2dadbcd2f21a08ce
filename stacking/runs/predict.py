"""The `predict` command: predictions for a file, from a saved run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from stacking.related.spec import RelatedTables
from stacking.runs.output_file import check_output_path, write_output_file
from stacking.stacks.blend_model import BlendModel
from stacking.stacks.loading import load
from stacking.stacks.model import Model
from stacking.stacks.streaming import can_predict_in_batches, predict_batches
from stacking.tables.batch_reading import is_large_file, read_cell_batches
from stacking.tables.reading import read_cells


def predict_file(
    run_directory: Path,
    input_path: Path,
    output_path: Path,
    *,
    related_paths: Sequence[Path] = (),
    trust: bool,
    allow_unusable: bool,
    report_warning: Callable[[str], None],
) -> int:
    """Write the run's submission columns for the rows of `input_path`, and return the row count."""
    check_output_path(output_path, input_path, run_directory)
    model = load(run_directory, trust=trust)
    related = _read_related_files(related_paths)
    if can_predict_in_batches(model) and is_large_file(input_path):
        return _stream_predictions(model, input_path, output_path, allow_unusable, report_warning)
    submission, warnings = model.predict_submission(
        read_cells(input_path), input_path.name, allow_unusable, related
    )
    for warning in warnings:
        report_warning(warning)
    write_output_file(submission, output_path, "predict")
    return len(submission)


def _read_related_files(paths: Sequence[Path]) -> RelatedTables:
    if not paths:
        return {}
    # It imports the modules of studies and of run directories, which prediction does not need.
    from stacking.runs.inputs import read_related_cells

    return read_related_cells(paths)


def _stream_predictions(
    model: Model | BlendModel,
    input_path: Path,
    output_path: Path,
    allow_unusable: bool,
    report_warning: Callable[[str], None],
) -> int:
    """Predict with one batch in memory at a time, and return the row count."""
    output_path.parent.mkdir(parents=True, exist_ok=True)
    # The system's temporary directory may be in memory.
    with TemporaryDirectory(dir=output_path.parent, prefix=".stacking-") as directory:
        batches = read_cell_batches(input_path, Path(directory))
        submissions, warnings = predict_batches(model, batches, input_path.name, allow_unusable)
        for warning in warnings:
            report_warning(warning)
        parts = []
        row_count = 0
        for index, submission in enumerate(submissions):
            part_path = Path(directory, f"predictions{index}.parquet")
            submission.write_parquet(part_path)
            parts.append(pl.scan_parquet(part_path, glob=False, hive_partitioning=False))
            row_count += len(submission)
        write_output_file(pl.concat(parts, how="vertical_relaxed"), output_path, "predict")
    return row_count
