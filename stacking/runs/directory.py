"""Locking, staging and publishing a run directory.

A run replaces only files that an earlier run wrote, and only after all its own files are staged.
An earlier run with other inputs or results is first moved to a backup directory.
"""

import itertools
import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stacking.core.errors import StackingError, format_values
from stacking.core.hashing import compute_file_hash

# It is published last, so a directory that has this file holds a complete run.
SCORES_FILE = "scores.json"
OOF_FILE = "oof.parquet"
SUBMISSION_FILE = "submission.csv"
REPORT_FILE = "report.html"
STUDY_FILE = "study.py"
MODEL_DIRECTORY = "model"
BOOSTED_MODEL_DIRECTORY = "boosted_model"
MEMBER_DIRECTORY = "members"
REPORT_DATA_DIRECTORY = "report_data"
_MANIFEST_FILE = ".stacking/written.json"
# The entries of scores.json that a repetition of a run leaves unchanged.
_IDENTITY_KEYS = ("data", "seed", "metric_setting", "baseline_is")

# The hashes that each file may have, by relative path. During `publish` a file has two.
type FileManifest = dict[str, list[str]]


@dataclass(frozen=True)
class RunDirectory:
    """A run's output directory. Write files to `staging_directory`, then call `publish`."""

    path: Path

    @property
    def internal_directory(self) -> Path:
        return self.path / ".stacking"

    @property
    def cache_directory(self) -> Path:
        return self.internal_directory / "cache"

    @property
    def staging_directory(self) -> Path:
        return self.internal_directory / "draft"

    def check_replaceable(self, file_names: Collection[str]) -> None:
        """Raise if one of `file_names` exists, and is not a file of an earlier run."""
        run_files = self._find_run_files(file_names)
        user_files = [
            name
            for name in file_names
            if (self.path / name).exists(follow_symlinks=False) and name not in run_files
        ]
        if user_files:
            raise StackingError(
                f"{self.path} has {format_values(user_files)}, which no run wrote, or which was "
                "edited since. Move or rename it, or choose another --out."
            )

    def publish(self, preserved_names: Collection[str] = ()) -> Path | None:
        """Move the staged files in, and remove the earlier run's, except `preserved_names`.

        Return the backup directory of the earlier run, if the staged run does not repeat it.
        """
        staged = _hash_files(self.staging_directory)
        self.check_replaceable(staged)
        previous = self._find_run_files(staged)
        preserved = {
            name: hashes
            for name, hashes in self._read_manifest().items()
            if name in preserved_names and name not in staged
        }
        replaced = {
            name: hashes
            for name, hashes in previous.items()
            if name in staged or name not in preserved_names
        }
        backup_directory = None
        if replaced and not self._is_repetition(replaced, staged):
            backup_directory = self._copy_to_backup(previous)
        # If the process is killed below, the next run must recognise both versions of a file.
        both = {name: replaced.get(name, []) + staged.get(name, []) for name in replaced | staged}
        _write_manifest(self.path, preserved | both)
        (self.path / SCORES_FILE).unlink(missing_ok=True)
        for name in replaced.keys() - staged.keys():
            (self.path / name).unlink(missing_ok=True)
        for name in sorted(staged, key=_get_write_order):
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.staging_directory / name).replace(self.path / name)
        _write_manifest(self.path, preserved | staged)
        return backup_directory

    def _find_run_files(self, planned_names: Collection[str]) -> FileManifest:
        """Return the current hashes of the earlier run's files, except those that a user edited."""
        manifest = self._read_manifest()
        names = list(manifest) or self._list_unrecorded_run_files(planned_names)
        run_files = {}
        for name in filter(self._is_regular_file, names):
            file_hash = compute_file_hash(self.path / name)
            # Nobody edits the binary files, so a change to one is corruption.
            is_binary = name == OOF_FILE or _is_model_file(name) or _is_report_data(name)
            if not manifest or is_binary or file_hash in manifest[name]:
                run_files[name] = [file_hash]
        return run_files

    def _list_unrecorded_run_files(self, planned_names: Collection[str]) -> list[str]:
        """Return the probable files of a finished run whose manifest is absent or corrupt."""
        if not _read_json_object(self.path / SCORES_FILE).keys() >= set(_IDENTITY_KEYS):
            return []
        nested_paths = [
            *self.path.glob(f"{MODEL_DIRECTORY}/*"),
            *self.path.glob(f"{MEMBER_DIRECTORY}/*.csv"),
        ]
        nested_names = [path.relative_to(self.path).as_posix() for path in nested_paths]
        standard_names = [SCORES_FILE, OOF_FILE, SUBMISSION_FILE, REPORT_FILE, STUDY_FILE]
        return [*standard_names, *nested_names, *planned_names]

    def _is_regular_file(self, name: str) -> bool:
        """Return whether `name` is a file in the directory, with no symbolic link or `..`."""
        path = self.path / name
        is_inside = not Path(name).is_absolute() and path.resolve() == self.path.resolve() / name
        return is_inside and path.is_file()

    def _is_repetition(self, previous: FileManifest, staged: FileManifest) -> bool:
        """Return whether the staged run has the inputs, predictions and files of an intact one."""
        manifest = self._read_manifest()
        for name, (file_hash,) in previous.items():
            if file_hash not in manifest.get(name, []):
                return False
            # The names of model files are checksums, which can differ between equal models.
            if name not in staged and not (_is_model_file(name) or _is_report_data(name)):
                return False
            if name in (OOF_FILE, SUBMISSION_FILE) and staged[name] != [file_hash]:
                return False
        previous_scores = _read_json_object(self.path / SCORES_FILE)
        if not previous_scores:
            return OOF_FILE in previous
        staged_scores = _read_json_object(self.staging_directory / SCORES_FILE)
        return all(previous_scores.get(key) == staged_scores.get(key) for key in _IDENTITY_KEYS)

    def _copy_to_backup(self, run_files: FileManifest) -> Path:
        """Copy the earlier run, so that it is complete in one directory at every moment."""
        copy_directory = self.staging_directory / ".backup"
        for name in run_files:
            (copy_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.path / name, copy_directory / name)
        _write_manifest(copy_directory, run_files)
        return copy_directory.move(self._choose_backup_directory())

    def _choose_backup_directory(self) -> Path:
        """Return an unused sibling `NAME.previous-N`, or else a subdirectory `previous-N`."""
        resolved_path = self.path.resolve()
        has_writable_parent = os.access(self.path.parent, os.W_OK)
        if has_writable_parent and not Path.cwd().is_relative_to(resolved_path):
            prefix = f"{self.path}.previous"
        else:
            prefix = str(self.path / "previous")
        candidates = (Path(f"{prefix}-{number}") for number in itertools.count(1))
        return next(path for path in candidates if not path.exists(follow_symlinks=False))

    def _read_manifest(self) -> FileManifest:
        entries = _read_json_object(self.path / _MANIFEST_FILE)
        return {name: hashes for name, hashes in entries.items() if isinstance(hashes, list)}


