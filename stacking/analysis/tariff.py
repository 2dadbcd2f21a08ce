"""The tariff: one table of relativities that reproduces a model's final prediction."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.learners.constant import ConstantModel
from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.learners.glm.model import GLMModel
from stacking.learners.glm.segments import Segments
from stacking.learners.glm.terms import (
    FUNCTION_COUNT,
    LOG_INDEX,
    POWER_COUNT,
    FactorEncoding,
    GLMTerm,
)
from stacking.stacks.blend_model import BlendModel
from stacking.stacks.model import Model
from stacking.steps.calibration import Rescale
from stacking.steps.formula import Formula
from stacking.steps.stage import Stage
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

BASE_FACTOR = "(base)"
_FIRST_COLUMNS = ("factor", "level", "lower", "upper", "relativity")
_INTERACTION_COLUMNS = tuple(f"{name}_2" for name in _FIRST_COLUMNS[:-1])
# The weights of a continuous factor's functions, after the constant.
_CURVE_COLUMNS = ("linear", "quadratic", "cubic", "power")

_FittedTerm = tuple[GLMTerm, np.ndarray]


@dataclass(frozen=True)
class _Product:
    """A prediction as exp(`log_rate` + the terms' effects) × exposure ^ `exposure_power`."""

    log_rate: float
    terms: tuple[_FittedTerm, ...] = ()
    exposure_power: int = 0


def is_tariff(model: Model | BlendModel) -> bool:
    """Return whether a model's final prediction is a product that `tariff_table` can describe.

    Parameters
    ----------
    model
        A fitted or loaded model.
    """
    try:
        _factorise_model(model)
    except StackingError:
        return False
    return True


def tariff_table(model: Model | BlendModel) -> pl.DataFrame:
    """Return the table that reproduces a model's price, as in tariff.csv.

    The price is the "(base)" row's relativity × the exposure × each factor's matching relativity.
    A category matches `level`, and a number matches `lower` ≤ value < `upper`, where null is
    unbounded. The level "(missing)" prices a missing value or a new level. Interactions, slopes,
    splines and offsets add columns, which the manual's page on tariffs describes.

    Parameters
    ----------
    model
        A fitted or loaded model whose prediction is a log-link `GLM` stage, a product of such
        stages, or a `Rescale` of either. `--learner glm` builds one for a count or an amount.
    """
    product = _factorise_model(model)
    assert isinstance(model, Model)
    columns = {column.name: column for column in model.columns}
    column_order = list(columns)
    terms_by_columns: dict[tuple[str, ...], list[_FittedTerm]] = defaultdict(list)
    for term, coefficients in _align_interaction_bases(product.terms, columns):
        terms_by_columns[term.columns].append((term, coefficients))
    log_rate = product.log_rate
    tables = []
    for names in sorted(terms_by_columns, key=lambda key: (len(key), column_order.index(key[0]))):
        table, base_effect = _tabulate_terms(terms_by_columns[names], [columns[n] for n in names])
        tables.append(table)
        log_rate += base_effect
    base_row = pl.DataFrame(
        [(BASE_FACTOR, None, None, None, math.exp(log_rate))],
        dict(zip(_FIRST_COLUMNS, [pl.String] * 2 + [pl.Float64] * 3, strict=True)),
        orient="row",
    )
    table = pl.concat([base_row, *tables], how="diagonal")
    column_names = [*_FIRST_COLUMNS, *_INTERACTION_COLUMNS, "origin", *_CURVE_COLUMNS]
    return table.select(name for name in column_names if name in table.columns)


def _build_error(reason: str) -> StackingError:
    return StackingError(
        f"The model is not a tariff: {reason}. Fit one count or amount with --learner glm, or "
        "with learners=[GLM()] in Python."
    )


def _factorise_model(model: Model | BlendModel) -> _Product:
    if not isinstance(model, Model):
        raise _build_error("it is a blend of runs")
    final_names = list(model.stack.final_step_by_target.values())
    if len(final_names) > 1:
        raise _build_error(f"it has {len(final_names)} targets")
    if not any(stage.is_single_glm for stage in model.stack.stages):
        raise _build_error("it has no stage with one GLM learner")
    product = _factorise_step(model, final_names[0])
    if product.exposure_power != bool(model.stack.exposure):
        raise _build_error("its prediction is not proportional to the exposure")
    return product


def _factorise_step(model: Model, name: str) -> _Product:
    if name not in model.stack.step_names:
        raise _build_error(f"it multiplies by the column {name!r}, and not by an offset")
    step = model.stack.get_step(name)
    state = model.fold_states[0][name]
    if isinstance(step, Rescale) and state > 0:
        product = _factorise_step(model, step.of)
        return replace(product, log_rate=product.log_rate + math.log(state))
    if isinstance(step, Formula) and len(step.reads) == 2:
        left_name, right_name = step.reads
        if step.expression.meta.eq(pl.col(left_name) * pl.col(right_name)):
            left = _factorise_step(model, left_name)
            right = _factorise_step(model, right_name)
            return _Product(
                left.log_rate + right.log_rate,
                left.terms + right.terms,
                left.exposure_power + right.exposure_power,
            )
    is_plain_stage = isinstance(step, Stage) and not (step.uses or step.offset or step.prepare)
    if isinstance(step, Stage) and is_plain_stage and state.objective.has_log_link:
        exposure_power = int(bool(step.exposure))
        match state.models:
            case [GLMModel() as glm]:
                return _Product(glm.coefficients[0], tuple(glm.term_coefficients), exposure_power)
            case [ConstantModel() as constant]:
                return _Product(float(constant.margin), (), exposure_power)
    raise _build_error(
        f"{name!r} is neither a log-link GLM without `uses`, `offset` and `prepare`, nor a product "
        "of two steps, nor a Rescale"
    )


def _align_interaction_bases(
    terms: Sequence[_FittedTerm], columns: Mapping[str, ColumnSpec]
) -> list[_FittedTerm]:
    """Return terms with the same sum, whose interactions are 0 where either factor is at its base.

    A column's base is that of its first term. The severity stage may have chosen another, and the
    difference belongs to the main effects.
    """
    base_values: dict[str, float] = {}
    aligned_terms = []
    for term, coefficients in terms:
        for factor in term.factors:
            base_values.setdefault(factor.column, factor.base_value)
        if len(term.factors) == 1:
            aligned_terms.append((term, coefficients))
            continue
        (first, first_shift), (second, second_shift) = (
            _move_base(factor, columns[factor.column], base_values[factor.column])
            for factor in term.factors
        )
        matrix = coefficients.reshape(len(first_shift), len(second_shift))
        aligned_terms += [
            (GLMTerm((first, second)), coefficients),
            (GLMTerm(term.factors[:1]), matrix @ second_shift),
            (GLMTerm((second,)), first_shift @ matrix),
        ]
    return aligned_terms


def _move_base(
    factor: FactorEncoding, column: ColumnSpec, base_value: float
) -> tuple[FactorEncoding, np.ndarray]:
    """Return `factor` with design columns that are 0 at `base_value`, and what each was there."""
    (shift,) = factor.build_design(FeatureMatrix(np.array([[base_value]]), (column,))).toarray()
    basis = factor.basis.copy()
    basis[:, :, 0] -= shift
    return replace(factor, basis=basis, base_value=base_value), shift


def _tabulate_terms(
    terms: Sequence[_FittedTerm], columns: Sequence[ColumnSpec]
) -> tuple[pl.DataFrame, float]:
    """Return the rows of the terms that share `columns`, and the effect moved to the base rate.

    The stages may differ in their base levels, so those of the first term get the relativity 1.
    """
    factors_by_axis = list(zip(*(term.factors for term, _ in terms), strict=True))
    axes = list(map(Segments.from_factors, columns, factors_by_axis, strict=True))
    base_values = [factors[0].base_value for factors in factors_by_axis]
    points = [axis.find_nearest_values(base) for axis, base in zip(axes, base_values, strict=True)]
    grid_indices = np.indices(tuple(map(len, axes))).reshape(len(axes), -1)
    grid = [values[indices] for values, indices in zip(points, grid_indices, strict=True)]
    # An interval's powers are taken about its first finite bound, or else about the base value.
    first_axis = axes[0].to_table()[grid_indices[0]]
    origins = (
        first_axis["lower"].fill_null(first_axis["upper"]).fill_null(base_values[0]).to_numpy()
    )

    weights = np.zeros((len(origins), FUNCTION_COUNT))
    base_row = FeatureMatrix(np.array([base_values]), tuple(columns))
    base_effect = 0.0
    for term, coefficients in terms:
        groups = tuple(f.find_groups(values) for f, values in zip(term.factors, grid, strict=True))
        term_weights = term.compute_group_effects(coefficients)[groups]
        if (term_origins := term.factors[0].origins) is not None:
            term_weights = _shift_origins(term_weights, origins - term_origins[groups[0]])
        weights[:, : term_weights.shape[1]] += term_weights
        if not term.is_offset:
            base_effect += float(term.compute_effects(base_row, coefficients)[0])

    table = first_axis.with_columns(relativity=np.exp(weights[:, 0] - base_effect))
    if len(axes) > 1:
        table = table.hstack(axes[1].to_table()[grid_indices[1]].rename(lambda name: f"{name}_2"))
    if any(factor.is_continuous for factor in factors_by_axis[0]):
        curve = dict(zip(_CURVE_COLUMNS, weights[:, 1:].T, strict=True))
        curve_columns = pl.DataFrame({"origin": origins, **curve})
        table = table.hstack(curve_columns).with_columns(
            pl.when(pl.col("level").is_null()).then(pl.col(curve_columns.columns))
        )
    # A real level called "(missing)" would repeat the row of the missing values.
    is_listed = np.ones(len(table), dtype=bool)
    for axis, indices in zip(axes, grid_indices, strict=True):
        is_listed &= np.r_[np.array(axis.labels[:-1]) != MISSING_LEVEL, True][indices]
    return table.filter(is_listed), base_effect


def _shift_origins(weights: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the weights of the same functions, with each row's origin moved by its shift."""
    shifted = np.zeros_like(weights)
    shifted[:, LOG_INDEX] = weights[:, LOG_INDEX]
    for power in range(POWER_COUNT):
        for new_power in range(power + 1):
            binomial = math.comb(power, new_power) * shifts ** (power - new_power)
            shifted[:, new_power] += binomial * weights[:, power]
    return shifted
