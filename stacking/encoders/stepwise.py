"""Stepwise term selection for unpenalised linear and logistic regression."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import LabelledData
from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import FeatureMatrix

# The name of one column, the names of the columns that interact, or no name for the intercept.
Term = tuple[str, ...]
_INTERCEPT: Term = ()
# A column is collinear if earlier columns leave less than this fraction of its variance. That is
# above the rounding error of single-precision inputs.
_MIN_UNEXPLAINED_VARIANCE = 1e-10


class TermBlock(NamedTuple):
    """The columns of the design matrix that represent one term."""

    names: list[str]
    values: np.ndarray


class TermFit(NamedTuple):
    """A model that is fitted on a set of terms."""

    negative_log_likelihood: float
    coefficients: dict[Term, np.ndarray]


@dataclass(kw_only=True)
class StepwiseSearch:
    """Training data as one block of the design matrix per term.

    A numeric column is one imputed column, and a categorical one has a dummy column for each level
    after the first. Fits are cached, since a search visits the same sets of terms many times.
    """

    blocks: dict[Term, TermBlock]
    y: np.ndarray
    objective: Objective
    fit_cache: dict[frozenset[Term], TermFit] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: LabelledData, objective: Objective) -> StepwiseSearch:
        if objective.kind not in ("binary", "regression"):
            raise StackingError(
                f"Stepwise selection does not support objective={objective.kind!r}. "
                "Use a binary or regression target."
            )
        blocks = {_INTERCEPT: TermBlock(["intercept"], np.ones((len(data), 1)))}
        for index, name in enumerate(data.x.names):
            blocks[name,] = _build_column_block(data.x, index)
        return cls(blocks=blocks, y=data.y, objective=objective)

    @property
    def columns(self) -> list[Term]:
        """The terms that consist of one column: the main effects."""
        return [term for term in self.blocks if len(term) == 1]

    def take_rows(self, rows: np.ndarray) -> StepwiseSearch:
        """Return a search on the selected rows, with an empty cache."""
        blocks = {
            term: TermBlock(block.names, block.values[rows]) for term, block in self.blocks.items()
        }
        return StepwiseSearch(blocks=blocks, y=self.y[rows], objective=self.objective)

    def get_block(self, term: Term) -> TermBlock:
        """Return the block of `term`. That of an interaction is built on first use."""
        if term not in self.blocks:
            self.blocks[term] = reduce(_multiply_blocks, (self.blocks[name,] for name in term))
        return self.blocks[term]

    def build_design_matrix(self, terms: Iterable[Term]) -> np.ndarray:
        """Return the blocks of `terms`, side by side."""
        return np.hstack([self.get_block(term).values for term in terms])

    def fit_statsmodels(self, x: np.ndarray, **logit_options: Any) -> Any:
        """Fit the design matrix `x`, which has full rank, and return the statsmodels result."""
        # statsmodels is slow to import.
        from statsmodels.discrete.discrete_model import Logit
        from statsmodels.regression.linear_model import OLS

        if self.objective.kind == "regression":
            return OLS(self.y, x, hasconst=True).fit()
        # In a small sample, a rare level may separate the classes. The likelihood stays valid, so
        # the default callback, which warns of separation, is replaced.
        with np.errstate(over="ignore", divide="ignore"):
            return Logit(self.y, x, check_rank=False, hasconst=True).fit(
                disp=0, warn_convergence=False, callback=lambda *_: None, **logit_options
            )

    def fit(self, terms: Iterable[Term]) -> TermFit:
        """Fit an intercept and `terms` to a loose tolerance, or return the cached fit.

        A column that is collinear with earlier ones gets the coefficient 0.
        """
        term_set = frozenset(terms)
        if term_set in self.fit_cache:
            return self.fit_cache[term_set]
        fitted_terms = [_INTERCEPT, *sorted(term_set)]
        x = self.build_design_matrix(fitted_terms)
        is_estimable = ~find_collinear_columns(x)
        estimates = np.zeros(x.shape[1])
        try:
            result = self.fit_statsmodels(x[:, is_estimable], tol=1e-3, maxiter=12)
        except np.linalg.LinAlgError:  # separation made the Hessian singular, so skip these terms
            negative_log_likelihood = np.inf
        else:
            estimates[is_estimable] = result.params
            with np.errstate(over="ignore", divide="ignore"):
                negative_log_likelihood = float(np.nan_to_num(-result.llf, nan=np.inf))
        column_counts = [len(self.get_block(term).names) for term in fitted_terms]
        coefficients = np.split(estimates, np.cumsum(column_counts)[:-1])
        self.fit_cache[term_set] = TermFit(
            negative_log_likelihood=negative_log_likelihood,
            coefficients=dict(zip(fitted_terms, coefficients, strict=True)),
        )
        return self.fit_cache[term_set]

    def predict(self, coefficients: dict[Term, np.ndarray]) -> np.ndarray:
        """Predict this search's rows with the `coefficients` of a fit."""
        x = self.build_design_matrix(coefficients)
        return self.objective.apply_inverse_link(x @ np.concatenate(list(coefficients.values())))

    def select_terms(self, penalty: float) -> list[Term]:
        """Add or remove one column at a time, while that lowers −log L + penalty × column count."""

        def compute_criterion(terms: frozenset[Term]) -> float:
            return self.fit(terms).negative_log_likelihood + penalty * len(terms)

        selected: frozenset[Term] = frozenset()
        while True:
            neighbours = [selected ^ {term} for term in self.columns]
            best = min([selected, *neighbours], key=compute_criterion)
            if best == selected:
                return [term for term in self.columns if term in selected]
            selected = best


def find_collinear_columns(x: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that earlier columns determine. The first is the intercept."""
    centred = x - x.mean(axis=0)
    covariance = centred.T @ centred
    thresholds = _MIN_UNEXPLAINED_VARIANCE * covariance.diagonal()
    is_collinear = np.ptp(x, axis=0) == 0
    is_collinear[0] = False
    for index in range(1, x.shape[1]):
        variance = covariance[index, index]
        if is_collinear[index] or variance <= thresholds[index]:
            is_collinear[index] = True
        else:  # one step of Gaussian elimination leaves the covariance of the residuals
            covariance -= np.outer(covariance[index], covariance[index] / variance)
    return is_collinear


def _build_column_block(x: FeatureMatrix, index: int) -> TermBlock:
    column = x.columns[index]
    if column.levels is None:
        values = x.values[:, index].astype(np.float64)
        observed_values = values[~np.isnan(values)]
        fill_value = np.median(observed_values) if len(observed_values) else 0
        return TermBlock([column.name], np.nan_to_num(values, nan=fill_value)[:, None])
    codes = x.get_category_codes(index)
    dummy_codes = np.unique(codes)[1:]
    levels = (*column.levels, MISSING_LEVEL)
    names = [f"{column.name} {levels[code]}" for code in dummy_codes]
    return TermBlock(names, (codes[:, None] == dummy_codes).astype(np.float64))


def _multiply_blocks(left: TermBlock, right: TermBlock) -> TermBlock:
    """Return the product of each column of `left` with each column of `right`."""
    names = [" × ".join(pair) for pair in product(left.names, right.names)]
    products = left.values[:, :, None] * right.values[:, None, :]
    return TermBlock(names, products.reshape(len(products), -1))
