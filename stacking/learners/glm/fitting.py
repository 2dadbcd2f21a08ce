"""Fitting a GLM's coefficients, and simplifying its automatic terms."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stacking.learners.base import FitContext, compute_intercept
from stacking.learners.convergence import record_convergence_warnings
from stacking.learners.glm.banding import merge_similar_bands
from stacking.learners.glm.cells import Cells, WorkingResponse
from stacking.learners.glm.factors import FactorData, encode_bands
from stacking.learners.glm.model import GLMModel
from stacking.learners.glm.penalties import (
    estimate_smoothing_penalty,
    find_aliased_parameters,
    find_separated_parameters,
    has_diverged,
    invert_information,
)
from stacking.learners.glm.solver import GLMProblem
from stacking.learners.glm.terms import NO_PARAMETER, GLMTerm, compute_offset, list_parameter_slices
from stacking.tables.matrix import ColumnSpec

# An automatic factor is dropped if its shrunk effects explain less of the scaled deviance.
_MIN_EXPLAINED_DEVIANCE = 2.0
# The largest of k chi-squared statistics grows with 2 log(k) by chance alone. So all automatic
# factors are dropped unless one exceeds the minimum above by this multiple of log(k).
_MULTIPLICITY_PENALTY = 2.5
_MAX_DISPERSION_CORRECTION = 2.0


@dataclass(frozen=True, kw_only=True)
class _Pilot:
    """The training rows' margins under an earlier model, at which penalties are estimated."""

    margins: np.ndarray
    working: WorkingResponse
    dispersion: float
    intercept: float | None = None  # if that model is a constant

    @classmethod
    def from_margins(cls, training: FitContext, margins: np.ndarray) -> _Pilot:
        working = WorkingResponse.from_margins(training.objective, training.data, margins)
        dispersion = working.estimate_group_dispersion(training.data.group)
        return cls(margins=margins, working=working, dispersion=dispersion)


@dataclass(frozen=True)
class _GroupEffects:
    """The estimate on the link scale, and the Fisher information, of each group of a factor."""

    estimates: np.ndarray
    information: np.ndarray

    @property
    def explained_deviance(self) -> float:
        deviations = self.estimates - np.average(self.estimates, weights=self.information)
        return float(self.information @ deviations**2)


def fit_glm(
    terms: Sequence[GLMTerm],
    training: FitContext,
    automatic_factors: Mapping[str, FactorData],
    max_band_count: int,
) -> GLMModel:
    """Fit `terms`, and refit without the weak automatic ones and with similar bands merged.

    `automatic_factors` is by column name.
    """
    constant_pilot = _fit_constant(terms, training)
    model = _fit_terms(terms, training, constant_pilot)
    is_merged = False
    while automatic_factors:
        pilot = _Pilot.from_margins(training, model.compute_margins(training.data.x))
        if training.objective.power > 1:
            # Thin groups absorb the largest amounts, so the residuals understate the dispersion.
            limit = _MAX_DISPERSION_CORRECTION * pilot.dispersion
            dispersion = np.clip(constant_pilot.dispersion, pilot.dispersion, limit)
            pilot = replace(pilot, dispersion=dispersion)
        effects_by_column = _measure_automatic_effects(model, pilot, automatic_factors)
        terms = _drop_weak_terms(model.terms, effects_by_column, is_first_selection=not is_merged)
        if not is_merged:
            terms = _merge_bands(terms, effects_by_column, automatic_factors, max_band_count)
        if is_merged and len(terms) == len(model.terms):
            break
        model = _fit_terms(terms, training, pilot)
        is_merged = True
    return model


def _fit_constant(terms: Sequence[GLMTerm], training: FitContext) -> _Pilot:
    """Return the pilot of a model with only an intercept and the offsets."""
    data = training.data
    offset = compute_offset(terms, data.x)
    offset_data = replace(data, x=replace(data.x, offset=offset))
    intercept = float(compute_intercept(replace(training, data=offset_data)))
    return replace(_Pilot.from_margins(training, intercept + offset), intercept=intercept)


def _measure_automatic_effects(
    model: GLMModel, pilot: _Pilot, automatic_factors: Mapping[str, FactorData]
) -> dict[str, _GroupEffects]:
    """Return the effects of each automatic term of `model`, by column name."""
    row_information = pilot.working.weight / pilot.dispersion
    effects_by_column = {}
    for term, coefficients in model.term_coefficients:
        factor = term.factors[0]
        if factor.is_automatic:
            estimates = term.compute_group_effects(coefficients)[:, 0]
            groups = factor.find_groups(automatic_factors[factor.column].values)
            information = np.bincount(groups, row_information, len(estimates))
            effects_by_column[factor.column] = _GroupEffects(estimates, information)
    return effects_by_column


