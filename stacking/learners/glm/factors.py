"""Fitting the encoding of a factor: its levels, bands, spline basis or slope, and its base."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from stacking.core.errors import StackingError, format_values
from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.learners.glm.banding import format_intervals, propose_edges, to_decimal_values
from stacking.learners.glm.formula import FactorSpec, parse_number
from stacking.learners.glm.terms import (
    FUNCTION_COUNT,
    LOG_INDEX,
    NO_PARAMETER,
    POWER_COUNT,
    FactorEncoding,
    find_segments,
)
from stacking.tables.categories import encode_categories
from stacking.tables.matrix import ColumnSpec

MERGED_LEVELS = "(merged levels)"
MAX_LEVEL_COUNT = 200
# A logarithm is undefined below this value, which is therefore priced as a missing value.
_MIN_LOG_ARGUMENT = 1e-30


@dataclass(frozen=True, kw_only=True)
class FactorData:
    """The training values of a factor, and the limits on its automatic groups.

    `base_value` is the base that the user chose, if any.
    """

    spec: FactorSpec
    column: ColumnSpec
    values: np.ndarray
    weight: np.ndarray
    base_value: float | None
    min_band_weight: float
    min_level_weight: float
    quantile_count: int

    @property
    def observed_values(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]


def parse_base_value(column: ColumnSpec, base_level: str | float) -> float:
    """Return the code of the level `base_level`, or its number if `column` is numeric."""
    if column.levels is None:
        try:
            return parse_number(base_level)
        except ValueError:
            raise StackingError(
                f"The base level of {column.name!r} is {base_level!r}, but the column is numeric. "
                "Give a number in the base band."
            ) from None
    (code,) = encode_categories(pl.Series([base_level]), column.levels)
    if not code >= 0:
        raise StackingError(
            f"The base level of {column.name!r} is {base_level!r}, which is not one of its levels. "
            f"Use one of {format_values(column.levels, 8)}."
        )
    return float(code)


def encode_factor(data: FactorData) -> FactorEncoding:
    """Return the encoding that `data.spec` describes. Automatic bands are still unmerged."""
    spec = data.spec
    if data.column.levels is not None:
        return _encode_levels(data, data.column.levels)
    if spec.kind == "auto":
        edges = propose_edges(
            data.values,
            data.weight,
            quantile_count=data.quantile_count,
            min_weight=data.min_band_weight,
        )
        return encode_bands(data, edges)
    if spec.kind == "bands":
        return encode_bands(data, np.array(spec.breakpoints))
    distinct_values = np.unique(data.observed_values)
    if spec.kind == "levels":
        _check_level_count(spec, len(distinct_values))
        return encode_bands(data, to_decimal_values(distinct_values[1:]))
    if spec.kind != "offset" and len(distinct_values) < 2:
        return encode_bands(data, np.zeros(0))
    return _encode_spline(data) if spec.kind == "spline" else _encode_slope(data)


def _check_level_count(spec: FactorSpec, level_count: int) -> None:
    if level_count > MAX_LEVEL_COUNT:
        raise StackingError(
            f"The term {spec.label!r} has {level_count:,} levels, and the limit is "
            f"{MAX_LEVEL_COUNT}. Use auto({spec.column}), which merges them."
        )


def _encode_levels(data: FactorData, levels: tuple[str, ...]) -> FactorEncoding:
    """Give each level a group. If the factor is automatic, the thin levels share one."""
    segments = find_segments(data.values, None, len(levels) + 1)
    # A tariff has one row for both, so they must have one relativity.
    is_missing_level = np.array([*levels, MISSING_LEVEL]) == MISSING_LEVEL
    segments = np.where(is_missing_level[segments], len(levels), segments)
    weights = np.bincount(segments, data.weight, len(levels) + 1)
    level_weights = weights[:-1]
    has_own_group = level_weights > 0
    if data.spec.kind == "auto":
        ranks = np.argsort(np.argsort(-level_weights, kind="stable"))
        has_own_group &= (level_weights >= data.min_level_weight) & (ranks < MAX_LEVEL_COUNT)
    _check_level_count(data.spec, int(has_own_group.sum()))
    names = [level for level, is_own in zip(levels, has_own_group, strict=True) if is_own]
    groups = np.cumsum(has_own_group) - 1
    is_merged = (level_weights > 0) & ~has_own_group
    if is_merged.any():
        groups[is_merged] = len(names)
        names.append(MERGED_LEVELS)
    groups = np.r_[np.where(level_weights > 0, groups, len(names)), len(names)]
    base_value = data.base_value
    if base_value is None or level_weights[int(base_value)] == 0:
        base_value = float(level_weights.argmax()) if levels else math.nan
    return _encode_groups(
        data,
        edges=None,
        groups=groups,
        group_names=names,
        group_weights=np.bincount(groups, weights),
        base_value=base_value,
        min_missing_weight=data.min_level_weight,
    )


def encode_bands(data: FactorData, edges: np.ndarray) -> FactorEncoding:
    """Give each band a group, except that a band without rows joins a neighbour."""
    segments = find_segments(data.values, edges, len(edges) + 2)
    weights = np.bincount(segments, data.weight, len(edges) + 2)
    has_rows = weights[:-1] > 0
    names = [
        name for name, is_kept in zip(format_intervals(edges), has_rows, strict=True) if is_kept
    ]
    groups = np.r_[(np.cumsum(has_rows) - 1).clip(0), len(names)]
    base_value = data.base_value
    if base_value is None:
        base_value = _find_median(data.values[segments == weights[:-1].argmax()])
    encoding = _encode_groups(
        data,
        edges=edges,
        groups=groups,
        group_names=names,
        group_weights=np.bincount(groups, weights),
        base_value=base_value,
        min_missing_weight=data.min_band_weight,
    )
    band_rows = encoding.basis[: len(names), :, 0]
    order = tuple(int(row.argmax()) if row.any() else NO_PARAMETER for row in band_rows)
    return replace(encoding, parameter_order=order)


def _find_median(values: np.ndarray) -> float:
    """Return the lower median of the observed values, or 0 if there is none."""
    values = np.sort(values[~np.isnan(values)])
    return float(str(values[(len(values) - 1) // 2])) if len(values) else 0.0


def _encode_groups(
    data: FactorData,
    *,
    edges: np.ndarray | None,
    groups: np.ndarray,
    group_names: list[str],
    group_weights: np.ndarray,
    base_value: float,
    min_missing_weight: float,
) -> FactorEncoding:
    """Return an indicator for each group but the base. The last group is for missing values.

    If those are too few for a parameter, their effect is the weighted mean of the other groups'.
    """
    is_automatic = data.spec.kind == "auto"
    names = [*group_names, MISSING_LEVEL]
    base_group = groups[find_segments(np.array([base_value]), edges, len(groups))[0]]
    has_parameter = np.arange(len(names)) != base_group
    basis = np.eye(len(names))
    if group_names and group_weights[-1] <= (min_missing_weight if is_automatic else 0):
        has_parameter[-1] = False
        basis[-1, :-1] = group_weights[:-1] / group_weights[:-1].sum()
    return FactorEncoding(
        column=data.column.name,
        label=data.spec.label,
        edges=edges,
        base_value=base_value,
        groups=groups,
        basis=basis[:, has_parameter, None],
        parameter_names=tuple(np.array(names)[has_parameter].tolist()),
        is_automatic=is_automatic,
    )


def _get_continuous_base(data: FactorData) -> float:
    return _find_median(data.values) if data.base_value is None else data.base_value


def _encode_slope(data: FactorData) -> FactorEncoding:
    """Return one column that is the value or its logarithm, and constant outside the bounds."""
    spec = data.spec
    lower, upper = spec.bounds
    base_value = _get_continuous_base(data)
    has_undefined_interval = spec.is_logarithmic and lower < _MIN_LOG_ARGUMENT
    if has_undefined_interval:
        lower = _MIN_LOG_ARGUMENT
        minimum = min(data.observed_values.min(initial=upper), upper, base_value or math.inf)
        if minimum < lower or data.base_value == 0:
            raise StackingError(
                f"The term {spec.label!r} needs positive values and a positive base, but has "
                f"{min(minimum, base_value):g}. Bound them, as in log(clip({spec.column}, 1))."
            )
    transform = math.log if spec.is_logarithmic else float
    interval = np.zeros(FUNCTION_COUNT)
    if spec.is_logarithmic:
        interval[LOG_INDEX] = 1
    else:
        interval[:2] = base_value, 1
    constant = np.eye(FUNCTION_COUNT)[0]
    intervals = [interval]
    if math.isfinite(lower):
        intervals.insert(0, transform(lower) * constant)
    if math.isfinite(upper):
        intervals.append(transform(upper) * constant)
    encoding = _encode_intervals(
        data,
        edges=np.array([bound for bound in (lower, upper) if math.isfinite(bound)]),
        origins=np.full(len(intervals), base_value),
        basis=np.array(intervals)[:, None],
        parameter_names=["(slope)"],
    )
    if not has_undefined_interval:
        return encoding
    return replace(encoding, basis=np.concatenate([encoding.basis[-1:], encoding.basis[1:]]))


def _encode_spline(data: FactorData) -> FactorEncoding:
    """Return a B-spline basis without its first column, which is constant outside the data."""
    spec = data.spec
    values = data.observed_values
    lower, upper = to_decimal_values(np.array([values.min(), values.max()]))
    knots = np.array(spec.breakpoints)
    if spec.parameter_count is not None:
        quantiles = np.linspace(0, 1, spec.parameter_count - spec.degree + 2)[1:-1]
        knots = np.unique(to_decimal_values(np.quantile(values, quantiles).astype(values.dtype)))
    edges = np.r_[lower, knots[(lower < knots) & (knots < upper)], upper]
    all_knots = np.r_[[lower] * spec.degree, edges, [upper] * spec.degree]
    column_count = len(all_knots) - spec.degree - 1
    splines = scipy.interpolate.BSpline(all_knots, np.eye(column_count)[:, 1:], spec.degree)
    origins = np.r_[lower, edges]
    basis = np.zeros((len(origins), column_count - 1, FUNCTION_COUNT))
    basis[:, :, 0] = splines(origins)
    for power in range(1, min(spec.degree + 1, POWER_COUNT)):
        basis[1:-1, :, power] = splines(origins[1:-1], nu=power) / math.factorial(power)
    names = [f"(basis {number})" for number in range(1, column_count)]
    return _encode_intervals(data, edges=edges, origins=origins, basis=basis, parameter_names=names)


def _encode_intervals(
    data: FactorData,
    *,
    edges: np.ndarray,
    origins: np.ndarray,
    basis: np.ndarray,
    parameter_names: list[str],
) -> FactorEncoding:
    """Add the missing values to a continuous basis, and centre it on the base value.

    Missing values get a parameter if the training rows have any, and otherwise the base's effect.
    """
    parameter_count = len(parameter_names)
    base_value = _get_continuous_base(data)
    encoding = FactorEncoding(
        column=data.column.name,
        label=data.spec.label,
        edges=edges,
        base_value=base_value,
        groups=np.arange(len(edges) + 2),
        basis=np.pad(basis, [(0, 1), (0, 0), (0, 0)]),
        parameter_names=tuple(parameter_names),
        origins=np.r_[origins, 0],
        parameter_order=(NO_PARAMETER, *range(parameter_count)),
    )
    if data.spec.kind == "offset":
        return encoding
    base_values = np.array([base_value])
    base_groups = encoding.find_groups(base_values)
    base_row = basis[base_groups[0]] @ encoding.evaluate_functions(base_values, base_groups)[0]
    centred_basis = encoding.basis.copy()
    centred_basis[:-1, :, 0] -= base_row
    if np.isnan(data.values).any():
        centred_basis = np.pad(centred_basis, [(0, 0), (0, 1), (0, 0)])
        centred_basis[-1, -1, 0] = 1
        parameter_names = [*parameter_names, MISSING_LEVEL]
    return replace(encoding, basis=centred_basis, parameter_names=tuple(parameter_names))
