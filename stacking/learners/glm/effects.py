"""The table of a GLM's effects: each factor's estimate and exposure at each level or band."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl
import scipy

from stacking.learners.base import LabelledData
from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.learners.glm.banding import propose_edges
from stacking.learners.glm.model import GLMModel
from stacking.learners.glm.segments import Segments
from stacking.learners.glm.terms import FactorEncoding, find_segments, list_parameter_slices
from stacking.tables.matrix import FeatureMatrix

# A slope or a spline is tabulated in about this many intervals.
_CONTINUOUS_INTERVAL_COUNT = 12
_MIN_INTERVAL_SHARE = 0.005
_SCHEMA = {
    "factor": pl.String,
    "level": pl.String,
    "base": pl.String,
    "exposure": pl.Float64,
    "effect": pl.Float64,
    "std_error": pl.Float64,
}


@dataclass(frozen=True, kw_only=True)
class _Axis:
    """A column's segments, the value at which each is evaluated, and each row's segment."""

    segments: Segments
    points: np.ndarray
    row_segments: np.ndarray
    base_label: str


def tabulate_effects(model: GLMModel, data: LabelledData, covariance: np.ndarray) -> pl.DataFrame:
    """Return the effects on the link scale, for the segments that have rows and for "(missing)"."""
    tables = [_tabulate_terms(model, data, covariance, names) for names in model.column_sets]
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *tables]).fill_nan(None)


def _tabulate_terms(
    model: GLMModel, data: LabelledData, covariance: np.ndarray, column_names: tuple[str, ...]
) -> pl.DataFrame:
    """Return the total effect of the terms of `column_names`, at each combination of segments."""
    terms = []
    indices: list[int] = []
    for term, parameters in zip(model.terms, list_parameter_slices(model.terms), strict=True):
        if term.columns == column_names and not term.is_offset:
            terms.append(term)
            indices += range(parameters.start, parameters.stop)
    factors_by_column = zip(*(term.factors for term in terms), strict=True)
    axes = [_build_axis(factors, data) for factors in factors_by_column]
    grid = FeatureMatrix(
        np.array(list(product(*(axis.points for axis in axes)))),
        tuple(axis.segments.column for axis in axes),
    )
    design = scipy.sparse.hstack([term.build_design(grid) for term in terms], "csr")
    variances = design.multiply(design @ covariance[np.ix_(indices, indices)]).sum(axis=1)
    grid_indices = np.ravel_multi_index(
        [axis.row_segments for axis in axes], [len(axis.segments) for axis in axes]
    )
    labels = [":".join(parts) for parts in product(*(axis.segments.labels for axis in axes))]
    table = pl.DataFrame({"factor": ":".join(column_names), "level": labels}).with_columns(
        base=pl.lit(":".join(axis.base_label for axis in axes)),
        exposure=np.bincount(grid_indices, data.weight, len(grid)),
        effect=design @ model.coefficients[indices],
        std_error=np.sqrt(variances.clip(0)),
    )
    is_missing_row = (pl.col("level") == MISSING_LEVEL) & pl.col("level").is_last_distinct()
    return table.filter((pl.col("exposure") > 0) | is_missing_row).cast(pl.Schema(_SCHEMA))


def _build_axis(factors: Sequence[FactorEncoding], data: LabelledData) -> _Axis:
    """Return the axis of one column's `factors`. A curve is evaluated at each interval's mean."""
    first = factors[0]
    values = first.get_values(data.x)
    weight = data.weight
    discrete_factors = [factor for factor in factors if not factor.is_continuous]
    has_curve = len(discrete_factors) < len(factors)
    if has_curve:
        edges = propose_edges(
            values,
            weight,
            quantile_count=_CONTINUOUS_INTERVAL_COUNT,
            min_weight=_MIN_INTERVAL_SHARE * weight.sum(),
        )
        discrete_factors.append(replace(first, edges=edges))
    column = data.x.columns[data.x.names.index(first.column)]
    segments = Segments.from_factors(column, discrete_factors)
    row_segments = find_segments(values, segments.edges, len(segments))
    points = segments.find_nearest_values(first.base_value)
    if has_curve:
        totals = np.bincount(row_segments, weight, len(segments))
        sums = np.bincount(row_segments, weight * values, len(segments))
        np.divide(sums, totals, out=points, where=totals > 0)
        base_label = f"{first.base_value:.15g}"
    else:
        (base_index,) = find_segments(np.array([first.base_value]), segments.edges, len(segments))
        base_label = segments.labels[base_index]
    return _Axis(segments=segments, points=points, row_segments=row_segments, base_label=base_label)
