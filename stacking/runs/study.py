"""Studies: a data set's input files and its recipes."""

import runpy
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from importlib.metadata import EntryPoint, entry_points
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import Any

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.runs.directory import STUDY_FILE
from stacking.stacks.stack import Stack
from stacking.tables.parsing import ParseOptions

_TEMPORARY_PACKAGE_NAME = "_user_study"

type TableBuilder = Callable[..., Mapping[str, pl.DataFrame]]


@dataclass(frozen=True)
class InputTables:
    """The input tables of a run, as the `read` function of a `Study` returns them.

    Parameters
    ----------
    train
        The training rows.
    test
        The rows to predict, before the stack's `reshape`.
    sample
        A sample submission, which sets the columns and the row order of the submission.
    extra
        Additional training rows, which are never scored.
    related
        The tables that the stack's `related` declares, by name. They also cover `test`.
    parse_options
        The number and date formats (decimal comma, day first) for ambiguous text in `test`.
    test_name
        The name of `test` in error messages.
    id_cells
        The input text of the ID columns that are parsed in `train`, for the out-of-fold files.
    """

    train: pl.DataFrame
    test: pl.DataFrame | None = None
    sample: pl.DataFrame | None = None
    extra: pl.DataFrame | None = None
    _: KW_ONLY
    related: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    parse_options: ParseOptions = field(default_factory=ParseOptions)
    test_name: str = "The test file"
    id_cells: pl.DataFrame | None = None


@dataclass(frozen=True)
class Study:
    """The input files and the recipes for a data set, which `stacking run` executes.

    A recipe is a function that returns a `Stack`. It receives those of `table`, `test`, `effort`
    and `time_limit` that it declares as parameters.

    Parameters
    ----------
    name
        The study's name. The default run directory is `runs/NAME`.
    best
        The default recipe.
    reference
        A second recipe, selected by `--recipe reference`.
    about
        A one-line description for `stacking list`.
    data
        The data directory, relative to the study's file. `--data` overrides it.
    train
        The name of the training file in the data directory.
    test
        The name of the file of rows to predict.
    sample
        The name of the sample submission.
    extra
        The name of a file of additional training rows, which are never scored.
    related
        The names of the related files. Each one's name up to its first dot is that of a `Related`.
    read
        A function from the data directory to `InputTables`. It replaces the file names.
    simulate
        A function that writes simulated input files to a directory. It runs if there is no data.
    tables
        For a recipe's name, a function that returns additional tables for the run directory, by
        name. It receives those of `table`, `test`, `model`, `seed` and `workers` that it declares.
    bare
        Whether to use test.csv and sample_submission.csv if they exist, instead of `test`,
        `sample` and `extra`. It is set for a file that defines only `recipe()`.
    """

    name: str
    best: Callable[..., Stack]
    reference: Callable[..., Stack] | None = None
    _: KW_ONLY
    about: str = ""
    data: str | Path | None = None
    train: str = "train.csv"
    test: str | None = None
    sample: str | None = None
    extra: str | None = None
    related: Sequence[str] = ()
    read: Callable[[Path], InputTables] | None = None
    simulate: Callable[[Path], None] | None = None
    tables: Mapping[str, TableBuilder] = field(default_factory=dict)
    bare: bool = False

    @property
    def recipes(self) -> dict[str, Callable[..., Stack]]:
        """The recipes that the study defines, by name."""
        if self.reference is None:
            return {"best": self.best}
        return {"best": self.best, "reference": self.reference}

    def get_recipe(self, name: str) -> Callable[..., Stack]:
        """Return the recipe that `--recipe` names."""
        if name not in self.recipes:
            raise StackingError(
                f"The study {self.name!r} has no recipe {name!r}. "
                f"Pass one of {format_values(self.recipes)} as --recipe."
            )
        return self.recipes[name]


def accepts_parameter(function: Callable[..., Any], name: str) -> bool:
    """Return whether `function` declares a parameter called `name`."""
    return name in signature(function).parameters


def call_with_accepted_arguments(function: Callable[..., Any], **arguments: Any) -> Any:
    """Call `function` with those of `arguments` that it declares as parameters."""
    accepted = {
        name: value for name, value in arguments.items() if accepts_parameter(function, name)
    }
    return function(**accepted)


def get_built_in_studies() -> dict[str, EntryPoint]:
    """Return the entry points of the group `stacking.studies`, which any package can extend."""
    return {
        entry_point.name: entry_point
        for entry_point in sorted(entry_points(group="stacking.studies"))
    }


def find_study(name: str) -> Study:
    """Return the built-in study called `name`, or the study in that file or directory."""
    built_in_studies = get_built_in_studies()
    if name in built_in_studies:
        return built_in_studies[name].load()
    path = Path(name, STUDY_FILE) if Path(name).is_dir() else Path(name)
    if not path.is_file():
        raise StackingError(
            f"There is no study {name!r}. Pass a Python file, a directory with {STUDY_FILE}, "
            f"or one of {', '.join(built_in_studies)}."
        )
    return _load_study_file(path)


def _load_study_file(path: Path) -> Study:
    try:
        namespace = _execute_study_file(path)
    except StackingError:
        raise
    except Exception as error:
        raise build_user_code_error(error, path) from error
    study = namespace.get("study")
    if not isinstance(study, Study):
        if not callable(namespace.get("recipe")):
            raise StackingError(
                f"{path} defines neither `study = Study(...)` nor `recipe()`. Add one of them."
            )
        study = Study(path.stem, namespace["recipe"], bare=True)
    if study.simulate and study.data is None:
        return study
    # `data` is relative to the file, so that the two can be moved together.
    return replace(study, data=path.parent / (study.data or ""))


def _execute_study_file(path: Path) -> dict[str, Any]:
    """Execute `path` in a temporary package, so that it can import its siblings relatively.

    The package is then unloaded, so a saved model stores the code itself and not its location.
    """
    package = ModuleType(_TEMPORARY_PACKAGE_NAME)
    package.__path__ = [str(path.parent)]
    sys.modules[package.__name__] = package
    previous_setting = sys.dont_write_bytecode
    # Cached bytecode would hide an edit that keeps a file's size and its time in seconds.
    sys.dont_write_bytecode = True
    try:
        return runpy.run_path(str(path), run_name=f"{package.__name__}.__study__")
    finally:
        sys.dont_write_bytecode = previous_setting
        sys.path_importer_cache.pop(str(path.parent), None)
        for name in list(sys.modules):
            if name.partition(".")[0] == package.__name__:
                del sys.modules[name]


def build_user_code_error(error: Exception, path: Path) -> StackingError:
    """Convert an exception from the user's file `path` or a sibling to an error with its line."""
    frames = traceback.extract_tb(error.__traceback__)
    directory = path.absolute().parent
    locations = [
        f"{path.with_name(Path(frame.filename).name)}, line {frame.lineno}"
        for frame in frames
        if frame.filename.endswith(".py") and Path(frame.filename).absolute().parent == directory
    ]
    location = locations[-1] if locations else str(path)
    return StackingError(f"{location}: {type(error).__name__}: {error}")
