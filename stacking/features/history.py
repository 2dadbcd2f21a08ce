"""Window features over the ordered rows of a group. None of them reads a later row."""

from dataclasses import dataclass

import polars as pl

from stacking.core.errors import StackingError
from stacking.tables.validation import to_expression


@dataclass(frozen=True)
class History:
    """A builder of window expressions over a group's rows, up to and including the current row.

    A window reads only the table that it is evaluated on, so pass a group's earlier rows together
    with the rows to predict. Each output is named COLUMN_METHOD, such as `cost_mean`.

    Parameters
    ----------
    group
        The name of the column that identifies a group, such as a customer.
    order
        The name of the column that orders the rows of a group, such as a date. It may have no
        missing values. Numbers within text, as in an ID, are sorted as numbers.

    Examples
    --------
    >>> history = History("customer", order="visit")
    >>> table = pl.DataFrame({"customer": [1, 1, 1], "visit": [3, 1, 2], "cost": [9, 5, 7]})
    >>> table.select(history.previous("cost"), history.mean("cost")).rows()
    [(7, 7.0), (None, 5.0), (5, 6.0)]
    """

    group: str
    order: str

    def previous(self, column: str | pl.Expr, steps: int = 1) -> pl.Expr:
        """Return the value of an earlier row.

        Parameters
        ----------
        column
            A column name or an expression.
        steps
            The lag in rows, at least 1. A lag above 1 is appended to the output name.
        """
        if steps < 1:
            raise StackingError(
                f"History.previous got steps={steps}, but it reads only earlier rows. "
                "Pass 1 or more."
            )
        suffix = "previous" if steps == 1 else f"previous_{steps}"
        return self._build_window(to_expression(column).shift(steps), column, suffix)

    def first(self, column: str | pl.Expr) -> pl.Expr:
        """Return the value of the group's first row.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        return self._build_window(to_expression(column).first(), column, "first")

    def change(self, column: str | pl.Expr) -> pl.Expr:
        """Return the difference from the previous row.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        return self._build_window(to_expression(column).diff(), column, "change")

    def changes(self, column: str | pl.Expr) -> pl.Expr:
        """Count the changes of value up to the current row.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        change_count = _differs_from_previous_row(to_expression(column)).cum_sum()
        return self._build_window(change_count, column, "changes")

    def before_change(self, column: str | pl.Expr) -> pl.Expr:
        """Return the value that the most recent change replaced.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        values = to_expression(column)
        replaced_values = pl.when(_differs_from_previous_row(values)).then(values.shift())
        return self._build_window(replaced_values.forward_fill(), column, "before_change")

    def sum(self, column: str | pl.Expr) -> pl.Expr:
        """Return the cumulative sum, skipping missing values.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        return self._build_window(to_expression(column).fill_null(0).cum_sum(), column, "sum")

    def mean(self, column: str | pl.Expr) -> pl.Expr:
        """Return the cumulative mean, skipping missing values.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        values = to_expression(column)
        cumulative_mean = values.fill_null(0).cum_sum() / values.cum_count()
        return self._build_window(cumulative_mean.fill_nan(None), column, "mean")

    def min(self, column: str | pl.Expr) -> pl.Expr:
        """Return the cumulative minimum, skipping missing values.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        return self._build_window(to_expression(column).cum_min().forward_fill(), column, "min")

    def max(self, column: str | pl.Expr) -> pl.Expr:
        """Return the cumulative maximum, skipping missing values.

        Parameters
        ----------
        column
            A column name or an expression.
        """
        return self._build_window(to_expression(column).cum_max().forward_fill(), column, "max")

    def repeats(self, *columns: str) -> pl.Expr:
        """Count the group's earlier rows that equal the current row in all `columns`.

        Parameters
        ----------
        *columns
            The names of the columns to compare.
        """
        earlier_row_count = pl.col(self.order).rank("min") - 1
        # The rank needs no `order_by`, but `fit_features` accepts only ordered windows.
        window = earlier_row_count.over(self.group, *columns, order_by=self.order)
        return window.alias(f"{'_'.join(columns)}_repeats")

    def _build_window(self, values: pl.Expr, column: str | pl.Expr, suffix: str) -> pl.Expr:
        """Evaluate `values` on each group's ordered rows, under the name COLUMN_SUFFIX."""
        column_name = to_expression(column).meta.output_name()
        return values.over(self.group, order_by=self.order).alias(f"{column_name}_{suffix}")


def _differs_from_previous_row(values: pl.Expr) -> pl.Expr:
    """Return whether a value differs from the previous one. The first row gives false."""
    return values.ne_missing(values.shift()) & (pl.int_range(pl.len()) > 0)