def _is_model_file(name: str) -> bool:
    return name.startswith((f"{MODEL_DIRECTORY}/", f"{BOOSTED_MODEL_DIRECTORY}/"))


def _is_report_data(name: str) -> bool:
    return name.startswith(f"{REPORT_DATA_DIRECTORY}/")


def _hash_files(directory: Path) -> FileManifest:
    return {
        path.relative_to(directory).as_posix(): [compute_file_hash(path)]
        for path in sorted(directory.rglob("*"))
        if path.is_file()
    }


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object at `path`, or an empty one if it is absent or corrupt."""
    try:
        value = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _write_manifest(run_path: Path, manifest: FileManifest) -> None:
    path = run_path / _MANIFEST_FILE
    path.parent.mkdir(exist_ok=True)
    temporary_path = path.with_suffix(".part")
    temporary_path.write_text(json.dumps(manifest))
    temporary_path.replace(path)


def _get_write_order(name: str) -> int:
    """Order files so that those which mark a complete model or run follow their contents."""
    if name == SCORES_FILE:
        return 2
    if name.endswith("manifest.json"):
        return 1
    return 0


def _check_no_symbolic_links(directory: RunDirectory) -> None:
    """Raise if a write to one of the run's own subdirectories could reach another location."""
    paths = [
        directory.path / MODEL_DIRECTORY,
        directory.path / BOOSTED_MODEL_DIRECTORY,
        directory.path / MEMBER_DIRECTORY,
        directory.path / REPORT_DATA_DIRECTORY,
        directory.internal_directory,
        *directory.internal_directory.glob("*"),
    ]
    links = [str(path) for path in paths if path.is_symlink()]
    if links:
        raise StackingError(
            f"A run does not write through the symbolic link {format_values(links)}. "
            "Remove the link, or choose another --out."
        )


@contextmanager
def open_run_directory(path: Path, planned_names: Collection[str]) -> Iterator[RunDirectory]:
    """Lock `path` for one run. Fail early if a file in `planned_names` cannot be replaced."""
    if path.exists() and not path.is_dir():
        raise StackingError(f"--out is {path}, which is a file. Pass a directory.")
    directory = RunDirectory(path)
    _check_no_symbolic_links(directory)
    directory.check_replaceable(planned_names)
    directory.internal_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory.internal_directory / "lock").acquire(timeout=0)
    except Timeout as error:
        raise StackingError(f"Another run is writing to {path}. Wait, or change --out.") from error
    with lock:
        shutil.rmtree(directory.staging_directory, ignore_errors=True)
        directory.staging_directory.mkdir()
        try:
            yield directory
        finally:
            with suppress(OSError):
                shutil.rmtree(directory.staging_directory)
