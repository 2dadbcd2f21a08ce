"""The background: typical training values of each input column, which rows are compared with."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.features.base import get_feature_inputs
from stacking.features.text import Text
from stacking.inference.predictor import StackPredictor
from stacking.serialization.registry import storable
from stacking.steps.stage import Stage
from stacking.tables.conversion import sample_row_indices
from stacking.tables.row_dependence import find_window_order_columns

# A prime, so that the midpoints of any smaller number of strata are rounded symmetrically.
QUANTILE_COUNT = 101


@storable
@dataclass(frozen=True, kw_only=True, eq=False)
class Background:
    """Quantiles of the columns that a stack's steps read.

    `sources` has the input columns behind each of those columns. Columns with the same sources
    form a group, such as a date and its parts, and share their rows of `quantiles`. Each group is
    sorted separately, so a row of `quantiles` is not a training row.
    """

    quantiles: pl.DataFrame
    sources: Mapping[str, tuple[str, ...]]

    @property
    def groups(self) -> dict[tuple[str, ...], list[str]]:
        """The names of each group's columns, by the group's sources."""
        return _group_by_sources(self.sources)


def build_background(
    predictor: StackPredictor,
    features: pl.DataFrame,
    feature_outputs: Sequence[Sequence[str]],
    key_names: Collection[str],
) -> Background:
    """Summarise `features`, which has the input columns and the computed features.

    `feature_outputs` has the column names of each of the predictor's features. `key_names` are
    the columns that identify rows or groups of rows.
    """
    all_sources = _trace_sources(predictor, feature_outputs, key_names)
    read_names = _find_read_columns(predictor)
    sources = {name: all_sources[name] for name in all_sources if name in read_names}
    sample_indices = sample_row_indices(len(features))
    ranks = get_stratum_midpoints(len(sample_indices), QUANTILE_COUNT)
    columns = []
    for names in _group_by_sources(sources).values():
        group = features[names]
        row_indices = sample_indices
        # Sparse columns have no order.
        if sort_keys := [column for column in group if not column.dtype.is_nested()]:
            order = sort_keys[0].gather(sample_indices).arg_sort().to_numpy()
            row_indices = sample_indices[order]
        columns += group[row_indices[ranks]].get_columns()
    return Background(quantiles=pl.DataFrame(columns), sources=sources)


def get_stratum_midpoints(length: int, stratum_count: int) -> np.ndarray:
    """Return the middle index of each of `stratum_count` equal parts of `length` items.

    >>> get_stratum_midpoints(9, 3).tolist()
    [1, 4, 7]
    """
    return (2 * np.arange(stratum_count) + 1) * length // (2 * stratum_count)


def _find_read_columns(predictor: StackPredictor) -> set[str]:
    """Return the names that the steps read, without the text columns that features replace."""
    text_names = {feature.column for feature in predictor.features if isinstance(feature, Text)}
    names = {column.name for column in predictor.columns}
    for step in predictor.graph.steps:
        names |= set(step.reads) - text_names if isinstance(step, Stage) else set(step.reads)
    return names


def _trace_sources(
    predictor: StackPredictor, feature_outputs: Sequence[Sequence[str]], key_names: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Return the input columns behind each input column and each computed feature."""
    sources: dict[str, tuple[str, ...]] = {name: (name,) for name in predictor.schema.column_types}
    for join in predictor.related_joins:
        # An aggregate's second source only filters its rows. A row count has no source.
        for name, source_names in join.aggregate_sources.items():
            if name in sources and source_names:
                sources[name] = source_names[:1]
    for feature, output_names in zip(predictor.features, feature_outputs, strict=True):
        input_names = get_feature_inputs(feature)
        order_names = find_window_order_columns(feature) if isinstance(feature, pl.Expr) else []
        # The keys and the order of a window select the rows whose values are read.
        value_names = [name for name in input_names if name not in {*key_names, *order_names}]
        traced_names = {source for name in value_names or input_names for source in sources[name]}
        for name in output_names:
            # An expression over a selector has no named inputs.
            sources[name] = tuple(sorted(traced_names)) or sources.get(name, (name,))
    return sources


def _group_by_sources(sources: Mapping[str, tuple[str, ...]]) -> dict[tuple[str, ...], list[str]]:
    groups = defaultdict(list)
    for name, source_names in sources.items():
        groups[source_names].append(name)
    return dict(groups)
