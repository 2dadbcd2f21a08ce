"""The relativities of a GLM stage."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from stacking.analysis.glm_tables import get_glm_summaries
from stacking.core.errors import StackingError
from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.learners.glm.inference import Z_SCORE_95_PERCENT
from stacking.learners.glm.model import GLMSummary
from stacking.scoring.objectives import EPSILON, Objective
from stacking.stacks.model import Model
from stacking.steps.stage import Stage
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

_BASE_RATE_FACTOR = "(base rate)"
_PER_UNIT_LEVEL = "(per unit)"
_MAX_EXPONENT = 700  # exp overflows a float64 above about 709


@dataclass(frozen=True, kw_only=True)
class _RatingTerm:
    """One row of a rating table: a level, a slope or the missing values of one factor.

    Its coefficient is the change in the linear predictor when the factor goes from its base value
    to `contrast_value`, divided by `unit_count`.
    """

    column_index: int
    level: str
    contrast_value: float
    unit_count: float = 1.0
    exposure: float
    design_column: sparse.csc_array


def rating_table(model: Model, stage: str) -> pl.DataFrame:
    """Return a log-link GLM's relativities, with each level's exposure and 95% interval.

    A prediction is the base rate × the exposure × each factor's relativity. The relativity of a
    numeric factor is raised to the power of the value minus `base`. A level that was not seen in
    training has the relativity of "(missing)". For a `GLM` learner, a numeric factor has one row
    per band instead. The table describes one stage; `tariff_table` gives the final price.

    Parameters
    ----------
    model
        A fitted model.
    stage
        The name of a stage with one `GLM` learner, or one `Linear` learner without knots. It needs
        a poisson, gamma or tweedie objective, and no `prepare`, `uses` or `offset`.
    """
    step = model.stack.get_stage(stage)
    if not has_rating_table(model, step):
        raise StackingError(
            f"Stage {stage!r} has no rating table. That requires one GLM or Linear learner without "
            "knots, a poisson, gamma or tweedie objective, and no `prepare`, `uses` or `offset`."
        )
    if step.is_single_glm:
        return _convert_summary(stage, get_glm_summaries(model)[stage])
    x, y, weight = model.training_result.get_stage_training_data(step.name)
    column_indices = range(len(x.columns))
    base_values = [_find_base_value(x, index, weight) for index in column_indices]
    terms = [term for i in column_indices for term in _build_terms(x, i, base_values[i], weight)]

    contrast_rows = np.tile(np.array(base_values, dtype=np.float32), (1 + len(terms), 1))
    for row, term in zip(contrast_rows[1:], terms, strict=True):
        row[term.column_index] = term.contrast_value
    log_rates = _predict_log_rate(model, stage, FeatureMatrix(contrast_rows, x.columns))
    unit_counts = [term.unit_count for term in terms]
    coefficients = np.r_[log_rates[0], (log_rates[1:] - log_rates[0]) / unit_counts]

    objective = model.fold_states[0][stage].objective
    design = sparse.hstack([np.ones((len(x), 1)), *(term.design_column for term in terms)], "csr")
    mean = objective.apply_inverse_link(_predict_log_rate(model, stage, x)).clip(EPSILON)
    standard_errors = _compute_standard_errors(design, y, mean, weight, objective.power)

    base_labels = [_format_base_value(x.columns[i], base_values[i]) for i in column_indices]
    table = pl.DataFrame(
        {
            "stage": stage,
            "factor": [_BASE_RATE_FACTOR, *(x.columns[term.column_index].name for term in terms)],
            "level": [None, *(term.level for term in terms)],
            "base": [None, *(base_labels[term.column_index] for term in terms)],
            "exposure": [float(weight.sum()), *(term.exposure for term in terms)],
            **_compute_relativities(coefficients, standard_errors),
        },
        schema_overrides={"level": pl.String, "base": pl.String},
    )
    return table.with_columns(pl.when(pl.col("exposure") > 0).then(pl.col("lower", "upper")))


def has_rating_table(model: Model, stage: Stage) -> bool:
    """Return whether the prediction of `stage` is a product of relativities."""
    if stage.name in get_glm_summaries(model) and not (stage.uses or stage.offset):
        return model.fold_states[0][stage.name].objective.has_log_link
    return stage.is_log_link_glm


def _convert_summary(stage_name: str, summary: GLMSummary) -> pl.DataFrame:
    """Return the rating table of a `GLM` learner."""
    base_rate = summary.coefficients.head(1).select(
        "std_error", factor=pl.lit(_BASE_RATE_FACTOR), effect="estimate"
    )
    base_rate = base_rate.with_columns(exposure=summary.statistics["exposure"])
    effects = pl.concat([base_rate, summary.effects], how="diagonal")
    table = effects.select(pl.lit(stage_name).alias("stage"), "factor", "level", "base", "exposure")
    columns = _compute_relativities(effects["effect"].to_numpy(), effects["std_error"].to_numpy())
    return table.with_columns(**columns).fill_nan(None)


def _predict_log_rate(model: Model, stage_name: str, x: FeatureMatrix) -> np.ndarray:
    """Return the linear predictor, averaged over the outer folds."""
    log_rates = []
    for fold_state in model.fold_states:
        state = fold_state[stage_name]
        # An identity link gives the linear predictor itself. The logarithm of a prediction does
        # not: with divergent coefficients, predictions underflow to 0 or are capped.
        identity_link_model = replace(state.models[0], objective=Objective("regression"))
        log_rates.append(identity_link_model.predict(x, state.member_sizes[0]))
    return np.mean(log_rates, axis=0)


def _compute_relativities(
    effects: np.ndarray, standard_errors: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns of the relativities and their 95% intervals, from the log scale."""
    half_widths = Z_SCORE_95_PERCENT * standard_errors
    columns = {
        "relativity": effects,
        "lower": effects - half_widths,
        "upper": effects + half_widths,
    }
    return {
        name: np.exp(values.clip(-_MAX_EXPONENT, _MAX_EXPONENT)) for name, values in columns.items()
    }


