"""A table that is read in batches of rows, so that it need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class LazyBatches:
    """Batches with equal columns and at least one row each. Every iteration reads them again."""

    read_batch: Callable[[int], pl.DataFrame]
    batch_count: int

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.read_batch, range(self.batch_count))

    def __reversed__(self) -> Iterator[pl.DataFrame]:
        return map(self.read_batch, reversed(range(self.batch_count)))

    def map_batches(self, function: Callable[[pl.DataFrame], pl.DataFrame]) -> LazyBatches:
        """Return the batches that `function` makes of these."""
        return LazyBatches(lambda index: function(self.read_batch(index)), self.batch_count)


# A table in memory is a list of one batch.
type Batches = LazyBatches | list[pl.DataFrame]


def enumerate_batches(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield each batch after the index of its first row in the whole table."""
    row_offset = 0
    for batch in batches:
        yield row_offset, batch
        row_offset += len(batch)


def take_first_rows(batches: Batches, row_count: int) -> pl.DataFrame:
    """Return up to `row_count` rows from the start of `batches`."""
    return pl.concat(_read_enough_batches(batches, row_count), how="vertical_relaxed").head(
        row_count
    )


def take_last_rows(batches: Batches, row_count: int) -> pl.DataFrame:
    """Return up to `row_count` rows from the end of `batches`."""
    tables = _read_enough_batches(reversed(batches), row_count)
    return pl.concat(reversed(tables), how="vertical_relaxed").tail(row_count)


def _read_enough_batches(batches: Iterable[pl.DataFrame], row_count: int) -> list[pl.DataFrame]:
    tables = []
    for row_offset, batch in enumerate_batches(batches):
        tables.append(batch)
        if row_offset + len(batch) >= row_count:
            break
    return tables
