"""The expressions that recipes use. Each can be saved without code, and written out as Python."""

import polars as pl

from stacking.serialization.registry import storable_result
from stacking.tables.categories import normalise_categories


@storable_result()
def changed(target: str, current: str) -> pl.Expr:
    """Return whether a target differs from its current value, or missing if the target is missing.

    Parameters
    ----------
    target
        The name of the column with the future value.
    current
        The name of the column with the current value.
    """
    current_value = normalise_categories(pl.col(current))
    target_value = normalise_categories(pl.col(target))
    return pl.when(target_value.is_not_null()).then(target_value.ne_missing(current_value))


@storable_result("pl.col({0!r}) > 0")
def is_positive(name: str) -> pl.Expr:
    return pl.col(name) > 0


@storable_result("pl.col({0!r}) < 0")
def is_negative(name: str) -> pl.Expr:
    return pl.col(name) < 0


@storable_result("pl.col({0!r}) >= {1!r}")
def is_at_least(name: str, bound: float) -> pl.Expr:
    return pl.col(name) >= bound


@storable_result("-pl.col({0!r})")
def negate_column(name: str) -> pl.Expr:
    return -pl.col(name)


@storable_result("pl.col({0!r}).cast(float).clip(0, {1!r})")
def clip_amount(name: str, cap: float | None) -> pl.Expr:
    return pl.col(name).cast(float).clip(0, cap)


@storable_result("pl.col({0!r}).cast(float).clip(0, {2!r}) / pl.max_horizontal({1!r}, 1)")
def compute_severity(amount: str, count: str, cap: float | None) -> pl.Expr:
    """Return the amount per claim, after clipping `amount` to the range from 0 to `cap`."""
    return pl.col(amount).cast(float).clip(0, cap) / pl.max_horizontal(count, 1)


@storable_result("pl.max_horizontal({0!r}, 1)")
def clip_min_one(name: str) -> pl.Expr:
    return pl.max_horizontal(name, 1)


@storable_result("(pl.col({0!r}) > 0) * pl.max_horizontal({1!r}, 1)")
def count_paid_claims(amount: str, count: str) -> pl.Expr:
    """Return the claim count: 0 if `amount` is not positive, and otherwise at least 1."""
    return (pl.col(amount) > 0) * pl.max_horizontal(count, 1)


@storable_result("pl.col({0!r}) * pl.col({1!r})")
def multiply_columns(left: str, right: str) -> pl.Expr:
    return pl.col(left) * pl.col(right)


@storable_result("(pl.col({0!r}) + pl.col({1!r})) / 2")
def average_columns(left: str, right: str) -> pl.Expr:
    return (pl.col(left) + pl.col(right)) / 2


@storable_result("pl.col({0!r}) - pl.col({1!r})")
def subtract_columns(left: str, right: str) -> pl.Expr:
    return pl.col(left) - pl.col(right)


@storable_result("pl.col({0!r}) - pl.min_horizontal({1!r}, pl.col({0!r}) / 2)")
def subtract_at_most_half(left: str, right: str) -> pl.Expr:
    """Return `left - right`, but at least half of `left`: a deviance needs positive predictions."""
    return pl.col(left) - pl.min_horizontal(right, pl.col(left) / 2)


@storable_result("1 / pl.col({0!r}).cast(float).abs()")
def invert_magnitude(name: str) -> pl.Expr:
    return 1 / pl.col(name).cast(float).abs()


@storable_result("pl.col({0!r}).log1p()")
def apply_log1p(name: str) -> pl.Expr:
    return pl.col(name).log1p()


@storable_result("(pl.col({0!r}).exp() - 1).clip(0)")
def apply_expm1(name: str) -> pl.Expr:
    return (pl.col(name).exp() - 1).clip(0)


@storable_result("pl.col({0!r}).dt.{1}().name.suffix(' {1}')")
def extract_date_part(name: str, part: str) -> pl.Expr:
    """Return the month, day, weekday or hour of a date column, under the name "NAME PART"."""
    dates = pl.col(name).dt
    extractors = {
        "month": dates.month,
        "day": dates.day,
        "weekday": dates.weekday,
        # New rows may have dates without a time.
        "hour": pl.col(name).cast(pl.Datetime).dt.hour,
    }
    return extractors[part]().name.suffix(f" {part}")
