"""Whether the values of an integer target are counts, class codes or measurements."""

import re

import numpy as np

_CLASS_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(category|class|cluster|code|species|type)([\W_]?id)?$)"
    r"|[a-z](Category|Class|Code|Type)$"
)
_MIN_ROWS_PER_CLASS = 5
_MIN_COUNT_VALUE_COUNT = 5
# A scale that starts at 1 is a rating, unless it has more levels than this.
_MAX_RATING_LEVEL_COUNT = 7
# The variance of a Poisson count equals its mean. Ratings and grades vary much less.
_MIN_DISPERSION = 0.5


def has_count_distribution(y: np.ndarray) -> bool:
    """Return whether small non-negative integers have one mode and a thin tail, as counts do."""
    values, frequencies = np.unique(y, return_counts=True)
    min_value_count = _MIN_COUNT_VALUE_COUNT if values[0] == 0 else _MAX_RATING_LEVEL_COUNT + 1
    if len(values) < min_value_count or y.var() < _MIN_DISPERSION * y.mean():
        return False
    has_thin_tail = frequencies[-1] <= min(max(0.025 * len(y), 3), 0.2 * frequencies.max())
    # Only values in the tails may be absent.
    central_values = values[(values >= np.quantile(y, 0.05)) & (values <= np.quantile(y, 0.9))]
    is_consecutive = (np.diff(central_values) == 1).all()
    return bool(has_thin_tail and is_consecutive and _is_unimodal(frequencies))


def _is_unimodal(frequencies: np.ndarray) -> bool:
    """Return whether `frequencies` rise to their maximum and then fall, up to sampling noise."""
    # The square root of a frequency has a standard deviation of 0.5.
    steps = np.diff(np.sqrt(frequencies))
    tolerance = 2
    mode_index = frequencies.argmax()
    return bool((steps[:mode_index] > -tolerance).all() and (steps[mode_index:] < tolerance).all())


def is_named_like_class(name: str) -> bool:
    return bool(_CLASS_NAME_PATTERN.search(name))


def has_repeated_codes(y: np.ndarray) -> bool:
    """Return whether `y` holds non-negative integers that recur as often as classes would."""
    if y.min() < 0 or (y != y.round()).any():
        return False
    frequencies = np.unique(y, return_counts=True)[1]
    return bool(frequencies.mean() >= _MIN_ROWS_PER_CLASS and np.mean(frequencies == 1) < 0.2)


def has_arbitrary_gaps(y: np.ndarray) -> bool:
    """Return whether most integers in the range of `y` are unused, and no rounding explains it."""
    low, high = np.quantile(y, [0.1, 0.9], method="nearest")
    values = np.unique(y[(y >= low) & (y <= high)]).astype(np.int64)
    if len(values) > (high - low + 1) / 2 or np.gcd.reduce(values) > 1:
        return False
    # Prices and estimates end in these digits.
    return bool(np.isin(values % 10, (0, 5, 9)).mean() < 0.7)
