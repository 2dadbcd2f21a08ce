"""The penalties of a GLM: smoothing between bands, shrinkage of levels, and their strengths."""

from collections.abc import Sequence

import numpy as np
import scipy

from stacking.learners.glm.cells import Cells
from stacking.learners.glm.terms import (
    FactorEncoding,
    GLMTerm,
    list_parameter_slices,
)
from stacking.scoring.objectives import Objective

# Relative to the mean information of a term's parameters.
_INITIAL_STRENGTH = 0.1
_STRENGTH_BOUNDS = (1e-6, 1e5)
_MAX_ITERATION_COUNT = 30
_STRENGTH_TOLERANCE = 0.02
# A column is aliased if less than this share of it is independent of the earlier columns.
_MIN_INDEPENDENT_SHARE = 1e-9
_MAX_EFFECT = 12  # on the link scale


def build_difference_matrix(parameter_order: Sequence[int], parameter_count: int) -> np.ndarray:
    """Return the matrix that maps coefficients to the differences between neighbours."""
    rows = np.eye(parameter_count + 1, parameter_count)  # `NO_PARAMETER` selects the row of zeros
    return np.diff(rows[list(parameter_order)], axis=0)


def build_unit_penalty(factor: FactorEncoding) -> tuple[np.ndarray, int]:
    """Return a factor's penalty matrix at strength 1, and its rank. Neither depends on the base.

    It sums the squared differences between neighbouring bands, or between levels and their mean.
    """
    parameter_count = len(factor.parameter_names)
    if factor.edges is None:
        return np.eye(parameter_count) - 1 / (parameter_count + 1), parameter_count
    differences = build_difference_matrix(factor.parameter_order, parameter_count)
    return differences.T @ differences, len(differences)


def estimate_smoothing_penalty(
    terms: Sequence[GLMTerm], information: np.ndarray, moments: np.ndarray, dispersion: float
) -> np.ndarray:
    """Return the penalty matrix of the automatic terms that maximises the marginal likelihood.

    The likelihood is approximated by the least-squares problem with the normal equations
    `information` × coefficients = `moments`. The strengths follow the Fellner-Schall iteration
    (Wood and Fasiolo, 2017), and for a category are those of Bühlmann-Straub credibility.
    """
    blocks = []
    for term, parameters in zip(terms, list_parameter_slices(terms), strict=True):
        if term.factors[0].is_automatic:
            unit_penalty, rank = build_unit_penalty(term.factors[0])
            if rank:
                scale = information.diagonal()[parameters].mean()
                blocks.append((parameters, scale * unit_penalty, rank))
    penalty = np.zeros_like(information)
    strengths = np.full(len(blocks), _INITIAL_STRENGTH)
    for _ in range(_MAX_ITERATION_COUNT if blocks else 0):
        for strength, (parameters, unit_penalty, _) in zip(strengths, blocks, strict=True):
            penalty[parameters, parameters] = strength * unit_penalty
        inverse = invert_information(information + penalty)
        coefficients = inverse @ moments
        previous_strengths = strengths.copy()
        for index, (parameters, unit_penalty, rank) in enumerate(blocks):
            penalised_count = (inverse * penalty)[parameters, parameters].sum()
            roughness = coefficients[parameters] @ unit_penalty @ coefficients[parameters]
            strength = dispersion * (rank - penalised_count) / roughness if roughness else np.inf
            strengths[index] = np.clip(strength, *_STRENGTH_BOUNDS)
        if np.allclose(strengths, previous_strengths, rtol=_STRENGTH_TOLERANCE, atol=0):
            break
    return penalty


def find_separated_parameters(cells: Cells, objective: Objective) -> np.ndarray:
    """Return a mask of the columns whose rows have no claim, or one class, so that they diverge."""
    if objective.has_identity_link:
        return np.zeros(cells.design.shape[1], dtype=bool)
    magnitudes = abs(cells.design).T
    is_separated = magnitudes @ cells.y == 0
    if objective.is_classification:
        is_separated |= magnitudes @ (1 - cells.y) == 0
    return is_separated & (magnitudes @ cells.weight > 0)


def has_diverged(cells: Cells, objective: Objective, coefficients: np.ndarray) -> bool:
    """Return whether `coefficients` predict a label with the certainty that implies separation."""
    if objective.has_identity_link:
        return False
    effects = cells.design @ coefficients
    if objective.has_log_link:
        effects = effects[cells.y == 0] - effects.max()
    return not (np.abs(effects) < _MAX_EFFECT).all()


def find_aliased_parameters(information: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that are 0, or linear combinations of earlier columns."""
    scale = np.sqrt(information.diagonal())
    scale[scale == 0] = 1
    correlation = information / np.outer(scale, scale)
    # A Cholesky factorisation that skips the aliased columns.
    factor = np.zeros_like(correlation)
    for index in range(len(factor)):
        column = correlation[index:, index] - factor[index:, :index] @ factor[index, :index]
        if column[0] > _MIN_INDEPENDENT_SHARE:
            factor[index:, index] = column / np.sqrt(column[0])
    return factor.diagonal() == 0


def invert_information(information: np.ndarray) -> np.ndarray:
    """Return the inverse of a positive semi-definite matrix whose columns differ in scale."""
    scale = np.sqrt(information.diagonal())
    scale[scale == 0] = 1
    scales = np.outer(scale, scale)
    identity = np.eye(len(information))
    # The jitter exceeds the rounding error of a singular matrix.
    factor = scipy.linalg.cho_factor(information / scales + 1e-11 * identity)
    return scipy.linalg.cho_solve(factor, identity) / scales
