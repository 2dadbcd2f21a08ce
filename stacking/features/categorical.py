"""The declaration that a column of numeric codes is categorical."""

from dataclasses import dataclass

import polars as pl

from stacking.serialization.registry import storable
from stacking.tables.categories import normalise_categories


@storable
@dataclass(frozen=True)
class Categorical:
    """A feature that makes a column categorical, so that 7, 7.0 and "7" are one level.

    Parameters
    ----------
    column
        The name of the column, such as a numeric postcode.
    """

    column: str

    @property
    def reads(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return (self.column,)

    def learn(self, table: pl.DataFrame) -> None:
        """Return no state."""

    def apply(self, state: None, table: pl.DataFrame) -> pl.DataFrame:
        """Return the column as strings."""
        return normalise_categories(table[self.column]).to_frame()
