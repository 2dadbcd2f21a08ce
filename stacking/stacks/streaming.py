"""Predicting a table in batches, with the same results, warnings and errors as all at once."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from stacking.stacks.blend_model import BlendModel
from stacking.stacks.model import Model
from stacking.tables.batches import LazyBatches, enumerate_batches
from stacking.tables.row_dependence import has_window, is_proven_row_wise
from stacking.tables.validation import check_non_negative_batches


def can_predict_in_batches(model: Model | BlendModel) -> bool:
    """Return whether each row's prediction is known to be independent of the other rows."""
    if isinstance(model, BlendModel):
        return all(map(can_predict_in_batches, model.members))
    stack = model.stack
    if stack.reshape or model.related_joins or not all(map(is_proven_row_wise, stack.submit)):
        return False
    # Fitting has rejected any feature expression that reads other rows outside a window.
    return all(
        not has_window(item) if isinstance(item, pl.Expr) else _is_built_in(item)
        for item in (*stack.features, *stack.steps)
    )


def predict_batches(
    model: Model | BlendModel, batches: LazyBatches, source_name: str, allow_unusable: bool
) -> tuple[Iterator[pl.DataFrame], list[str]]:
    """Check all raw `batches`, and return an iterator of their submissions, and the warnings."""
    model, warnings = _validate_batches(model, batches, source_name, allow_unusable)

    def generate_submissions() -> Iterator[pl.DataFrame]:
        for row_offset, batch in enumerate_batches(batches):
            batch_model = _offset_row_counters(model, row_offset)
            submission, _ = batch_model.predict_submission(batch, source_name, allow_unusable, {})
            yield submission

    return generate_submissions(), warnings


def _is_built_in(feature_or_step: object) -> bool:
    return type(feature_or_step).__module__.startswith("stacking.")


def _validate_batches(
    model: Model | BlendModel, batches: LazyBatches, source_name: str, allow_unusable: bool
) -> tuple[Model | BlendModel, list[str]]:
    """Return a model that parses any batch as part of the whole and checks none, and warnings."""
    if isinstance(model, BlendModel):
        members = list(model.members)
        warnings = []
        for index, member in enumerate(members):
            is_unused = index not in model.weighted_indices
            if index == 0 or not is_unused:
                members[index], member_warnings = _validate_batches(
                    member, batches, source_name, allow_unusable or is_unused
                )
                warnings += member_warnings
        return replace(model, members=members), list(dict.fromkeys(warnings))

    schema = model.schema.resolve_batch_formats(batches, source_name)
    resolved_model = replace(model, schema=schema)
    parsed_batches = batches.map_batches(lambda batch: schema.apply(batch, source_name))
    if model.stack.exposure:
        check_non_negative_batches(parsed_batches, model.stack.exposure, "an exposure", source_name)
    warnings = resolved_model.check_batches(parsed_batches, allow_unusable)
    return replace(resolved_model, input_profile=None), warnings


def _offset_row_counters(model: Model | BlendModel, row_offset: int) -> Model | BlendModel:
    if not model.submission_format:
        return model
    submission_format = {
        name: source + row_offset if isinstance(source, int) else source
        for name, source in model.submission_format.items()
    }
    return replace(model, submission_format=submission_format)