def _drop_weak_terms(
    terms: Sequence[GLMTerm],
    effects_by_column: Mapping[str, _GroupEffects],
    *,
    is_first_selection: bool,
) -> list[GLMTerm]:
    """Return `terms` without the automatic ones whose effects could be due to chance."""
    deviances = {name: effects.explained_deviance for name, effects in effects_by_column.items()}
    min_deviance = _MIN_EXPLAINED_DEVIANCE
    if is_first_selection and deviances:
        chance_deviance = min_deviance + _MULTIPLICITY_PENALTY * math.log(len(deviances))
        if max(deviances.values()) < chance_deviance:
            min_deviance = chance_deviance
    return [
        term
        for term in terms
        if not term.factors[0].is_automatic or deviances[term.columns[0]] >= min_deviance
    ]


def _merge_bands(
    terms: Sequence[GLMTerm],
    effects_by_column: Mapping[str, _GroupEffects],
    automatic_factors: Mapping[str, FactorData],
    max_band_count: int,
) -> list[GLMTerm]:
    """Merge the similar bands of each automatic term, and drop a term that is left with one."""
    merged_terms = []
    for term in terms:
        factor = term.factors[0]
        if factor.is_automatic and factor.edges is not None:
            effects = effects_by_column[factor.column]
            edges = merge_similar_bands(
                factor.edges, effects.estimates[:-1], effects.information[:-1], max_band_count
            )
            term = GLMTerm((encode_bands(automatic_factors[factor.column], edges),))
        if term.parameter_count or term.is_offset:
            merged_terms.append(term)
    return merged_terms


def _fit_terms(terms: Sequence[GLMTerm], training: FitContext, pilot: _Pilot) -> GLMModel:
    """Estimate the penalties from the quadratic approximation at `pilot`, and fit `terms`."""
    data = training.data
    objective = training.objective
    working = pilot.working
    dispersion = pilot.dispersion
    cells = Cells.from_rows(terms, data)
    information = cells.compute_gram_matrix(cells.sum_rows(working.weight))
    working_labels = pilot.margins - cells.offset[cells.cell_indices] + working.residual
    moments = cells.design.T @ cells.sum_rows(working.weight * working_labels)
    penalty = estimate_smoothing_penalty(terms, information, moments, dispersion)
    is_aliased = find_aliased_parameters(information + penalty)
    start = np.zeros(len(moments))
    if pilot.intercept is not None:
        # A full Newton step from a constant overshoots strong effects.
        start[0] = pilot.intercept
    else:
        is_free = ~is_aliased
        inverse = invert_information((information + penalty)[np.ix_(is_free, is_free)])
        start[is_free] = inverse @ moments[is_free]
    training.check_deadline()
    problem = GLMProblem(
        cells=cells,
        objective=objective,
        penalty=penalty,
        is_fixed=is_aliased,
        constraints=_list_constraints(terms, data.x.columns),
    )
    penalty, coefficients, parameter_indices = _solve_with_priors(problem, start, dispersion)
    return GLMModel(
        objective=objective,
        terms=tuple(terms),
        coefficients=coefficients,
        penalty=penalty,
        parameter_indices=parameter_indices,
        is_aliased=is_aliased,
    )


def _solve_with_priors(
    problem: GLMProblem, start: np.ndarray, dispersion: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the penalty, coefficients and parameter indices of a fit with finite estimates.

    A level without claims would be priced at 0, so it gets a standard normal prior. If combinations
    of columns still diverge, all the unpenalised coefficients get one.
    """
    cells = problem.cells
    needs_prior = (problem.penalty.diagonal() == 0) & ~problem.is_fixed
    needs_prior[0] = False
    precisions = dispersion * needs_prior * cells.compute_column_scales() ** 2
    is_separated = find_separated_parameters(cells, problem.objective)
    penalty = problem.penalty + np.diag(precisions * is_separated)
    with suppress(np.linalg.LinAlgError), record_convergence_warnings() as messages:
        coefficients, parameter_indices = replace(problem, penalty=penalty).solve(start)
        if not (messages or has_diverged(cells, problem.objective, coefficients)):
            return penalty, coefficients, parameter_indices
    penalty = problem.penalty + np.diag(precisions)
    return penalty, *replace(problem, penalty=penalty).solve(start)


def _list_constraints(
    terms: Sequence[GLMTerm], columns: Sequence[ColumnSpec]
) -> list[tuple[int, int]]:
    """Return the pairs (i, j) of coefficients for which monotonicity requires β[i] ≤ β[j]."""
    signs = {column.name: column.monotone_constraint for column in columns}
    pairs: list[tuple[int, int]] = []
    for term, parameters in zip(terms, list_parameter_slices(terms), strict=True):
        factor = term.factors[0]
        if sign := signs[factor.column]:
            order = [
                index if index == NO_PARAMETER else parameters.start + index
                for index in factor.parameter_order
            ]
            pairs += pairwise(order[::sign])
    return pairs
