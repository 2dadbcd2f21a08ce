"""Detection of near-duplicates: rows that agree in several high-cardinality columns.

Dependent columns also agree more often than chance predicts. Near-duplicates differ in that
agreement saturates: once two rows agree in some columns, they usually agree in the next one too.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.stats import rankdata

from stacking.audit.name_semantics import NameKind, classify_name
from stacking.splitting.duplicates import (
    assign_key_ids,
    count_shuffled_distinct_rows,
    hash_key,
    merge_partitions,
)
from stacking.tables.conversion import sample_row_indices

# A column has high cardinality if two random rows agree in it with at most this probability.
_MAX_COLLISION_PROBABILITY = 0.05
# A value is a placeholder if it is this many times as frequent as the median repeated value.
_MAX_FREQUENCY_RATIO = 10
_MAX_COLUMN_COUNT = 24
_MAX_RANK_CORRELATION = 0.95
_MAX_SEARCHED_ROW_COUNT = 4000
_MAX_KEY_COUNT = 8
_MIN_KEY_LENGTH = 3
_MIN_PAIR_COUNT = 10
_MIN_EXCESS_OVER_CHANCE = 20
_MIN_RETAINED_FRACTION = 0.5
# A key is worth adding if it joins at least this fraction of the rows to others.
_MIN_JOINED_FRACTION = 0.01


def find_duplicate_keys(features: pl.DataFrame, fold_count: int) -> list[tuple[str, ...]]:
    """Return sets of columns in which rows agree only if they are near-duplicates."""
    masked_features = pl.DataFrame([_mask_placeholders(column) for column in features])
    probabilities = _select_columns(features, masked_features)
    if len(probabilities) < _MIN_KEY_LENGTH:
        return []
    names = list(probabilities)
    hashes = np.stack([_hash_values(masked_features[name]) for name in names])
    collision_rates = np.array(list(probabilities.values()))
    candidates = _find_candidate_keys(hashes, collision_rates)

    keys: list[tuple[str, ...]] = []
    group_ids = np.arange(len(features))
    for indices in candidates:
        key = tuple(name for name in features.columns if name in {names[i] for i in indices})
        key_ids = assign_key_ids(features.select(key))
        merged_ids = merge_partitions(group_ids, key_ids)
        joined_count = group_ids.max() - merged_ids.max()
        min_joined_count = _MIN_JOINED_FRACTION * len(features) * (0.1 if keys else 1)
        is_within_fold_size = np.bincount(merged_ids).max() <= len(features) / fold_count
        is_useful = joined_count >= max(1, min_joined_count) and is_within_fold_size
        if is_useful and _identifies_individuals(features.select(key), key_ids):
            keys.append(key)
            group_ids = merged_ids
        if len(keys) == _MAX_KEY_COUNT:
            break
    return keys


def _identifies_individuals(key_columns: pl.DataFrame, key_ids: np.ndarray) -> bool:
    """Return whether a key forms groups of similar size, and far more matches than chance.

    The sizes of the levels of a category vary widely. The largest group is disregarded, since it
    often holds the rows that have a placeholder in every column.
    """
    group_sizes = np.sort(np.bincount(key_ids))[:-1]
    group_sizes = group_sizes[group_sizes > 1]
    if not len(group_sizes):
        return False
    is_typical = group_sizes <= _MAX_FREQUENCY_RATIO * np.median(group_sizes)
    match_count = (group_sizes - 1).sum()
    chance_match_count = len(key_columns) - count_shuffled_distinct_rows(key_columns)
    has_similar_sizes = (group_sizes[is_typical] - 1).sum() >= 0.8 * match_count
    return bool(has_similar_sizes and chance_match_count <= 0.1 * match_count)


def _mask_placeholders(column: pl.Series) -> pl.Series:
    """Replace values such as 0 or -9, which are far more frequent than the others, with null.

    Rows often have them in several columns at once, without being related.
    """
    counts = column.drop_nulls().unique_counts()
    repeated_counts = counts.to_numpy()[counts.to_numpy() > 1]
    if len(counts) < 1 / _MAX_COLLISION_PROBABILITY or not len(repeated_counts):
        return column
    is_placeholder = counts > _MAX_FREQUENCY_RATIO * np.median(repeated_counts)
    placeholders = column.drop_nulls().unique(maintain_order=True).filter(is_placeholder)
    if not len(placeholders):
        return column
    return pl.select(pl.when(~column.is_in(placeholders.implode())).then(column)).to_series()


def _select_columns(features: pl.DataFrame, masked_features: pl.DataFrame) -> dict[str, float]:
    """Return the collision probability of the columns that are independent evidence of identity."""
    pair_count = len(features) * (len(features) - 1) / 2
    probabilities = {}
    for column in masked_features:
        column_pair_count = _count_pairs(column.drop_nulls().unique_counts().to_numpy())
        if _MIN_PAIR_COUNT <= column_pair_count <= _MAX_COLLISION_PROBABILITY * pair_count:
            probabilities[column.name] = column_pair_count / pair_count
    names = sorted(probabilities, key=probabilities.__getitem__)[: 4 * _MAX_COLUMN_COUNT]
    if len(names) >= _MIN_KEY_LENGTH:
        names = _drop_correlated_columns(features, names)[:_MAX_COLUMN_COUNT]
        names = _drop_category_attributes(features, names)
    return {name: probabilities[name] for name in names}


def _drop_correlated_columns(features: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Keep one of each set of numeric columns that are nearly monotone functions of each other."""
    numeric_names = [name for name in names if features[name].dtype != pl.String]
    if len(numeric_names) < 2:
        return list(names)
    sample = features[sample_row_indices(len(features), 2000)].select(numeric_names)
    values = sample.select(pl.all().to_physical().cast(pl.Float64).fill_null(-np.inf)).to_numpy()
    ranks = rankdata(values, axis=0) - (len(values) + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1)
    is_correlated = np.abs(ranks.T @ ranks) > _MAX_RANK_CORRELATION
    redundant_names = {numeric_names[index] for index in np.nonzero(np.tril(is_correlated, -1))[0]}
    return [name for name in names if name not in redundant_names]


