"""Parsing of numbers and Booleans from text, with detection of ambiguous formats."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from stacking.core.errors import format_values
from stacking.serialization.registry import storable

# These mean "missing" only among numbers and dates. In text they are categories: NA is Namibia.
MISSING_VALUE_MARKERS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "null",
    "none",
    "?",
    "-",
    ".",
    "\\n",
    "<na>",
    "#div/0!",
    "#name?",
    "#null!",
    "#num!",
    "#ref!",
    "#value!",
]
# A number such as 1.234, whose point may be a thousands separator.
GROUPED_THOUSANDS_PATTERN = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_NUMBER_PATTERN_TEMPLATE = (
    r"^[+-]?"
    r"(?:(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    r"(?:[eE][+-]?\d+)?$"
)
_POSSIBLE_INTEGER_PATTERN = rf"^[+-]?\d+$|{GROUPED_THOUSANDS_PATTERN}"
_CURRENCY_PATTERN = r"\p{Sc}|^(?:EUR|USD|GBP|CHF)|(?:EUR|USD|GBP|CHF)$"
_SPACE_OR_APOSTROPHE_GROUPING_PATTERN = r"(\d)[\s'\u{2019}](\d{3})"
# Parentheses, a Unicode minus sign, or a trailing hyphen.
_NEGATIVE_NUMBER_PATTERN = r"^\((.+)\)$|^\u{2212}(.+)$|^(.*\d)-$"
_PREFIX_LENGTH = 100


@storable
@dataclass(frozen=True)
class ParseOptions:
    """The number and date formats of a file. None means that no cell determines a format.

    Attributes
    ----------
    decimal_comma, day_first
        The formats on which the file's columns agree.
    column_formats
        Each parsed column's name, and whether it has decimal commas or the day first.
    placeholders
        Column names, each with the lowercase words that stand for missing values in it.
    """

    decimal_comma: bool | None = None
    day_first: bool | None = None
    column_formats: tuple[tuple[str, bool | None], ...] = ()
    placeholders: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def get_file_format(self, is_temporal: bool) -> bool | None:
        """Return whether the file's dates, or else its numbers, use the alternative format."""
        return self.day_first if is_temporal else self.decimal_comma

    def describe_placeholders(self) -> list[str]:
        """Return a note for each column in which words were read as missing values."""
        return [
            f"Read {format_values(words)} in {name!r} as missing values."
            for name, words in self.placeholders
        ]


@dataclass(frozen=True)
class ParseCandidates:
    """A text column parsed in two formats. A cell that a format cannot parse is null.

    The default format has a decimal point, or the month first. The alternative format has a decimal
    comma, or the day first.
    """

    text: pl.Series
    default_values: pl.Series
    alternative_values: pl.Series

    @property
    def is_temporal(self) -> bool:
        """Whether the values are dates."""
        return self.default_values.dtype.is_temporal()

    @cached_property
    def prefers_alternative(self) -> bool | None:
        """Whether the alternative format parses more cells than the default, or None for a tie."""
        difference = self.default_values.null_count() - self.alternative_values.null_count()
        return None if difference == 0 else difference > 0

    def select_values(self, alternative_on_tie: bool | None = None) -> pl.Series:
        """Return the values of the format that parses more cells."""
        use_alternative = self.prefers_alternative
        if use_alternative is None:
            use_alternative = alternative_on_tie
        return self.alternative_values if use_alternative else self.default_values

    def find_unparsed_rows(self) -> pl.Series:
        """Return the indices of the non-missing cells that the better format cannot parse."""
        values = self.select_values()
        if values.null_count() == self.text.null_count():
            return pl.Series(dtype=pl.UInt32)
        return (self.text.is_not_null() & values.is_null()).arg_true()

    def find_ambiguous_rows(self) -> pl.Series:
        """Return the indices of the cells on which the formats disagree, if neither is better."""
        is_tie = self.prefers_alternative is None
        return (self.default_values.ne_missing(self.alternative_values) & is_tie).arg_true()


