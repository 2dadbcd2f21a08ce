"""Finding the test columns by which a sample submission identifies its rows."""

from collections.abc import Collection, Sequence

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.runs.id_matching import normalise_ids
from stacking.stacks.submission import JoinedId
from stacking.tables.column_names import LINE_COLUMN, normalise_name

_SEPARATORS = ("_", "-", " ", "|", ":", "/", ".", "#", "+", ",", ";", "__", " - ", "_x_", " X ")
_MAX_JOINED_COLUMN_COUNT = 6
# Columns are screened on this many test rows, before all rows are compared.
_SCREENING_ROW_COUNT = 100


def find_sample_keys(
    sample: pl.DataFrame,
    test: pl.DataFrame,
    output_names: Collection[str],
    id_names: Sequence[str] = (),
) -> list[str]:
    """Return the columns of `test` that `sample` has, or that it joins into one ID column.

    The `output_names` are predicted, so they are no keys even if `test` has them. The order of
    `id_names`, the known ID columns, resolves an ambiguous join.
    """
    sample = sample.drop(LINE_COLUMN, strict=False)
    if sample.width < 2:
        return []
    output_keys = set(map(normalise_name, output_names))
    test = test.select(
        name
        for name in test.columns
        if name != LINE_COLUMN and normalise_name(name) not in output_keys
    )
    test_names = {normalise_name(name): name for name in test.columns}
    leading_names = [test_names[key] for key in map(normalise_name, id_names) if key in test_names]
    test = test.select(*dict.fromkeys([*leading_names, *test.columns]))
    key_names = []
    for index, column in enumerate(sample):
        name = test_names.get(normalise_name(column.name))
        # A class may have a feature's name. Its placeholders are not that feature's values.
        if name and (index == 0 or _has_values_of(column, test[name])):
            key_names.append(name)
    if key_names:
        return key_names[: sample.width - 1]
    id_name = find_unnamed_id_column(sample, output_keys)
    if id_name is None or are_row_numbers(sample[id_name]):
        return []
    joined_id = find_joined_id(sample[id_name], test)
    return list(joined_id.columns) if joined_id else []


def find_unnamed_id_column(sample: pl.DataFrame, output_keys: Collection[str]) -> str | None:
    """Return the column with the most distinct values, apart from outputs and probabilities.

    `output_keys` are the normalised names of the columns that can be predicted.
    """
    columns = [column for column in sample if normalise_name(column.name) not in output_keys]
    if sample.width < 2 or not columns:
        return None
    column = max(columns, key=lambda column: (not is_fractional(column).any(), column.n_unique()))
    is_mostly_distinct = column.n_unique() > len(column) / 2
    return column.name if is_mostly_distinct or column.name == sample.columns[0] else None


def is_fractional(cells: pl.Series) -> pl.Series:
    """Return a mask of the `cells` that hold a number with a fractional part."""
    return (cells.cast(pl.String).cast(pl.Float64, strict=False) % 1 != 0).fill_null(False)


def are_row_numbers(sample_ids: pl.Series) -> bool:
    """Return whether `sample_ids` are consecutive integers."""
    row_numbers = sample_ids.cast(pl.Int64, strict=False)
    return not row_numbers.has_nulls() and bool((row_numbers.diff() == 1).all())


def find_joined_id(sample_ids: pl.Series, test: pl.DataFrame) -> JoinedId | None:
    """Return the columns of `test`, and the separator, that give `sample_ids` when joined.

    The result has one column if `sample_ids` are a column of `test` under another name.
    """
    sample_ids = normalise_ids(sample_ids)
    screening_rows = test.head(_SCREENING_ROW_COUNT)
    id_set = set(sample_ids)
    for column in screening_rows:
        if set(normalise_ids(column)) <= id_set and _has_same_ids(test[column.name], sample_ids):
            return JoinedId((column.name,), "")
    for separator in _SEPARATORS:
        if not sample_ids.str.contains(separator, literal=True).all():
            continue
        sequences = _screen_column_sequences(sample_ids, screening_rows, separator)
        candidates = [JoinedId(names, separator) for names in sequences]
        matches = [
            joined_id
            for joined_id in candidates
            if _has_same_ids(joined_id.build_column(test), sample_ids)
        ]
        if matches:
            return _select_joined_id(matches, sample_ids, test)
    return None


def _select_joined_id(
    matches: Sequence[JoinedId], sample_ids: pl.Series, test: pl.DataFrame
) -> JoinedId:
    """Select the join that has the sample's row order, or else the column order of `test`.

    Several joins match if two columns have the same values, as stores and departments may.
    """
    if len(matches) == 1:
        return matches[0]
    for joined_id in matches:
        if normalise_ids(joined_id.build_column(test)).equals(sample_ids):
            return joined_id
    for joined_id in matches:
        if list(joined_id.columns) == sorted(joined_id.columns, key=test.columns.index):
            return joined_id
    joins = [joined_id.separator.join(joined_id.columns) for joined_id in matches]
    raise StackingError(
        f"The sample's IDs could be any of {format_values(joins)}. Pass --id once for each column, "
        "in the order in which they are joined."
    )


def _screen_column_sequences(
    sample_ids: pl.Series, rows: pl.DataFrame, separator: str
) -> Sequence[tuple[str, ...]]:
    """Return the sequences of columns whose joined values in `rows` are all among `sample_ids`."""
    # A value may contain the separator, as a date does, so every occurrence may end a column.
    parts = sample_ids.str.split(separator)
    part_counts = range(1, parts.list.len().to_numpy().max() + 1)
    prefixes = pl.concat(parts.list.head(count).list.join(separator) for count in part_counts)
    prefix_set = set(prefixes.unique())
    id_set = set(sample_ids)
    matches = []
    sequences: list[tuple[str, ...]] = [()]
    for _ in range(_MAX_JOINED_COLUMN_COUNT):
        extensions = [
            (*names, name) for names in sequences for name in rows.columns if name not in names
        ]
        sequences = []
        for names in extensions:
            joined_values = set(JoinedId(names, separator).build_column(rows))
            if len(names) > 1 and joined_values <= id_set:
                matches.append(names)
            elif joined_values <= prefix_set:
                sequences.append(names)
    return matches


def _has_same_ids(cells: pl.Series, normalised_ids: pl.Series) -> bool:
    return normalise_ids(cells).sort().equals(normalised_ids.sort())


def _has_values_of(sample_column: pl.Series, test_column: pl.Series) -> bool:
    """Return whether `sample_column` has most of the distinct values of `test_column`."""
    test_values = normalise_ids(test_column).unique()
    shared_count = test_values.is_in(normalise_ids(sample_column).implode()).sum()
    return bool(shared_count > len(test_values) / 2)