def _drop_category_attributes(features: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Drop ordinary categories and the columns that they determine, such as a zip code's income."""
    category_kinds = (NameKind.CATEGORY, NameKind.CATEGORY_ID)
    categories = [column for column in features if classify_name(column.name) in category_kinds]
    for category in categories:
        level_count = category.n_unique()
        is_ordinary = 1 / _MAX_COLLISION_PROBABILITY <= level_count <= len(features) / 2
        # A continuous column such as `living_area` has a category's name, but is not one.
        if is_ordinary and (category.dtype == pl.String or category.dtype.is_integer()):
            level_hashes = _hash_values(category)
            names = [
                name
                for name in names
                if name != category.name
                and pl.Series(3 * level_hashes + features[name].hash().to_numpy()).n_unique()
                > 1.1 * level_count
            ]
    return list(names)


def _find_candidate_keys(hashes: np.ndarray, collision_rates: np.ndarray) -> list[tuple[int, ...]]:
    """Return keys as indices of the columns in `hashes`, the shortest first."""
    keys = {
        _build_key_greedily(hashes, collision_rates, anchor) for anchor in range(len(hashes))
    } - {()}
    # Near-duplicates may differ in any column, so no column may be part of every key.
    for excluded in min(keys, key=lambda key: (len(key), key), default=()):
        anchors = sorted({index for key in keys for index in key} - {excluded})
        keys |= {
            _build_key_greedily(hashes, collision_rates, anchor, [excluded])
            for anchor in anchors[:3]
        } - {()}
    return sorted(keys, key=lambda key: (len(key), key))


def _build_key_greedily(
    hashes: np.ndarray, collision_rates: np.ndarray, anchor: int, excluded: Sequence[int] = ()
) -> tuple[int, ...]:
    """Add columns to `anchor` greedily, and return their indices once they mark near-duplicates.

    `hashes` has the shape (columns, rows), and `collision_rates` has one probability per column.
    """
    # Rows are sampled by their anchor value, which keeps near-duplicates together.
    rows = _find_repeated_rows(hashes[anchor])[:_MAX_SEARCHED_ROW_COUNT]
    sample = hashes[:, rows]
    key_hashes = sample[anchor]
    key = [anchor]
    pair_count = _count_equal_pairs(key_hashes[None])[0]
    sampled_fraction = pair_count / (
        collision_rates[anchor] * hashes.shape[1] * (hashes.shape[1] - 1) / 2
    )
    while len(key) + len(excluded) < len(hashes):
        extended_hashes = key_hashes * np.uint64(1_000_003) + sample
        pair_counts = _count_equal_pairs(extended_hashes)
        z_scores = (pair_counts - pair_count * collision_rates) / np.sqrt(
            pair_count * collision_rates + 1
        )
        z_scores[[*key, *excluded]] = -np.inf
        best = int(np.argmax(z_scores))
        if pair_counts[best] < _MIN_PAIR_COUNT:
            return ()
        key.append(best)
        is_saturated = pair_counts[best] >= _MIN_RETAINED_FRACTION * pair_count
        pair_count = pair_counts[best]
        # The most selective column is discounted, since it may be a function of the others.
        chance_count = np.prod(np.sort(collision_rates[key])[1:]) * hashes.shape[1] ** 2 / 2
        exceeds_chance = pair_count >= _MIN_EXCESS_OVER_CHANCE * chance_count * sampled_fraction
        if len(key) >= _MIN_KEY_LENGTH and is_saturated and exceeds_chance:
            return tuple(sorted(key))
        rows = _find_repeated_rows(extended_hashes[best])
        key_hashes = extended_hashes[best, rows]
        sample = sample[:, rows]
    return ()


def _hash_values(column: pl.Series) -> np.ndarray:
    """Return a hash of each value. Missing values get distinct ones, so that they never agree."""
    row_hashes = pl.int_range(len(column), eager=True).hash(seed=1)
    return hash_key(column.to_frame()).fill_null(row_hashes).to_numpy()


def _find_repeated_rows(hashes: np.ndarray) -> np.ndarray:
    """Return the indices of the values that occur more than once, with equal values adjacent."""
    order = np.argsort(hashes)
    is_equal_to_next = np.diff(hashes[order]) == 0
    return order[np.append(is_equal_to_next, False) | np.append(False, is_equal_to_next)]


def _count_equal_pairs(hashes: np.ndarray) -> np.ndarray:
    """Return the number of pairs of equal values in each row of `hashes`."""
    ordered = np.sort(hashes, axis=1)
    positions = np.arange(1, ordered.shape[1])
    run_starts = np.maximum.accumulate(np.where(np.diff(ordered) != 0, positions, 0), axis=1)
    return (positions - run_starts).sum(axis=1)


def _count_pairs(group_sizes: np.ndarray) -> float:
    sizes = group_sizes.astype(np.float64)
    return float((sizes * (sizes - 1)).sum() / 2)