def _find_base_value(x: FeatureMatrix, column_index: int, weight: np.ndarray) -> float:
    """Return the code of the level with the most exposure, or the median of a numeric column."""
    values = x.values[:, column_index]
    is_observed = ~np.isnan(values)
    if not is_observed.any():
        return 0.0
    if x.columns[column_index].levels is None:
        return float(np.quantile(values[is_observed], 0.5, method="lower"))
    return float(np.bincount(values[is_observed].astype(int), weight[is_observed]).argmax())


def _format_base_value(column: ColumnSpec, value: float) -> str:
    return column.levels[int(value)] if column.levels else str(np.float32(value))


def _build_terms(
    x: FeatureMatrix, column_index: int, base_value: float, weight: np.ndarray
) -> list[_RatingTerm]:
    """Return a factor's terms: its slope or its levels, and then its missing values."""
    values = x.values[:, column_index]
    levels = x.columns[column_index].levels
    is_missing = np.isnan(values)

    def build_term(
        level: str, contrast_value: float, row_mask: np.ndarray, design_values: np.ndarray
    ) -> _RatingTerm:
        return _RatingTerm(
            column_index=column_index,
            level=level,
            contrast_value=contrast_value,
            exposure=float(weight[row_mask].sum()),
            design_column=sparse.csc_array(design_values[:, None].astype(np.float64)),
        )

    terms = []
    if levels is None:
        # A step of 1 would be lost in the float32 rounding of a column with large values.
        step = max(1.0, float(np.nan_to_num(values - base_value).std()))
        contrast_value = float(np.float32(base_value) + step)
        deviations = np.nan_to_num(values.astype(float) - base_value)
        slope = build_term(_PER_UNIT_LEVEL, contrast_value, ~is_missing, deviations)
        terms.append(replace(slope, unit_count=contrast_value - base_value))
    else:
        for code, level in enumerate(levels):
            has_level = values == code
            dummy = np.zeros(len(x)) if code == base_value else has_level
            terms.append(build_term(level, code, has_level, dummy))
    terms.append(build_term(MISSING_LEVEL, np.nan, is_missing, is_missing))
    return terms


def _compute_standard_errors(
    design: sparse.csr_array, y: np.ndarray, mean: np.ndarray, weight: np.ndarray, power: float
) -> np.ndarray:
    """Return standard errors from the Fisher information and the Pearson dispersion estimate.

    A column of zeros, such as that of a base level, has a standard error of 0.
    """
    working_weight = weight * mean ** (2 - power)
    information = (design.T @ design.multiply(working_weight[:, None])).toarray()
    is_estimated = information.diagonal() > 0
    scale = np.sqrt(np.where(is_estimated, information.diagonal(), 1))
    pearson_statistic = (weight * (y - mean) ** 2 / mean**power).sum()
    dispersion = pearson_statistic / max(len(y) - is_estimated.sum(), 1)
    scaled_covariance = np.linalg.pinv(information / np.outer(scale, scale), hermitian=True)
    standard_errors = np.sqrt(dispersion * scaled_covariance.diagonal().clip(0)) / scale
    return np.where(is_estimated, standard_errors, 0)
