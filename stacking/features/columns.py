"""Row-wise features. They read no label and no other row, so they cannot leak."""

from collections.abc import Sequence

import polars as pl


def missing_count(columns: Sequence[str]) -> pl.Expr:
    """Count the missing values in each row, as the column `missing_count`.

    Parameters
    ----------
    columns
        The names of the columns to count in.
    """
    return pl.sum_horizontal(pl.col(name).is_null() for name in columns).alias("missing_count")


def characters(column: str, length: int) -> list[pl.Expr]:
    """Split a string into one column per character, named COLUMN_1, COLUMN_2 and so on.

    Parameters
    ----------
    column
        The name of a string column.
    length
        The number of leading characters. Those past the end of a string are missing.
    """
    return [
        pl.col(column).str.slice(index, 1).replace("", None).alias(f"{column}_{index + 1}")
        for index in range(length)
    ]


def ordered(column: str, levels: Sequence[str]) -> pl.Expr:
    """Replace an ordinal category by its rank, starting at 1.

    Parameters
    ----------
    column
        The name of the categorical column.
    levels
        The categories in ascending order. Any other value becomes missing.
    """
    ranks = list(range(1, len(levels) + 1))
    return pl.col(column).cast(pl.String).replace_strict(list(levels), ranks, default=None)


def band_midpoint(column: str) -> pl.Expr:
    """Replace the label of a numeric interval by the mean of the numbers in it.

    Parameters
    ----------
    column
        The name of a column of labels such as "6-7".

    Examples
    --------
    >>> pl.DataFrame({"age": ["3", "6-7", "10+"]}).select(band_midpoint("age"))["age"].to_list()
    [3.0, 6.5, 10.0]
    """
    bounds = pl.col(column).cast(pl.String).str.extract_all(r"\d+(?:\.\d+)?")
    return bounds.cast(pl.List(pl.Float64)).list.mean()


def censored(column: str, latest: object) -> list[pl.Expr]:
    """Fill in a right-censored column, and add the indicator COLUMN_censored.

    Parameters
    ----------
    column
        The name of a column that is missing where the event has not happened yet.
    latest
        The value that replaces a missing one, such as the last date of observation.
    """
    return [pl.col(column).is_null().alias(f"{column}_censored"), pl.col(column).fill_null(latest)]


def logit(column: str, offset: float = 0.001) -> pl.Expr:
    """Replace a proportion by its log-odds.

    Parameters
    ----------
    column
        The name of a column of values from 0 to 1.
    offset
        The minimum distance from 0 and 1, to which values are clipped first.
    """
    proportion = pl.col(column).clip(offset, 1 - offset)
    return (proportion / (1 - proportion)).log()


def interest(column: str, centre: float, slope: float) -> pl.Expr:
    """Compute a logistic weight from 0 to 1, as the column `interest`.

    Parameters
    ----------
    column
        The name of a numeric column.
    centre
        The value at which the weight is 0.5.
    slope
        The increase in the weight's log-odds per unit of `column`.
    """
    return (1 / (1 + (-slope * (pl.col(column) - centre)).exp())).alias("interest")
