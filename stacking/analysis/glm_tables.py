"""The inference tables of a model's GLM stages. A loaded model has them too."""

import polars as pl

from stacking.core.errors import StackingError
from stacking.learners.glm.model import GLMModel, GLMSummary
from stacking.stacks.blend_model import BlendModel
from stacking.stacks.model import Model


def get_glm_summaries(model: Model | BlendModel) -> dict[str, GLMSummary]:
    """Return the summary of each GLM stage by name, which is none for most models."""
    if not isinstance(model, Model):
        return {}
    summaries = {}
    for stage in model.stack.stages:
        if not stage.is_single_glm:
            continue
        (fitted,) = model.fold_states[0][stage.name].models
        if isinstance(fitted, GLMModel) and fitted.summary:
            summaries[stage.name] = fitted.summary
    return summaries


def _concatenate_stage_tables(model: Model | BlendModel, field_name: str) -> pl.DataFrame:
    summaries = get_glm_summaries(model)
    if not summaries:
        raise StackingError(
            "The model has no fitted GLM stage. Fit a count or an amount with --learner glm, or "
            "give a stage one `GLM` learner and no `prepare`."
        )
    return pl.concat(
        getattr(summary, field_name).select(pl.lit(name).alias("stage"), pl.all())
        for name, summary in summaries.items()
    )


def glm_coefficient_table(model: Model | BlendModel) -> pl.DataFrame:
    """Return each GLM stage's coefficients, with standard errors, p-values and 95% intervals.

    They are on the link scale, relative to the base levels. `note` says where they are approximate.

    Parameters
    ----------
    model
        A fitted or loaded model with a `GLM` stage.
    """
    return _concatenate_stage_tables(model, "coefficients")


def glm_statistics_table(model: Model | BlendModel) -> pl.DataFrame:
    """Return each GLM stage's deviance, Pearson dispersion, log-likelihood and AIC.

    Under a penalty, `parameters` is their effective number.

    Parameters
    ----------
    model
        A fitted or loaded model with a `GLM` stage.
    """
    return _concatenate_stage_tables(model, "statistics")


def drop_one_table(model: Model | BlendModel) -> pl.DataFrame:
    """Return a likelihood-ratio test of each factor and each interaction of each GLM stage.

    A factor is dropped with its interactions. `chi_squared` is the increase in deviance, divided
    by the dispersion.

    Parameters
    ----------
    model
        A fitted or loaded model with a `GLM` stage.
    """
    return _concatenate_stage_tables(model, "drop_one_tests")
