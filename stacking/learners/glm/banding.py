"""The choice of band edges for a numeric factor: round candidates, and then merging."""

import math
from itertools import pairwise

import numpy as np

# Risk often changes fastest at the extremes, such as among the youngest drivers.
_TAIL_QUANTILES = np.array([0.0025, 0.005, 0.01, 0.02])
# Neighbours are merged if that adds less than this to the scaled deviance.
_MAX_MERGE_COST = 1.0


def propose_edges(
    values: np.ndarray, weight: np.ndarray, *, quantile_count: int, min_weight: float
) -> np.ndarray:
    """Return round edges near the weighted quantiles, with at least `min_weight` in every band.

    >>> values = np.linspace(3, 97, 100)
    >>> propose_edges(values, np.ones(100), quantile_count=16, min_weight=20).tolist()
    [25.0, 45.0, 65.0]
    """
    is_observed = ~np.isnan(values)
    distinct_values, inverse = np.unique(values[is_observed], return_inverse=True)
    if len(distinct_values) < 2:
        return np.zeros(0)
    cumulative_weight = np.bincount(inverse, weight[is_observed]).cumsum()
    total_weight = cumulative_weight[-1]
    window_bounds = distinct_values
    if len(distinct_values) > quantile_count:
        quantiles = np.r_[np.arange(quantile_count) / quantile_count, _TAIL_QUANTILES]
        quantiles = np.r_[quantiles, 1 - _TAIL_QUANTILES]
        indices = np.searchsorted(cumulative_weight, quantiles * total_weight)
        window_bounds = distinct_values[np.unique(np.r_[indices, len(distinct_values) - 1])]
    edges = []
    weight_below_previous = 0.0
    for lower, upper in pairwise(to_decimal_values(window_bounds)):
        edge = find_roundest_number(lower, upper)
        below_count = np.searchsorted(distinct_values, distinct_values.dtype.type(edge))
        weight_below = cumulative_weight[below_count - 1] if below_count else 0.0
        if min(weight_below - weight_below_previous, total_weight - weight_below) >= min_weight:
            edges.append(edge)
            weight_below_previous = weight_below
    return np.array(edges)


def to_decimal_values(values: np.ndarray) -> np.ndarray:
    """Convert to float64 through the shortest decimal form, so that a float32 0.7 stays 0.7."""
    return values.astype(str).astype(np.float64)


def find_roundest_number(lower: float, upper: float) -> float:
    """Return the number with the fewest significant digits above `lower` and at most `upper`.

    >>> find_roundest_number(1130, 1780), find_roundest_number(0.61, 0.7)
    (1500.0, 0.7)
    """
    if lower < 0 <= upper:
        return 0.0
    exponent = math.floor(math.log10(max(abs(lower), abs(upper))))
    while True:
        for step in (5, 1):
            multiple = math.floor(round(upper / (step * 10.0**exponent), 9))
            candidate = float(f"{multiple * step}e{exponent}")
            if lower < candidate <= upper:
                return candidate
        exponent -= 1


def merge_similar_bands(
    edges: np.ndarray, effects: np.ndarray, information: np.ndarray, max_band_count: int
) -> np.ndarray:
    """Return the edges that remain after repeatedly merging the most similar neighbours.

    `effects` and `information` have each band's estimate on the link scale, and its Fisher
    information. At most `max_band_count` bands remain, and round edges are preferred.
    """
    effects = effects.copy()
    information = information.copy()
    roundness = np.array([_rate_roundness(edge) for edge in edges])
    while len(edges):
        pair_information = information[:-1] + information[1:]
        costs = information[:-1] * information[1:] / pair_information * np.diff(effects) ** 2
        costs *= roundness
        index = int(costs.argmin())
        if len(edges) < max_band_count and costs[index] >= _MAX_MERGE_COST:
            break
        pair = slice(index, index + 2)
        effects[index + 1] = np.average(effects[pair], weights=information[pair])
        information[index + 1] = pair_information[index]
        edges = np.delete(edges, index)
        roundness = np.delete(roundness, index)
        effects = np.delete(effects, index)
        information = np.delete(information, index)
    return edges


def _rate_roundness(edge: float) -> float:
    """Return 1 for an edge such as 300, 0.5 for one such as 350, and 0.25 for any other."""
    digits = f"{abs(edge):e}".partition("e")[0].replace(".", "").rstrip("0")
    if len(digits) <= 1:
        return 1.0
    return 0.5 if digits[1:] == "5" else 0.25


def format_intervals(edges: np.ndarray) -> list[str]:
    """Return a label for each of the intervals that `edges` delimit.

    >>> format_intervals(np.array([25.0, 40.0]))
    ['< 25', '[25, 40)', '≥ 40']
    """
    if not len(edges):
        return ["(all)"]
    numbers = [f"{edge:.15g}" for edge in edges]
    inner_labels = [f"[{lower}, {upper})" for lower, upper in pairwise(numbers)]
    return [f"< {numbers[0]}", *inner_labels, f"≥ {numbers[-1]}"]
