"""Overlapping regions of the input space, each small enough for an exact Gaussian process."""

from math import ceil

import numpy as np

from stacking.learners.convergence import record_convergence_warnings
from stacking.learners.gaussian_process.covariance import compute_distances

_MAX_SINGLE_REGION_ROW_COUNT = 3000
_MEAN_CLUSTER_ROW_COUNT = 1000
# A region has its cluster's rows and the nearest of the others, within these limits.
_REGION_TO_CLUSTER_RATIO = 1.3
_MIN_REGION_ROW_COUNT = 2000
_MAX_REGION_ROW_COUNT = 3500


def find_nearest_centres(inputs: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `centres` for each row of `inputs`."""
    return compute_distances(inputs, centres).argmin(axis=1)


def split_into_regions(inputs: np.ndarray, seed: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the centres of k-means clusters, and the indices of each one's training rows."""
    from sklearn.cluster import KMeans

    if len(inputs) <= _MAX_SINGLE_REGION_ROW_COUNT:
        return inputs[:1], [np.arange(len(inputs))]
    cluster_count = ceil(len(inputs) / _MEAN_CLUSTER_ROW_COUNT)
    with record_convergence_warnings():  # duplicate rows may leave fewer distinct clusters
        clusters = KMeans(cluster_count, n_init=1, max_iter=10, random_state=seed).fit(inputs)
    centres = clusters.cluster_centers_[np.unique(clusters.labels_)]
    squared_distances = compute_distances(inputs, centres) ** 2
    # This is 0 within a cluster, and grows with the distance from its boundary.
    excesses = squared_distances - squared_distances.min(axis=1, keepdims=True)
    shuffled_rows = np.random.default_rng(seed).permutation(len(inputs))
    region_rows = []
    for excess in excesses.T:
        row_count = _REGION_TO_CLUSTER_RATIO * np.count_nonzero(excess == 0)
        row_count = int(np.clip(row_count, _MIN_REGION_ROW_COUNT, _MAX_REGION_ROW_COUNT))
        rows = shuffled_rows[np.argsort(excess[shuffled_rows], kind="stable")[:row_count]]
        region_rows.append(rows.astype(np.int32))
    return centres, region_rows
