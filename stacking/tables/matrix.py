"""The input of learners: a float32 matrix, with categories as codes and NaN for missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from stacking.serialization.registry import storable
from stacking.tables.categories import encode_categories, normalise_categories, normalise_unicode
from stacking.tables.sparse import SparseBlock, is_sparse_column, measure_sparse_width

if TYPE_CHECKING:
    import pandas as pd

_CELLS_PER_CHUNK = 2**20
# A column with more categories may be free text, of which most new values are unknown.
_MAX_PLAIN_CATEGORY_COUNT = 100
_SECONDS_PER_DAY = 86_400


@storable
@dataclass(frozen=True)
class ColumnSpec:
    """The description of one column of a `FeatureMatrix`.

    Attributes
    ----------
    name
        The column name.
    levels
        The categories in the order of their codes, or None for a numeric column.
    monotone_constraint
        1 if predictions may only increase with the column, -1 if they may only decrease, or 0.
    sources
        The names of the columns that it was derived from, if any.
    normalises_unicode
        Whether values match `levels` regardless of how accents and spaces are encoded.
    sparse_width
        The number of matrix columns in a sparse column, or 0 for any other column.
    """

    name: str
    levels: tuple[str, ...] | None = None
    monotone_constraint: int = 0
    sources: tuple[str, ...] = ()
    normalises_unicode: bool = True
    sparse_width: int = 0


@dataclass(frozen=True)
class FeatureMatrix:
    """Rows of learner inputs. `offset` is added to a learner's output on its link scale.

    `original_text` holds the strings of the high-cardinality columns that have unknown categories,
    by column name. Those are missing in `values`, but an estimator that reads text needs them.
    `sparse_blocks` holds the sparse columns, by name. In `values`, each has its number of entries.
    """

    values: np.ndarray
    columns: tuple[ColumnSpec, ...]
    offset: np.ndarray | None = None
    original_text: Mapping[str, pl.Series] = field(default_factory=dict)
    sparse_blocks: Mapping[str, SparseBlock] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> list[str]:
        """The column names."""
        return [column.name for column in self.columns]

    @property
    def categorical_indices(self) -> list[int]:
        """The indices of the categorical columns."""
        return [index for index, column in enumerate(self.columns) if column.levels is not None]

    @property
    def numeric_indices(self) -> list[int]:
        """The indices of the numeric columns."""
        return [index for index, column in enumerate(self.columns) if column.levels is None]

    def get_category_codes(self, column_index: int) -> np.ndarray:
        """Return a categorical column as integers. Missing values get the code after the last."""
        missing_code = len(self.columns[column_index].levels or ())
        codes = self.values[:, column_index]
        return np.where(np.isnan(codes), missing_code, codes).astype(np.int64)

    def take_rows(self, row_indices: np.ndarray) -> FeatureMatrix:
        """Return the rows at `row_indices`, with their offsets."""
        text = {
            name: column.gather(np.arange(len(self))[row_indices])
            for name, column in self.original_text.items()
        }
        return FeatureMatrix(
            self.values[row_indices],
            self.columns,
            offset=self._take_offset(row_indices),
            original_text=text,
            sparse_blocks=self._take_sparse_blocks(row_indices),
        )

    def take_columns(self, column_indices: Sequence[int]) -> FeatureMatrix:
        """Return the columns at `column_indices`, without a copy if that is the whole matrix."""
        if list(column_indices) == list(range(len(self.columns))):
            return self
        columns = tuple(self.columns[index] for index in column_indices)
        return replace(
            self,
            values=self.values.take(column_indices, axis=1),
            columns=columns,
            sparse_blocks=select_sparse_blocks(self, columns),
        )

    def select_columns(self, names: Sequence[str]) -> FeatureMatrix:
        """Return the columns with `names`, in that order."""
        indices_by_name = {name: index for index, name in enumerate(self.names)}
        return self.take_columns([indices_by_name[name] for name in names])

    def take_block(self, row_indices: np.ndarray, names: Sequence[str]) -> FeatureMatrix:
        """Return the named columns at `row_indices`, copying in chunks to limit peak memory."""
        chunk_count = 1 + len(row_indices) * len(self.columns) // _CELLS_PER_CHUNK
        values = np.empty((len(row_indices), len(names)), dtype=np.float32)
        row_chunks = np.array_split(row_indices, chunk_count)
        output_chunks = np.array_split(values, chunk_count)
        for chunk_rows, output_chunk in zip(row_chunks, output_chunks, strict=True):
            chunk = self.take_rows(chunk_rows).select_columns(names)
            output_chunk[:] = chunk.values
        blocks = self._take_sparse_blocks(row_indices)
        return FeatureMatrix(
            values,
            chunk.columns,
            offset=self._take_offset(row_indices),
            sparse_blocks={name: blocks[name] for name in chunk.sparse_blocks},
        )

    def append_columns(self, values: np.ndarray, columns: Sequence[ColumnSpec]) -> FeatureMatrix:
        """Return this matrix with `values` appended as its last columns."""
        if not columns:
            return self
        combined_values = np.concatenate([self.values, values], axis=1, dtype=np.float32)
        return replace(self, values=combined_values, columns=(*self.columns, *columns))

    def to_pandas(self) -> pd.DataFrame:
        """Convert to pandas, with float64 and categorical columns."""
        import pandas as pd

        frame = pd.DataFrame(self.values.astype(np.float64), columns=self.names)
        for index in self.categorical_indices:
            column = self.columns[index]
            codes = np.nan_to_num(self.values[:, index], nan=-1).astype(np.int64)
            frame[column.name] = pd.Categorical.from_codes(codes, column.levels)
            if column.name in self.original_text:
                frame[column.name] = _restore_unknown_categories(
                    frame[column.name], self.original_text[column.name]
                )
        return frame

    def _take_offset(self, row_indices: np.ndarray) -> np.ndarray | None:
        return None if self.offset is None else self.offset[row_indices]

    def _take_sparse_blocks(self, row_indices: np.ndarray) -> dict[str, SparseBlock]:
        return {name: block.take_rows(row_indices) for name, block in self.sparse_blocks.items()}


def select_sparse_blocks(x: FeatureMatrix, columns: Sequence[ColumnSpec]) -> dict[str, SparseBlock]:
    """Return the blocks of `x` that belong to the sparse ones of `columns`, in that order."""
    return {column.name: x.sparse_blocks[column.name] for column in columns if column.sparse_width}


def _restore_unknown_categories(categorical: pd.Series, text: pl.Series) -> pd.Series:
    """Fill the missing values of `categorical` from `text`, appending their categories."""
    unknown = normalise_categories(text).to_pandas().where(categorical.isna())
    return categorical.cat.add_categories(unknown.dropna().unique()).fillna(unknown)


def describe_columns(table: pl.DataFrame) -> tuple[ColumnSpec, ...]:
    """Return a `ColumnSpec` per column. Strings and Enums are categorical, with sorted levels."""
    return tuple(_describe_column(column) for column in table)


def _describe_column(column: pl.Series) -> ColumnSpec:
    if is_sparse_column(column):
        return ColumnSpec(column.name, sparse_width=measure_sparse_width(column))
    if column.dtype not in (pl.String, pl.Enum):
        return ColumnSpec(column.name)
    categories = normalise_categories(column.unique()).drop_nulls()
    return ColumnSpec(column.name, tuple(sorted(set(map(normalise_unicode, categories)))))


def to_matrix(table: pl.DataFrame, columns: Sequence[ColumnSpec]) -> FeatureMatrix:
    """Encode the `columns` of `table`.

    Dates become days since 1970. Infinite values and unknown categories become missing.
    """
    values = np.empty((len(table), len(columns)), dtype=np.float32)
    sparse_blocks = {
        column.name: SparseBlock.from_column(table[column.name], column.sparse_width)
        for column in columns
        if column.sparse_width
    }
    if sparse_blocks:
        table = table.with_columns(pl.col(list(sparse_blocks)).list.len())
    numeric_indices = [index for index, column in enumerate(columns) if column.levels is None]
    if numeric_indices:
        numeric_names = [columns[index].name for index in numeric_indices]
        values[:, numeric_indices] = _encode_numeric_columns(table[numeric_names])
    original_text = {}
    for index, column in enumerate(columns):
        if column.levels is not None:
            text = table[column.name].cast(pl.String)
            codes = encode_categories(
                text, column.levels, normalises_unicode=column.normalises_unicode
            )
            values[:, index] = np.where(codes < 0, np.nan, codes)
            if len(column.levels) > _MAX_PLAIN_CATEGORY_COUNT and (codes < 0).any():
                original_text[column.name] = text
    values[np.isinf(values)] = np.nan
    return FeatureMatrix(
        values, tuple(columns), original_text=original_text, sparse_blocks=sparse_blocks
    )


def _encode_numeric_columns(table: pl.DataFrame) -> np.ndarray:
    if any(dtype.is_temporal() for dtype in table.dtypes):
        days_since_epoch = pl.col(pl.Date, pl.Datetime).dt.epoch("s") / _SECONDS_PER_DAY
        table = table.with_columns(days_since_epoch).select(pl.all().to_physical())
    if len(table) == 1:  # a cast of the frame takes longer than predicting the row
        with np.errstate(over="ignore"):
            return np.array(table.rows(), dtype=np.float32)
    return table.cast(pl.Float32).to_numpy()
