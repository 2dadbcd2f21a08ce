"""Coefficients of an unpenalised model with their standard errors, and along a penalty path."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.optimize import linprog

from stacking.analysis.selection import build_stepwise_search
from stacking.core.errors import StackingError, format_values
from stacking.encoders.stepwise import find_collinear_columns
from stacking.learners.linear.penalised import PenaltyPathModel
from stacking.stacks.model import Model
from stacking.tables.conversion import Table

_REMEDY = "Remove those columns from `terms`, or merge their rare levels."


def coefficient_table(
    table: Table, target: str, terms: Sequence[str | Sequence[str]]
) -> pl.DataFrame:
    """Return the coefficients of a logistic or least-squares regression, with their p-values.

    A categorical column's first level is its reference level. Missing numeric values are imputed
    with the median. Collinear terms, and terms that separate the classes, have no finite estimate
    and are rejected.

    Parameters
    ----------
    table
        The rows to fit on.
    target
        A binary or numeric column.
    terms
        Column names for main effects, and pairs of names for interactions.
    """
    model_terms = [(term,) if isinstance(term, str) else tuple(term) for term in terms]
    column_names = list(dict.fromkeys(name for term in model_terms for name in term))
    search = build_stepwise_search(table, target, column_names)
    intercept_term = ()
    fitted_terms = [intercept_term, *model_terms]
    names = np.array([name for term in fitted_terms for name in search.get_block(term).names])
    x = search.build_design_matrix(fitted_terms)
    collinear_names = names[find_collinear_columns(x)].tolist()
    if collinear_names:
        raise StackingError(
            f"The coefficients of {format_values(collinear_names)} cannot be estimated, because "
            f"their columns are constant or collinear with earlier terms. {_REMEDY}"
        )
    if search.objective.is_classification:
        separating_names = names[_find_separating_columns(x, search.y)].tolist()
        if separating_names:
            raise StackingError(
                f"The coefficients of {format_values(separating_names)} do not converge, because "
                f"they predict {target!r} perfectly in some rows (separation). {_REMEDY}"
            )
    result = search.fit_statsmodels(x, tol=1e-12)
    return pl.DataFrame(
        {
            "term": names,
            "estimate": result.params,
            "std_error": result.bse,
            "z": result.tvalues,
            "p": result.pvalues,
        }
    )


def _find_separating_columns(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a mask of the columns in a combination that separates the classes of `y`.

    The likelihood has no maximum if some coefficients give no row a margin of the wrong sign, and
    some rows a margin of the right sign. A linear program finds them (Konis, 2007).
    """
    standardised = np.c_[x[:, 0], (x[:, 1:] - x[:, 1:].mean(axis=0)) / x[:, 1:].std(axis=0)]
    signed_rows = np.unique(standardised * np.where(y == 1, 1, -1)[:, None], axis=0)
    solution = linprog(
        -signed_rows.sum(axis=0), A_ub=-signed_rows, b_ub=np.zeros(len(signed_rows)), bounds=(-1, 1)
    )
    return np.r_[False, np.abs(solution.x[1:]) > 1e-6]


def penalty_path(model: Model, stage: str, most: int = 15) -> pl.DataFrame:
    """Return the coefficients of a `Penalised` learner at each penalty, in the first outer fold.

    Numeric columns are standardised. A level's coefficient is its difference from the most
    frequent level.

    Parameters
    ----------
    model
        A fitted model.
    stage
        The name of a stage that has a `Penalised` learner.
    most
        The maximum number of terms. Those that are non-zero for the most penalties come first.
    """
    first_row = model.training_result.get_stage_inputs(stage, np.arange(1))
    state = model.fold_states[0][stage]
    path_models = [member for member in state.models if isinstance(member, PenaltyPathModel)]
    if not path_models:
        raise StackingError(
            f"Stage {stage!r} has no Penalised learner. Pass a `stage` that has one."
        )
    path = path_models[0].path
    penalties = path_models[0].penalties
    terms = path.design.describe_terms(state.transform(first_row).columns)
    term_names = [f"{column.name} {level or ''}".strip() for column, level in terms]
    nonzero_counts = (path.coefficients != 0).sum(axis=0)
    midpoint_magnitudes = np.abs(path.coefficients[len(penalties) // 2])
    term_indices = np.lexsort((-midpoint_magnitudes, -nonzero_counts))[:most]
    return pl.concat(
        pl.DataFrame(
            {
                "term": term_names[index],
                "penalty": penalties,
                "estimate": path.coefficients[:, index],
            }
        )
        for index in term_indices
    )
