"""Reading a run's input files. IDs and labels keep their exact text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from stacking.core.errors import StackingError
from stacking.core.limits import check_column_count
from stacking.related.spec import RelatedTables
from stacking.runs.study import InputTables, Study
from stacking.stacks.stack import Stack
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import LINE_COLUMN, find_column_name, has_column, normalise_name
from stacking.tables.parsing import ParseOptions
from stacking.tables.reading import read_cells
from stacking.tables.schema import infer_types

_NUMERIC_DATE_PATTERN = r"^\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"


@dataclass(frozen=True)
class InputFiles:
    """The paths of a run's input files, with a cache so that each is read and parsed once."""

    train: Path
    test: Path | None = None
    sample: Path | None = None
    extra: Path | None = None
    related: Sequence[Path] = ()
    # The parsed training table, by the set of columns that were left as text.
    _parse_cache: dict[frozenset[str], tuple[pl.DataFrame, ParseOptions]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def from_study(cls, study: Study, data_directory: Path) -> InputFiles:
        """Return the files that `study` names in `data_directory`."""
        if study.bare:
            test = data_directory / "test.csv"
            sample = data_directory / "sample_submission.csv"
            return cls(
                train=data_directory / study.train,
                test=test if test.exists() else None,
                sample=sample if sample.exists() else None,
            )
        return cls(
            train=data_directory / study.train,
            test=data_directory / study.test if study.test else None,
            sample=data_directory / study.sample if study.sample else None,
            extra=data_directory / study.extra if study.extra else None,
            related=[data_directory / name for name in study.related],
        )

    @property
    def paths(self) -> list[Path]:
        paths = (self.train, self.test, self.sample, self.extra, *self.related)
        return [path for path in paths if path]

    @cached_property
    def train_cells(self) -> pl.DataFrame:
        return read_cells(self.train)

    @cached_property
    def test_cells(self) -> pl.DataFrame | None:
        return read_cells(self.test) if self.test else None

    @cached_property
    def sample_cells(self) -> pl.DataFrame | None:
        return read_cells(self.sample) if self.sample else None

    @cached_property
    def extra_cells(self) -> pl.DataFrame | None:
        return read_cells(self.extra) if self.extra else None

    @cached_property
    def related_cells(self) -> RelatedTables:
        return read_related_cells(self.related)

    def is_related_column(self, name: str) -> bool:
        """Return whether `name` refers to a related table, and not to a training column."""
        return not has_column(self.train_cells, name) and any(
            name.startswith(f"{table_name}.") or has_column(table, name)
            for table_name, table in self.related_cells.items()
        )

    def find_column(self, name: str, flag: str) -> str:
        """Return the training column that matches `name`, the value of the option `flag`."""
        columns = self.train_cells.columns
        return find_column_name(name, columns, self.train.name, f"which {flag} names")

    def read_tables(
        self,
        text_columns: Sequence[str] = (),
        label_columns: Sequence[str] = (),
        task: str | None = None,
    ) -> InputTables:
        """Read all files, and infer the column types of the training table.

        `text_columns` stay text. So do `label_columns`, if parsing would alter their labels.
        """
        train, parse_options = self._parse_train(frozenset(self._match_columns(text_columns)))
        train = train.with_columns(
            _preserve_label_text(self.train_cells[name], train[name], task)
            for name in self._match_columns(label_columns)
        )
        return InputTables(
            train=train,
            test=self.test_cells,
            sample=self.sample_cells,
            extra=self.extra_cells,
            related=self.related_cells,
            parse_options=parse_options,
            test_name=self.test.name if self.test else "",
        )

    def read_stack_tables(self, stack: Stack) -> InputTables:
        """Read all files, with the IDs, groups and labels of `stack` in their exact text."""
        parsed_ids = [
            name
            for name in stack.id_columns
            if name in (*stack.id_features, stack.folds.time) and self.can_parse_column(name)
        ]
        text_columns = [name for name in stack.id_columns if name not in parsed_ids]
        # A time column orders the folds even if it is no feature.
        ignored_columns = [name for name in stack.ignore if name != stack.folds.time]
        text_columns += filter(None, [stack.folds.group, *ignored_columns])
        text_columns += [*stack.text_columns, *stack.categorical_columns]
        current_columns = [change.current for change in stack.changes.values()]
        tables = self.read_tables(text_columns, [*stack.outcomes, *current_columns], stack.task)
        id_cells = [
            self.train_cells[self.find_column(name, "--id")].alias(name) for name in parsed_ids
        ]
        return replace(tables, id_cells=pl.DataFrame(id_cells))

    def can_parse_column(self, name: str) -> bool:
        """Return whether the training file has `name`, without stray text among its numbers.

        Such text is valid in an ID. Dates count as parsable, since other columns may determine
        their format, and an error in them must be reported.
        """
        cells = self.train_cells.select(self._match_columns([name]))
        if not cells.width:
            return False
        try:
            infer_types(cells)
        except StackingError:
            return cells.to_series().drop_nulls().head(1).str.contains(_NUMERIC_DATE_PATTERN).all()
        return True

    def _match_columns(self, names: Sequence[str]) -> set[str]:
        """Return the training columns that match `names` case-insensitively."""
        columns = {normalise_name(name): name for name in self.train_cells.columns}
        return {columns[key] for key in map(normalise_name, names) if key in columns}

    def _parse_train(self, text_columns: frozenset[str]) -> tuple[pl.DataFrame, ParseOptions]:
        for cached_text_columns, (table, parse_options) in self._parse_cache.items():
            if cached_text_columns <= text_columns:
                text = [self.train_cells[name] for name in text_columns]
                return table.with_columns(text), parse_options
        used_columns = set(self.train_cells.columns) - {LINE_COLUMN, *text_columns}
        check_column_count(len(used_columns), self.train.name)
        parsed = infer_types(self.train_cells, self.train.name, text_columns=text_columns)
        self._parse_cache[text_columns] = parsed
        return parsed


def read_related_cells(paths: Sequence[Path]) -> RelatedTables:
    """Read the related files without parsing them, by their names up to the first dot."""
    tables = {}
    for path in paths:
        name = path.name.partition(".")[0]
        if name in tables:
            raise StackingError(f"--related has two files called {name!r}. Rename or remove one.")
        tables[name] = read_cells(path)
    return tables


def _preserve_label_text(cells: pl.Series, parsed: pl.Series, task: str | None) -> pl.Series:
    """Return `parsed`, or the text of `cells` if it has labels such as 0011002, +1 or a date."""
    if cells.dtype != pl.String or parsed.dtype == pl.String:
        return parsed
    text = cells.set(parsed.is_null(), None)
    has_leading_zeros = text.str.contains(r"^0\d+$").any()
    is_signed_binary = text.str.starts_with("+").any() and parsed.drop_nulls().n_unique() == 2
    merges_classes = (
        task == "multiclass" and normalise_categories(text).n_unique() > parsed.n_unique()
    )
    if has_leading_zeros or is_signed_binary or merges_classes or parsed.dtype.is_temporal():
        return text
    return parsed
