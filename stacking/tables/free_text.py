"""Free text: splitting it into tokens, and telling it from categories, IDs and addresses."""

import re

import polars as pl

from stacking.tables.conversion import sample_row_indices

# These scripts have no spaces between words, so each character is a token.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN_PATTERN = rf"[\w--[{_UNSPACED_SCRIPTS}]]+|\S"
_CHARACTERS_PER_UNSPACED_WORD = 1.5
_ADDRESS_NAME_PATTERN = re.compile(r"address|street|(^|[\W_])addr([\W_\d]|$)", re.IGNORECASE)
_SAMPLE_SIZE = 2000
_MIN_DISTINCT_COUNT = 20
_MIN_DISTINCT_FRACTION = 0.5
# This many distinct sentences are no set of labels, even if each occurs in several rows.
_MIN_REPEATED_SENTENCE_COUNT = 1000
# Mean word counts. Names and addresses are shorter than sentences, and are capitalised.
_MIN_SENTENCE_WORD_COUNT = 12
_MIN_TITLE_WORD_COUNT = 6
_MIN_LOWERCASE_WORD_COUNT = 3
_MAX_FRACTION_WITH_DIGITS = 0.8


def normalise_text(column: pl.Series) -> pl.Series:
    """Return `column` as composed strings with single spaces. A missing value becomes empty."""
    text = column.cast(pl.String).fill_null("").str.normalize("NFKC")
    return text.str.replace_all(r"\s+", " ").str.strip_chars()


def split_tokens(text: pl.Series) -> pl.Series:
    """Split each string into lowercase words, punctuation marks and symbols.

    >>> split_tokens(pl.Series(["Hot café! 東京"])).to_list()
    [['hot', 'café', '!', '東', '京']]
    """
    return text.str.to_lowercase().str.extract_all(_TOKEN_PATTERN)


def is_free_text(column: pl.Series) -> bool:
    """Return whether `column` holds phrases or sentences, most of which occur once."""
    if column.dtype != pl.String or _ADDRESS_NAME_PATTERN.search(column.name):
        return False
    values = column.filter(column.str.strip_chars() != "")
    distinct_values = values.unique(maintain_order=True)
    distinct_count = len(distinct_values)
    if distinct_count < _MIN_DISTINCT_COUNT:
        return False
    sample = distinct_values.gather(sample_row_indices(distinct_count, _SAMPLE_SIZE))
    word_count = _count_per_value(sample, r"\S*\p{L}\S*")
    unspaced_count = _count_per_value(sample, f"[{_UNSPACED_SCRIPTS}]")
    word_count = max(word_count, unspaced_count / _CHARACTERS_PER_UNSPACED_WORD)
    is_varied = distinct_count >= _MIN_DISTINCT_FRACTION * len(values)
    if word_count >= _MIN_SENTENCE_WORD_COUNT:
        return is_varied or distinct_count >= _MIN_REPEATED_SENTENCE_COUNT
    fraction_with_digits = sample.str.contains(r"\d").to_numpy().mean()
    if not is_varied or fraction_with_digits > _MAX_FRACTION_WITH_DIGITS:
        return False
    is_mostly_lowercase = _count_per_value(sample, r"(?:^|\s)\p{Ll}") >= word_count / 2
    min_word_count = _MIN_LOWERCASE_WORD_COUNT if is_mostly_lowercase else _MIN_TITLE_WORD_COUNT
    return word_count >= min_word_count


def _count_per_value(sample: pl.Series, pattern: str) -> float:
    return float(sample.str.count_matches(pattern).to_numpy().mean())
