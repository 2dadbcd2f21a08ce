"""The tables that a run writes about its GLMs."""

import polars as pl

from stacking.analysis.glm_tables import (
    drop_one_table,
    get_glm_summaries,
    glm_coefficient_table,
    glm_statistics_table,
)
from stacking.analysis.rating import has_rating_table, rating_table
from stacking.analysis.tariff import is_tariff, tariff_table
from stacking.stacks.model import Model


def build_glm_tables(model: Model) -> dict[str, pl.DataFrame]:
    """Return the tariff, the stages' rating tables and their inference, as far as they apply."""
    tables = {}
    if is_tariff(model):
        tables["tariff"] = tariff_table(model)
    rating_tables = [
        rating_table(model, stage.name).with_columns(
            scope=pl.lit(_describe_scope(model, stage.name))
        )
        for stage in model.stack.stages
        if has_rating_table(model, stage)
    ]
    if rating_tables:
        tables["rating_table"] = pl.concat(rating_tables)
    if get_glm_summaries(model):
        tables["glm_coefficients"] = glm_coefficient_table(model)
        tables["glm_statistics"] = glm_statistics_table(model)
        tables["drop_one"] = drop_one_table(model)
    return tables


def _describe_scope(model: Model, stage_name: str) -> str:
    kind = model.fold_states[0][stage_name].objective.kind
    if is_tariff(model):
        return f"{kind} stage only: tariff.csv has the final price"
    if stage_name in model.stack.final_step_by_target.values():
        return f"{kind} stage, which is the final prediction"
    return f"{kind} stage only, not the final prediction"
