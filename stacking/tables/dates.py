"""Parsing of dates and timestamps from text."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from stacking.tables.parsing import ParseCandidates, replace_missing_markers

# Two-digit years stand for the 100 years from a century start. This one is POSIX's, to a year.
DEFAULT_CENTURY_START = 1970
# The bounds are constants, so that no result depends on the clock.
_LATEST_PAST_YEAR = 2029
_LATEST_FUTURE_YEAR = 2049
_MAX_UNAMBIGUOUS_YEAR_SPAN = 90
_BIRTH_NAME_PATTERN = re.compile(
    r"birth|(?<![a-z])(?:born|dob)(?![a-z])|gebur|geboor|naissance|nacimiento|nasci", re.IGNORECASE
)
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f")
_TIME_FORMATS = (
    "",
    " %H:%M:%S%.f",
    " %H:%M",
    " %I:%M:%S%.f %p",
    " %I:%M %p",
    " %H:%M:%S%.f%#z",
    " %H:%M%#z",
)
# Abbreviations that stand for several zones, such as CST and IST, are absent.
_UTC_OFFSETS = {
    "UTC": "+00:00",
    "GMT": "+00:00",
    "CET": "+01:00",
    "CEST": "+02:00",
    "EST": "-05:00",
    "EDT": "-04:00",
    "CDT": "-05:00",
    "MST": "-07:00",
    "MDT": "-06:00",
    "PST": "-08:00",
    "PDT": "-07:00",
}
_REWRITE_RULES = (
    # A weekday.
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +", ""),
    # "Mar 13 14:00:00 +0000 2021", as the `date` command writes it.
    (r"^([A-Za-z]{3}) +(\d+) (\d+:\d\d:\d\d.*) (\d{4})$", "${1} ${2} ${4} ${3}"),
    # ISO 8601 without separators.
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3} ${4}:${5}:${6}"),
    (r"^([[:alnum:]]+)[-/. ]+([[:alnum:]]+)[-/., ]+(\d+)", "${1}-${2}-${3}"),
    # Any separator between the date and the time, and within the time.
    (r"^(\w+-\w+-\d+)[-T_:, ]+(\d\d?)[-.:](\d\d)[-.:](\d\d)", "${1} ${2}:${3}:${4}"),
    (r"^(\w+-\w+-\d+)[-T_:, ]+(\d\d?:\d\d)", "${1} ${2}"),
    (r" ?(?:UTC|GMT)([+-]\d)", "${1}"),
    (r"([+-]\d\d:?\d\d) [A-Z]{3,4}$", "${1}"),
)
_SHORT_YEAR_PATTERN = r"^(\w{1,2}-\w+|[A-Za-z]+-\d+)-(\d\d)( .*|$)"


def parse_dates(
    text: pl.Series,
    placeholders: Collection[str] = (),
    century_start: int = DEFAULT_CENTURY_START,
) -> ParseCandidates:
    """Parse dates, with or without a time. Times with a UTC offset are converted to UTC.

    >>> parse_dates(pl.Series(["31/01/2024", "1 Feb 2024"])).select_values().dt.day().to_list()
    [31, 1]
    """
    text = replace_missing_markers(text, placeholders)
    if _has_iso_dates_only(text):
        # Such columns need no rewriting, which takes most of the time.
        dates = _parse_first_matching_format(text, _ISO_FORMATS)
        if dates.null_count() == text.null_count():
            return ParseCandidates(text, dates, dates)

    distinct_text = text.unique().drop_nulls()
    date_text = _expand_short_years(_normalise_date_text(distinct_text), century_start)
    starts_with_year = date_text.str.contains(r"^\d{4}-")
    ends_with_year = date_text.str.contains(r"^\w+-\w+-\d{4}( |$)") & ~starts_with_year
    iso_dates = _parse_with_any_time(date_text.set(~starts_with_year, None), ["%Y-%m-%d"])
    date_text = date_text.set(~ends_with_year, None)

    def parse_column(numeric_format: str) -> pl.Series:
        dates = _parse_with_any_time(date_text, [numeric_format, "%d-%B-%Y", "%B-%d-%Y"])
        return text.replace_strict(
            distinct_text, dates.fill_null(iso_dates), default=None, return_dtype=pl.Datetime("us")
        )

    return ParseCandidates(text, parse_column("%m-%d-%Y"), parse_column("%d-%m-%Y"))


def find_short_years(text: pl.Series) -> pl.Series:
    """Return the two-digit year of each date, or null if its year has four digits."""
    if _has_iso_dates_only(text):
        return pl.Series(dtype=pl.Int64).clear(len(text))
    distinct_text = text.unique().drop_nulls()
    years = _normalise_date_text(distinct_text).str.extract(_SHORT_YEAR_PATTERN, 2)
    return text.replace_strict(distinct_text, years.cast(pl.Int64, strict=False), default=None)


def infer_century_start(short_years: set[int], column_name: str) -> int | None:
    """Return the century start that gives plausible years in the shortest span, or None.

    >>> infer_century_start({45, 61, 88}, "joined"), infer_century_start({45, 61}, "joined")
    (1945, None)
    """
    if all(
        not _LATEST_PAST_YEAR < 2000 + year < DEFAULT_CENTURY_START + 100 for year in short_years
    ):
        return DEFAULT_CENTURY_START
    is_birth_date = _BIRTH_NAME_PATTERN.search(column_name) is not None
    latest_year = _LATEST_PAST_YEAR if is_birth_date else _LATEST_FUTURE_YEAR
    default_pivot = DEFAULT_CENTURY_START % 100
    if not is_birth_date and max(short_years) < default_pivot:
        return DEFAULT_CENTURY_START if 2000 + max(short_years) <= latest_year else None

    spans_by_start = {}
    for pivot in sorted(short_years):
        years = [1900 + pivot + (year - pivot) % 100 for year in short_years]
        if max(years) <= latest_year:
            spans_by_start[1900 + pivot] = max(years) - min(years)
    century_start = min(reversed(spans_by_start), key=spans_by_start.__getitem__)
    if is_birth_date or spans_by_start[century_start] <= _MAX_UNAMBIGUOUS_YEAR_SPAN:
        return century_start
    return None


def compute_century_start(dates: pl.Series) -> int:
    """Return the start of the 100 years that are centred on `dates`."""
    years = dates.drop_nulls().dt.year().to_numpy()
    if not len(years):
        return DEFAULT_CENTURY_START
    if np.ptp(years) >= 100:
        # Sentinels such as 9999-12-31 would move the midpoint.
        return int(np.median(years)) - 50
    return (int(years.min()) + int(years.max()) + 1) // 2 - 50


def _has_iso_dates_only(text: pl.Series) -> bool:
    return text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}").all()


def _normalise_date_text(text: pl.Series) -> pl.Series:
    """Separate date parts by hyphens and time parts by colons, and give zones as offsets."""
    for pattern, replacement in _REWRITE_RULES:
        # Searching is much faster than replacing, and most rules apply to no cell.
        if text.str.contains(pattern).any():
            text = text.str.replace(pattern, replacement)
    return text.str.replace_many(_UTC_OFFSETS)


def _expand_short_years(text: pl.Series, century_start: int) -> pl.Series:
    parts = text.str.extract_groups(_SHORT_YEAR_PATTERN).struct.unnest()
    years = century_start + (parts["2"].cast(pl.Int64, strict=False) - century_start) % 100
    return (parts["1"] + "-" + years.cast(pl.String) + parts["3"]).fill_null(text)


def _parse_with_any_time(text: pl.Series, date_formats: list[str]) -> pl.Series:
    time_formats = _TIME_FORMATS if text.str.contains(":").any() else ("",)
    formats = [date + time for date in date_formats for time in time_formats]
    return _parse_first_matching_format(text, formats)


def _parse_first_matching_format(text: pl.Series, formats: Collection[str]) -> pl.Series:
    dates = pl.Series(text.name, dtype=pl.Datetime("us")).clear(len(text))
    for date_format in formats:
        if not text.count():
            break
        parsed = text.str.to_datetime(date_format, time_unit="us", strict=False)
        dates = dates.fill_null(parsed.dt.replace_time_zone(None))
        text = text.set(parsed.is_not_null(), None)
    return dates
