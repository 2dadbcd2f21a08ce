"""Whether test rows match training rows as often as training rows match each other."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stacking.splitting.duplicates import hash_key

# A test file is too small to tell if fewer matches than this are expected in it.
_MIN_EXPECTED_MATCH_COUNT = 3
_MIN_RATE_RATIO = 0.5


def recurs_in_test(
    table: pl.DataFrame, test: pl.DataFrame | None, keys: Sequence[Sequence[str]]
) -> bool:
    """Return whether rows of `test` share one of `keys` with `table` at a similar rate.

    With ordinary folds, a validation row has a match among the training rows about as often as a
    row of `table` has one among the others. Ordinary folds suit a test file with the same rate.
    """
    if test is None or not {name for key in keys for name in key} <= set(test.columns):
        return False
    training_matches = np.zeros(len(table), dtype=bool)
    test_matches = np.zeros(len(test), dtype=bool)
    for key in keys:
        rows = pl.concat([table.select(key), test.select(key)], how="vertical_relaxed")
        hashes = hash_key(rows)
        training_hashes = hashes.head(len(table))
        is_repeated = training_hashes.is_duplicated() & training_hashes.is_not_null()
        training_matches |= is_repeated.to_numpy()
        is_known = hashes.tail(len(test)).is_in(training_hashes.implode())
        test_matches |= is_known.fill_null(False).to_numpy()
    expected_count = training_matches.mean() * len(test)
    if expected_count < _MIN_EXPECTED_MATCH_COUNT:
        return False
    return bool(test_matches.sum() >= _MIN_RATE_RATIO * expected_count)
