"""Inferring the validation scheme from the features and the test rows, never from the labels."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl
import polars.selectors as cs

from stacking.audit.entities import Entity, find_category_ids, find_entity_columns
from stacking.audit.near_duplicates import find_duplicate_keys
from stacking.audit.recurrence import recurs_in_test
from stacking.audit.time_order import find_time_order
from stacking.core.errors import StackingError, format_values
from stacking.splitting.duplicates import (
    assign_row_ids,
    count_shuffled_distinct_rows,
    has_excess_duplicates,
)
from stacking.splitting.folds import Folds

VALIDATION_MODES = ("auto", "random")
_MIN_TEST_ROW_COUNT = 10
_RANDOM_HINT = "If new rows are drawn like the training rows, pass --validation random."
_EXPLICIT_HINT = "To change that, pass --group, --time or --fold."


@dataclass(frozen=True)
class ValidationScheme:
    """The folds to use, and one line that gives the choice, its reason and how to change it."""

    folds: Folds
    note: str


def infer_validation_scheme(
    folds: Folds,
    mode: str,
    *,
    features: pl.DataFrame,
    candidates: pl.DataFrame,
    test: pl.DataFrame | None,
    protected_columns: Collection[str] = (),
) -> ValidationScheme:
    """Complete `folds` so that validation rows relate to training rows as new rows will.

    `candidates` are the columns that may be an entity or a time, whether or not they are features.
    `test` has those of its columns that the test file has, with the same names and types.
    The `protected_columns` remain features, even if one is the entity.
    """
    if mode not in VALIDATION_MODES:
        raise StackingError(f"`validation` is {mode!r}. Use {format_values(VALIDATION_MODES)}.")
    if folds.required_columns:
        return _build_scheme(folds, f"{folds.describe_scheme()}, as requested.")
    if mode == "random":
        folds = replace(folds, copies=bool(folds.copies))
        return _build_scheme(folds, f"{folds.describe_scheme()}, as requested.")

    entities = find_entity_columns(candidates, features, folds.n)
    entity = _select_entity(entities, candidates, test, folds.n)
    if entity and (entity.may_be_feature or entity.name in protected_columns):
        folds = replace(folds, duplicate_keys=((entity.name,),))
    elif entity:
        folds = replace(folds, group=entity.name)
    if time_order := find_time_order(candidates, test):
        is_feature = time_order.name in features.columns
        folds = replace(folds, time=time_order.name, keep_time=is_feature, duplicate_keys=())
        return _explain_scheme(folds, time_order.reason, _RANDOM_HINT)
    if entity:
        return _explain_scheme(folds, entity.reason, _RANDOM_HINT)

    reason = "no entity, duplicates or time order was found"
    if entities:
        reason = f"the test rows have the same values of {entities[0].name!r}"
    if folds.copies is False:
        return _explain_scheme(folds, reason, _EXPLICIT_HINT)
    return _infer_duplicate_scheme(folds, features, test, reason)


def _select_entity(
    entities: list[Entity], candidates: pl.DataFrame, test: pl.DataFrame | None, fold_count: int
) -> Entity | None:
    """Return the first entity of which new rows have new values."""
    for entity in entities:
        if not recurs_in_test(candidates, test, [[entity.name]]):
            return entity
    if test is None or len(test) < _MIN_TEST_ROW_COUNT:
        return None
    for name in find_category_ids(candidates, fold_count):
        if name in test.columns and not recurs_in_test(candidates, test, [[name]]):
            reason = f"the test rows have other values of {name!r}"
            return Entity(name=name, count=candidates[name].n_unique(), reason=reason)
    return None


def _infer_duplicate_scheme(
    folds: Folds, features: pl.DataFrame, test: pl.DataFrame | None, default_reason: str
) -> ValidationScheme:
    """Keep duplicates in one fold, unless the test rows duplicate training rows as often."""
    keys = find_duplicate_keys(features, folds.n) or _find_non_temporal_key(features)
    has_duplicates = has_excess_duplicates(features, assign_row_ids(features))
    if keys and not recurs_in_test(features, test, keys):
        reason = "they are near-duplicates"
        return _explain_scheme(replace(folds, duplicate_keys=tuple(keys)), reason, _RANDOM_HINT)
    if folds.copies or (has_duplicates and not recurs_in_test(features, test, [features.columns])):
        reason = "some rows are equal in every feature"
        return _explain_scheme(replace(folds, copies=True), reason, _RANDOM_HINT)
    if keys or has_duplicates:
        reason = "the test rows duplicate training rows as often as those duplicate each other"
        return _explain_scheme(replace(folds, copies=False), reason, _EXPLICIT_HINT)
    return _explain_scheme(folds, default_reason, _EXPLICIT_HINT)


def _find_non_temporal_key(features: pl.DataFrame) -> list[tuple[str, ...]]:
    """Return all columns but the dates as a key, if many rows differ only in a date."""
    non_temporal = features.drop(cs.temporal())
    if not 0 < non_temporal.width < features.width:
        return []
    duplicate_count = len(non_temporal) - non_temporal.hash_rows().n_unique()
    chance_count = len(non_temporal) - count_shuffled_distinct_rows(non_temporal)
    is_excessive = duplicate_count > max(5 * chance_count + 10, 0.01 * len(non_temporal))
    return [tuple(non_temporal.columns)] if is_excessive else []


def _explain_scheme(folds: Folds, reason: str, hint: str) -> ValidationScheme:
    return _build_scheme(folds, f"{folds.describe_scheme()}, since {reason}. {hint}")


def _build_scheme(folds: Folds, description: str) -> ValidationScheme:
    return ValidationScheme(folds, f"Validation: {description}")