def parse_booleans(text: pl.Series) -> ParseCandidates:
    """Parse true, false, 1 and 0, in any letter case."""
    text = replace_missing_markers(text)
    lowercase_text = text.str.to_lowercase()
    values = lowercase_text.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    return ParseCandidates(text, values, values)


def parse_numbers(text: pl.Series, placeholders: Collection[str] = ()) -> ParseCandidates:
    """Parse numbers, with thousands separators, currency signs, percent signs or parentheses.

    >>> parse_numbers(pl.Series(["1.234,5", "€ 7", "NA", "50%"])).select_values().to_list()
    [1234.5, 7.0, None, 0.5]
    """
    candidates = _cast_numbers(text)
    if candidates is None:
        text = replace_missing_markers(text, placeholders)
        candidates = _cast_numbers(text)
    return candidates or parse_formatted_numbers(text)


def parse_formatted_numbers(text: pl.Series) -> ParseCandidates:
    """Parse `text`, which has no missing-value markers, cell by cell in both formats."""
    number_text = _normalise_number_text(text)
    is_percentage = number_text.str.ends_with("%").fill_null(False)
    number_text = number_text.str.replace(r"\s*%$", "")
    return ParseCandidates(
        text,
        _parse_decimals(number_text, is_percentage, thousands=",", decimal="."),
        _parse_decimals(number_text, is_percentage, thousands=".", decimal=","),
    )


def replace_missing_markers(text: pl.Series, placeholders: Collection[str] = ()) -> pl.Series:
    """Strip whitespace, and replace `MISSING_VALUE_MARKERS` and `placeholders` by null."""
    text = text.str.strip_chars()
    markers = [*MISSING_VALUE_MARKERS, *placeholders]
    return text.set(text.str.to_lowercase().is_in(markers).fill_null(False), None)


def _cast_numbers(text: pl.Series) -> ParseCandidates | None:
    """Parse `text` by a cast, which is much faster than regular expressions, if that suffices."""
    floats = text.cast(pl.Float64, strict=False)
    if floats.null_count() > text.null_count() or floats.is_nan().any():
        return None
    if "." not in str(text.first(ignore_nulls=True)):
        integers = text.cast(pl.Int64, strict=False)
        if integers.null_count() == text.null_count():
            return ParseCandidates(text, integers, integers)
    for cells in (text.head(_PREFIX_LENGTH), text):
        if not cells.str.contains(_POSSIBLE_INTEGER_PATTERN).all():
            return ParseCandidates(text, floats, floats.clear(len(floats)))
    return None


def _normalise_number_text(text: pl.Series) -> pl.Series:
    """Remove currencies and space or apostrophe grouping, and give negatives a leading hyphen."""
    return (
        text.str.replace_all(_CURRENCY_PATTERN, "")
        .str.strip_chars()
        # Matches cannot overlap, so one pass removes only every second separator.
        .str.replace_all(_SPACE_OR_APOSTROPHE_GROUPING_PATTERN, "${1}${2}")
        .str.replace_all(_SPACE_OR_APOSTROPHE_GROUPING_PATTERN, "${1}${2}")
        .str.replace(_NEGATIVE_NUMBER_PATTERN, "-${1}${2}${3}")
    )


def _parse_decimals(
    text: pl.Series, is_percentage: pl.Series, *, thousands: str, decimal: str
) -> pl.Series:
    """Parse normalised `text` with the separators `thousands` and `decimal`."""
    number_pattern = _NUMBER_PATTERN_TEMPLATE.format(thousands=thousands, decimal=decimal)
    is_valid = text.str.contains(number_pattern) | text.str.contains(r"(?i)^[+-]?inf(inity)?$")
    float_text = text.str.replace_all(thousands, "", literal=True).str.replace(",", ".")
    values = float_text.set(~is_valid.fill_null(True), None).cast(pl.Float64, strict=False)
    return (values / 100).zip_with(is_percentage, values)
