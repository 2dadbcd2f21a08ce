"""The file of `--out` that `predict` and `explain` write, without replacing a user's data."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from stacking.core.errors import StackingError
from stacking.core.hashing import compute_file_hash, compute_hash
from stacking.core.user_state import get_state_directory
from stacking.tables.reading import PARQUET_SUFFIXES

_UNSUPPORTED_SUFFIXES = (".gz", ".zip", ".zst", ".z", ".xlsx", ".xls", ".json", ".html")
_RECORD_DIRECTORY_NAMES = {"predict": "predictions", "explain": "explanations"}


def write_output_file(table: pl.DataFrame | pl.LazyFrame, output_path: Path, command: str) -> None:
    """Write `table` atomically. Replace only an empty file, or an earlier output of `command`.

    A file of labels or a sample submission has the same columns as predictions, so the output is
    recognised by its hash, which is recorded in the user's state directory.
    """
    output_path.parent.mkdir(parents=True, exist_ok=True)
    record_directory = get_state_directory() / _RECORD_DIRECTORY_NAMES[command]
    record_path = record_directory / compute_hash(str(output_path.resolve()))
    with TemporaryDirectory(dir=output_path.parent) as staging_directory:
        staged_path = Path(staging_directory, output_path.name)
        if output_path.suffix.lower() in PARQUET_SUFFIXES:
            table.lazy().sink_parquet(staged_path)
        else:
            table.lazy().sink_csv(staged_path)
        staged_hash = compute_file_hash(staged_path)
        if output_path.exists() and output_path.stat().st_size:
            existing_hash = compute_file_hash(output_path)
            if existing_hash == staged_hash:
                return
            if not record_path.exists() or record_path.read_text() != existing_hash:
                raise StackingError(
                    f"--out is {output_path}, which `stacking {command}` did not write, or which "
                    "was edited since. Pass another file name, or move that file first."
                )
        staged_path.replace(output_path)
    record_path.parent.mkdir(exist_ok=True)
    record_path.write_text(staged_hash)


def check_output_path(output_path: Path, input_path: Path, run_directory: Path) -> None:
    """Raise if `output_path` cannot be an output file, before any work is done."""
    if output_path.is_dir():
        raise StackingError(f"--out is {output_path}, which is a directory. Pass a file name.")
    if output_path.exists() and not output_path.is_file():
        raise StackingError(
            f"--out is {output_path}, which is a device or a pipe. Pass a file name."
        )
    if output_path.exists() and input_path.exists() and output_path.samefile(input_path):
        raise StackingError(f"--out is {output_path}, which is the input. Pass another file name.")
    if output_path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise StackingError(f"--out is {output_path}. Pass a name that ends in .csv or .parquet.")
    if output_path.resolve() == (run_directory / "oof.parquet").resolve():
        raise StackingError(
            f"--out is {output_path}, which is part of the run. Pass another file name."
        )
