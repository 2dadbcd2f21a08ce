"""Categories: one normalised string per value, whatever its data type, and integer codes."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

_UNKNOWN_CODE = -1
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
# `normalise_categories` leaves such text unchanged.
_PLAIN_CATEGORY_PATTERN = re.compile(r"[\w-]+(?: [\w-]+)*")
_UNICODE_SPACE_PATTERN = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def normalise_categories[Values: (pl.Series, pl.Expr)](values: Values) -> Values:
    """Convert values to strings, so that 1, 1.0 and " 1" are one category.

    >>> normalise_categories(pl.Series([1.0, 2.5, None])).to_list()
    ['1', '2.5', None]
    """
    text = values.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "${1}")
    return text.replace("", None)


def normalise_unicode(text: str) -> str:
    """Compose accents, and replace non-breaking and typographic spaces by plain spaces."""
    if text.isascii():
        return text
    return _UNICODE_SPACE_PATTERN.sub(" ", unicodedata.normalize("NFC", text))


def get_sorted_categories(values: pl.Series) -> dict[str, Any]:
    """Map each normalised category to its first original value.

    The order is numeric if all categories are numbers, and otherwise lexicographic.
    """
    values = values.unique(maintain_order=True)
    if values.dtype.is_temporal():
        values = values.cast(pl.String)
    categories = pl.DataFrame({"text": normalise_categories(values), "value": values}).drop_nulls()
    keys = pl.Series(map(normalise_unicode, categories["text"]), dtype=pl.String)
    categories = categories.filter(keys.is_first_distinct()).sort("text")
    numeric_values = categories["text"].cast(pl.Float64, strict=False)
    if not numeric_values.has_nulls():
        categories = categories.sort(numeric_values, maintain_order=True)
    return dict(categories.iter_rows())


def encode_categories(
    values: pl.Series, levels: tuple[str, ...], *, normalises_unicode: bool = True
) -> np.ndarray:
    """Return each value's index in `levels`: NaN if it is missing, and -1 if it is unknown.

    A value without an exact match is matched after `normalise_unicode`, if `normalises_unicode`
    is true, and then case-insensitively, with true and false as 1 and 0.

    >>> encode_categories(pl.Series(["b", " A", "c", None]), ("a", "b")).tolist()
    [1.0, 0.0, -1.0, nan]
    """
    enum_type, codes_by_category = _build_code_table(levels, normalises_unicode)
    if len(values) == 1 and (values.dtype == pl.String or values.dtype.is_integer()):
        # One value is looked up without polars' queries, unless it may need to be normalised.
        category = None if values[0] is None else str(values[0])
        if category is None or _PLAIN_CATEGORY_PATTERN.fullmatch(category):
            code = _get_code(category, codes_by_category, normalises_unicode)
            return np.array([code], dtype=np.float64)
    if values.dtype in (pl.String, enum_type):
        exact_matches = values.cast(enum_type, strict=False)
        if exact_matches.null_count() == values.null_count():
            return exact_matches.to_physical().to_numpy().astype(np.float64)
    distinct_values = values.unique()
    distinct_codes = [
        _get_code(category, codes_by_category, normalises_unicode)
        for category in normalise_categories(distinct_values)
    ]
    codes = values.replace_strict(distinct_values, pl.Series(distinct_codes, dtype=pl.Float64))
    return codes.to_numpy().astype(np.float64)


def _get_code(
    category: str | None, codes_by_category: dict[str, int], normalises_unicode: bool
) -> int | None:
    if category is None:
        return None
    if normalises_unicode and category not in codes_by_category:
        category = normalise_unicode(category)
    if category in codes_by_category:
        return codes_by_category[category]
    return codes_by_category.get(_to_case_insensitive_key(category), _UNKNOWN_CODE)


def _to_case_insensitive_key(category: str) -> str:
    key = category.casefold()
    return _BOOLEAN_DIGITS.get(key, key)


@lru_cache(maxsize=256)
def _build_code_table(
    levels: tuple[str, ...], normalises_unicode: bool
) -> tuple[pl.Enum, dict[str, int]]:
    """Return the Enum of `levels`, and their codes by exact and by normalised key."""
    exact_codes = {level: code for code, level in enumerate(levels)}
    if normalises_unicode:
        unicode_codes = {normalise_unicode(level): code for level, code in exact_codes.items()}
        exact_codes = unicode_codes | exact_codes
    inexact_codes = {_to_case_insensitive_key(level): code for level, code in exact_codes.items()}
    return pl.Enum(levels), inexact_codes | exact_codes


def to_label_column(codes: np.ndarray, levels: tuple[str, ...]) -> pl.Series:
    """Return the `levels` at `codes` as an Enum, the data type of predicted labels in a stack."""
    return _build_label_column(tuple(levels)).gather(codes.astype(np.int64))


@lru_cache(maxsize=256)
def _build_label_column(levels: tuple[str, ...]) -> pl.Series:
    return pl.Series(levels, dtype=pl.Enum(levels))


def compute_dense_codes(values: pl.Series) -> np.ndarray:
    """Number the distinct values from 0 in sorted order. Each missing value gets its own number."""
    codes = values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    is_missing = codes < 0
    codes[is_missing] = codes.max(initial=-1) + 1 + np.arange(is_missing.sum())
    return codes
