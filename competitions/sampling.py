"""Random columns for the studies' simulators."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import expit


class RandomSampler:
    """A seeded source of random columns, each of `row_count` values."""

    def __init__(self, row_count: int, seed: int = 0) -> None:
        self.row_count = row_count
        self.rng = np.random.default_rng(seed)

    def draw_integers(self, low: int, high: int) -> np.ndarray:
        """Draw integers uniformly from `low` to `high`, inclusive."""
        return self.rng.integers(low, high + 1, self.row_count)

    def draw_categories(self, categories: Sequence[object]) -> np.ndarray:
        return np.array(categories)[self.draw_integers(0, len(categories) - 1)]

    def draw_uniform(self) -> np.ndarray:
        """Draw floats uniformly from 0 to 1."""
        return self.rng.random(self.row_count)

    def draw_bernoulli(self, log_odds: np.ndarray | float) -> np.ndarray:
        return (self.draw_uniform() < expit(log_odds)).astype(np.int64)

    def mask_values(self, values: np.ndarray, probability: float) -> pl.Series:
        """Replace each of `values` by a missing value with `probability`."""
        missing_indices = np.flatnonzero(self.draw_uniform() < probability)
        return pl.Series(values).scatter(missing_indices, None)
