"""Detection of an entity column: one that identifies the subject of several rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import rankdata

from stacking.audit.ids import is_integer_valued
from stacking.audit.name_semantics import NameKind, classify_name
from stacking.tables.conversion import sample_row_indices
from stacking.tables.matrix import describe_columns, to_matrix

_MAX_UNCLASSIFIED_COLUMN_COUNT = 8
_MAX_COMPARED_COLUMN_COUNT = 200
_MIN_PAIR_COUNT = 20
_MAX_PAIR_COUNT = 2000
# Unless its kind is `SUBJECT_ID`, a column with fewer values is an ordinary category.
_MIN_ENTITY_COUNT = 15
# A column is an attribute of the entity if two of its rows differ by less than this fraction of
# the difference between rows of different entities.
_MAX_DIFFERENCE_RATIO = 0.25


@dataclass(frozen=True, kw_only=True)
class Entity:
    """A column whose rows belong together. `reason` is the evidence, for the user."""

    name: str
    count: int
    reason: str
    # Whether it may be a measurement that merely differs between entities, such as an income.
    may_be_feature: bool = False


def find_entity_columns(
    candidates: pl.DataFrame, features: pl.DataFrame, fold_count: int
) -> list[Entity]:
    """Return the entity columns among `candidates`, the most credible and the coarsest first."""
    named_entities: dict[NameKind, list[Entity]] = {
        NameKind.SUBJECT_ID: [],
        NameKind.SUBJECT: [],
        NameKind.OTHER_ID: [],
    }
    unclassified_columns = []
    for column in candidates:
        kind = classify_name(column.name)
        if kind in (NameKind.CATEGORY, NameKind.CATEGORY_ID):
            continue
        if not _has_repeated_values(column, kind, fold_count):
            continue
        if kind is NameKind.UNKNOWN:
            unclassified_columns.append(column)
            continue
        count = column.drop_nulls().n_unique()
        reason = f"it is named like an ID, and has {count:,} values in {len(column):,} rows"
        named_entities[kind].append(Entity(name=column.name, count=count, reason=reason))
    entities = [
        entity
        for group in named_entities.values()
        for entity in sorted(group, key=lambda entity: entity.count)
    ]
    return entities + _find_entities_by_attributes(unclassified_columns, features)


def find_category_ids(candidates: pl.DataFrame, fold_count: int) -> list[str]:
    """Return the columns such as `store_id`, which are entities only if new rows have new ones."""
    return [
        column.name
        for column in candidates
        if classify_name(column.name) is NameKind.CATEGORY_ID
        and _has_repeated_values(column, NameKind.CATEGORY_ID, fold_count)
    ]


def _has_repeated_values(column: pl.Series, kind: NameKind, fold_count: int) -> bool:
    """Return whether `column` divides the rows into enough groups, of which enough are repeated."""
    if not (column.dtype == pl.String or is_integer_valued(column)):
        return False
    group_sizes = column.drop_nulls().unique_counts().to_numpy()
    is_subject_id = kind is NameKind.SUBJECT_ID
    if len(group_sizes) < max(fold_count, 0 if is_subject_id else _MIN_ENTITY_COUNT):
        return False
    if group_sizes.max() > len(column) * (0.5 if is_subject_id else 1 / fold_count):
        return False
    repeated_row_count = group_sizes[group_sizes > 1].sum()
    min_fraction = 0.5 if kind is NameKind.UNKNOWN else 0.02
    return bool(repeated_row_count >= max(4, min_fraction * len(column)))


def _find_entities_by_attributes(columns: list[pl.Series], features: pl.DataFrame) -> list[Entity]:
    """Return the `columns` whose rows agree in other features, those with most attributes first."""
    columns = sorted(columns, key=lambda column: (column.dtype != pl.String, -column.n_unique()))
    ranked_entities = []
    for column in columns[:_MAX_UNCLASSIFIED_COLUMN_COUNT]:
        other_columns = features.drop(column.name, strict=False)[:, :_MAX_COMPARED_COLUMN_COUNT]
        attribute_names = _find_attributes(column, other_columns)
        if not _attributes_identify_entity(column, other_columns, attribute_names):
            continue
        entity = Entity(
            name=column.name,
            count=column.drop_nulls().n_unique(),
            reason=(
                f"rows that share its value agree in {len(attribute_names)} of "
                f"{other_columns.width} other columns"
            ),
            may_be_feature=column.dtype != pl.String,
        )
        ranked_entities.append((len(attribute_names), entity))
    return [entity for _, entity in sorted(ranked_entities, key=lambda pair: -pair[0])]


def _find_attributes(column: pl.Series, other_columns: pl.DataFrame) -> list[str]:
    """Return the `other_columns` that are nearly constant among the rows of each value.

    The reference is pairs of rows with adjacent values. That discounts a column that merely varies
    smoothly with `column`, as a year of birth does with an age.
    """
    shuffled_rows = np.random.default_rng(0).permutation(np.flatnonzero(column.is_not_null()))
    ranks = column.gather(shuffled_rows).rank("dense").to_numpy()
    order = np.argsort(ranks, kind="stable")
    rows = shuffled_rows[order]
    is_same_value = np.diff(ranks[order]) == 0
    if not other_columns.width or is_same_value.sum() < _MIN_PAIR_COUNT:
        return []
    within = _compute_pair_differences(other_columns, rows, np.flatnonzero(is_same_value))
    between = _compute_pair_differences(other_columns, rows, np.flatnonzero(~is_same_value))
    is_attribute = within.mean(axis=0) < _MAX_DIFFERENCE_RATIO * between.mean(axis=0)
    # Chance could explain the agreement in a column that rarely differs at all.
    expected_differing_count = (between > 0).mean(axis=0) * min(len(within), len(between))
    is_attribute &= expected_differing_count >= 8
    return [other_columns.columns[index] for index in np.flatnonzero(is_attribute)]


def _compute_pair_differences(
    table: pl.DataFrame, rows: np.ndarray, pair_starts: np.ndarray
) -> np.ndarray:
    """Compare `rows[i]` with `rows[i + 1]` for a sample of `pair_starts`, by pair and column.

    Numbers differ by their distance in quantiles, and categories by 0 or 1.
    """
    pair_starts = pair_starts[sample_row_indices(len(pair_starts), _MAX_PAIR_COUNT)]
    pairs = table[np.concatenate([rows[pair_starts], rows[pair_starts + 1]])]
    matrix = to_matrix(pairs, describe_columns(pairs))
    quantiles = rankdata(np.nan_to_num(matrix.values, nan=-np.inf), axis=0) / len(pairs)
    differences = np.abs(quantiles[: len(pair_starts)] - quantiles[len(pair_starts) :])
    differences[:, matrix.categorical_indices] = differences[:, matrix.categorical_indices] > 0
    return differences


def _attributes_identify_entity(
    column: pl.Series, other_columns: pl.DataFrame, attribute_names: list[str]
) -> bool:
    """Return whether the attributes describe individuals, and not levels of a hierarchy."""
    entity_count = column.drop_nulls().n_unique()
    has_small_groups = column.count() <= 20 * entity_count
    if len(attribute_names) < (2 if has_small_groups else 3):
        return False
    if len(attribute_names) >= max(3, 0.7 * other_columns.width):
        return True
    first_rows = other_columns.select(attribute_names).filter(column.is_first_distinct())
    return first_rows.hash_rows().n_unique() >= 0.5 * entity_count
