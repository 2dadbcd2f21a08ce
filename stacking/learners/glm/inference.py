"""Inference for a fitted GLM: standard errors, goodness of fit and drop-one tests."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
import scipy

from stacking.learners.base import LabelledData
from stacking.learners.glm.cells import Cells, WorkingResponse
from stacking.learners.glm.effects import tabulate_effects
from stacking.learners.glm.model import GLMModel, GLMSummary
from stacking.learners.glm.penalties import invert_information
from stacking.learners.glm.solver import GLMProblem, build_tie_matrix
from stacking.learners.glm.terms import NO_PARAMETER, list_parameter_slices

Z_SCORE_95_PERCENT = 1.959963984540054

_AUTOMATIC_NOTE = "approximate: penalised, and its groups were chosen from these rows"
_CONSTRAINED_NOTE = "approximate: a monotone constraint binds"
_PRIOR_NOTE = "approximate: penalised, since estimates would diverge, as for a level without claims"
_ALIASED_NOTE = "aliased: fixed at 0, since it has no rows or repeats earlier terms"
_DROP_ONE_SCHEMA = {
    "factor": pl.String,
    "df": pl.Float64,
    "deviance_increase": pl.Float64,
    "chi_squared": pl.Float64,
    "p": pl.Float64,
    "note": pl.String,
}


def summarise_glm(
    model: GLMModel, data: LabelledData, exposure: np.ndarray, *, includes_drop_one: bool = True
) -> GLMSummary:
    """Return the inference tables of `model`, which was fitted on `data`.

    The weights of `data` are on their original scale, and include `exposure`. The drop-one tests
    need one fit each, and are omitted unless `includes_drop_one` is true.
    """
    inference = _Inference(model, data, exposure)
    tests = inference.run_drop_one_tests() if includes_drop_one else []
    return GLMSummary(
        coefficients=inference.tabulate_coefficients(),
        statistics=inference.tabulate_statistics(),
        drop_one_tests=pl.DataFrame(tests, _DROP_ONE_SCHEMA).fill_nan(None),
        effects=tabulate_effects(model, data, inference.covariance),
    )


@dataclass(frozen=True)
class _Inference:
    """A fitted GLM with its training rows, and the quantities that its tables share."""

    model: GLMModel
    data: LabelledData
    exposure: np.ndarray

    @cached_property
    def cells(self) -> Cells:
        return Cells.from_rows(self.model.terms, self.data)

    @cached_property
    def penalty(self) -> np.ndarray:
        return self.model.penalty * self.data.weight.mean()

    @cached_property
    def margins(self) -> np.ndarray:
        return self.cells.compute_margins(self.model.coefficients)[self.cells.cell_indices]

    @cached_property
    def working(self) -> WorkingResponse:
        return WorkingResponse.from_margins(self.model.objective, self.data, self.margins)

    @cached_property
    def information(self) -> np.ndarray:
        return self.cells.compute_gram_matrix(self.cells.sum_rows(self.working.weight))

    @cached_property
    def inverse_hessian(self) -> np.ndarray:
        """The inverse of the penalised information, in the space that the ties leave."""
        ties = build_tie_matrix(self.model.parameter_indices)
        return ties @ invert_information(ties.T @ (self.information + self.penalty) @ ties) @ ties.T

    def count_parameters(self, is_counted: np.ndarray) -> float:
        """Return the effective number of parameters among the coefficients in a mask."""
        free_parameters = set(self.model.parameter_indices[is_counted]) - {NO_PARAMETER}
        return len(free_parameters) - float((self.inverse_hessian * self.penalty)[is_counted].sum())

    @cached_property
    def parameter_count(self) -> float:
        return self.count_parameters(np.ones(len(self.model.coefficients), dtype=bool))

    @cached_property
    def dispersion(self) -> float:
        if self.model.objective.is_classification:
            return 1.0
        residual_count = len(self.data) - self.parameter_count
        return self.working.pearson_statistic / residual_count if residual_count > 0.5 else math.nan

    @cached_property
    def covariance(self) -> np.ndarray:
        """Under a penalty, this is the Bayesian covariance, which allows for its bias."""
        return self.dispersion * self.inverse_hessian

    @cached_property
    def notes(self) -> np.ndarray:
        """Why each coefficient's inference is approximate, or None."""
        model = self.model
        notes = np.full(len(model.coefficients), None, dtype=object)
        notes[model.penalty.diagonal() > 0] = _PRIOR_NOTE
        for term, parameters in zip(model.terms, list_parameter_slices(model.terms), strict=True):
            indices = model.parameter_indices[parameters][~model.is_aliased[parameters]]
            if len(set(indices) - {NO_PARAMETER}) < len(indices):
                notes[parameters] = _CONSTRAINED_NOTE
            if term.factors[0].is_automatic:
                notes[parameters] = _AUTOMATIC_NOTE
        notes[model.is_aliased] = _ALIASED_NOTE
        return notes

    def compute_deviance(self, coefficients: np.ndarray) -> float:
        objective = self.model.objective
        mean = objective.apply_inverse_link(self.cells.compute_margins(coefficients))
        loss = self.data.weight @ objective.compute_loss(self.data.y, mean[self.cells.cell_indices])
        return float(2 * loss if objective.is_classification else loss)

    def refit_without(self, is_dropped: np.ndarray) -> np.ndarray:
        """Return the coefficients with those in `is_dropped` fixed at 0.

        The groups, the penalties and the ties of monotone constraints are those of the full model.
        """
        indices = self.model.parameter_indices
        tied_pairs = [
            (int(first), int(second))
            for first, second in np.argwhere(indices[:, None] == indices)
            if first != second and indices[first] != NO_PARAMETER
        ]
        problem = GLMProblem(
            cells=self.cells,
            objective=self.model.objective,
            penalty=self.penalty,
            is_fixed=is_dropped | (indices == NO_PARAMETER),
            tied_pairs=tied_pairs,
        )
        start = np.where(is_dropped, 0, self.model.coefficients)
        dropped_margins = self.cells.design @ (self.model.coefficients - start)
        start[0] += np.average(dropped_margins, weights=self.cells.weight)
        return problem.solve(start)[0]

    def tabulate_coefficients(self) -> pl.DataFrame:
        labels: list[str] = ["(intercept)"]
        levels: list[str | None] = [None]
        for term in self.model.terms:
            if not term.is_offset:
                labels += [term.label] * term.parameter_count
                names = product(*(factor.parameter_names for factor in term.factors))
                levels += map(":".join, names)
        estimates = self.model.coefficients
        variances = self.covariance.diagonal()
        standard_errors = np.sqrt(np.where(variances > 0, variances, np.nan))
        z_scores = estimates / standard_errors
        columns = {
            "term": labels,
            "level": pl.Series(levels, dtype=pl.String),
            "estimate": estimates,
            "std_error": standard_errors,
            "z": z_scores,
            "p": 2 * scipy.special.ndtr(-np.abs(z_scores)),
            "lower": estimates - Z_SCORE_95_PERCENT * standard_errors,
            "upper": estimates + Z_SCORE_95_PERCENT * standard_errors,
            "note": pl.Series(self.notes.tolist(), dtype=pl.String),
        }
        return pl.DataFrame(columns).fill_nan(None)

    def tabulate_statistics(self) -> pl.DataFrame:
        null_coefficients = self.refit_without(np.arange(len(self.model.coefficients)) > 0)
        log_likelihood = self.compute_log_likelihood()
        statistics = {
            "family": self.model.objective.kind,
            "rows": len(self.data),
            "exposure": float(self.data.weight.sum()),
            "parameters": self.parameter_count,
            "deviance": self.compute_deviance(self.model.coefficients),
            "null_deviance": self.compute_deviance(null_coefficients),
            "dispersion": self.dispersion,
            "log_likelihood": log_likelihood,
            "aic": 2 * self.parameter_count - 2 * log_likelihood,
            "note": _select_approximation_note(self.notes),
        }
        return pl.DataFrame([statistics], schema_overrides={"note": pl.String}).fill_nan(None)

    def compute_log_likelihood(self) -> float:
        """Return the log-likelihood under statsmodels' conventions, or NaN if it overflows."""
        from statsmodels.genmod import families

        objective = self.model.objective
        y = self.data.y
        weight = self.data.weight
        mean = objective.apply_inverse_link(self.margins)
        if objective.is_classification:
            return -self.compute_deviance(self.model.coefficients) / 2
        with np.errstate(all="ignore"):
            if objective.kind == "poisson":
                exposure = self.exposure
                value = families.Poisson().loglike(y * exposure, mean * exposure, weight / exposure)
            elif objective.has_log_link:
                family = families.Tweedie(var_power=objective.power)
                if objective.kind == "gamma":
                    family = families.Gamma(families.links.Log())
                value = family.loglike(y, mean, weight, scale=self.dispersion)
            else:
                variance = self.working.pearson_statistic / len(y)
                value = families.Gaussian().loglike(y, mean, weight, scale=variance)
        return float(value) if np.isfinite(value) else math.nan

    def run_drop_one_tests(self) -> list[dict[str, object]]:
        """Return a likelihood-ratio test of each factor with its interactions, and of those."""
        terms = self.model.terms
        deviance = self.compute_deviance(self.model.coefficients)
        tests: list[dict[str, object]] = []
        for names in self.model.column_sets:
            is_dropped = np.zeros(len(self.model.coefficients), dtype=bool)
            for term, parameters in zip(terms, list_parameter_slices(terms), strict=True):
                is_dropped[parameters] = set(names) <= set(term.columns)
            coefficients = self.refit_without(is_dropped)
            degrees_of_freedom = self.count_parameters(is_dropped)
            increase = max(self.compute_deviance(coefficients) - deviance, 0.0)
            statistic = increase / self.dispersion if self.dispersion > 0 else math.nan
            # With under one effective parameter, the chi-squared tail would be far too small.
            p_value = scipy.special.chdtrc(max(degrees_of_freedom, 1), statistic)
            tests.append(
                {
                    "factor": ":".join(names),
                    "df": degrees_of_freedom,
                    "deviance_increase": increase,
                    "chi_squared": statistic,
                    "p": p_value,
                    "note": _select_approximation_note(self.notes[is_dropped]),
                }
            )
        return tests


def _select_approximation_note(notes: np.ndarray) -> str | None:
    return next((note for note in notes if note not in (None, _ALIASED_NOTE)), None)
