"""What an automatic stack adds for related tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from stacking.audit.drift import detect_drift
from stacking.core.errors import StackingError, build_missing_column_error, format_values
from stacking.encoders.gain_selection import SelectByGain
from stacking.recipes.kit import Kit
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.related.fitting import fit_joins
from stacking.related.inference import JoinOptions, find_optional_column, infer_specs
from stacking.related.join import RelatedJoin, join_related_tables
from stacking.related.links import RelatedLinker
from stacking.related.spec import Related, RelatedTables
from stacking.related.target_copies import find_target_copies
from stacking.tables.column_names import LINE_COLUMN, has_column

_SELECTED_COUNT_PER_TABLE = 50
_MAX_SELECTED_COUNT = 100
_MAX_EMPTY_P_VALUE = 0.01
_AGGREGATED_COLUMN_FLAGS = ("--drop", "--keep", "--categorical")


@dataclass(frozen=True, kw_only=True)
class JoinedTables:
    """The training and test rows for the audit, and the settings of their related tables.

    Aggregates agree with each other far beyond chance, which the audit would take for duplicate
    rows. So the tables have only one aggregate per related table, in `aggregate_names`, and
    `selected_count` is the number that the learners will read.
    """

    table: pl.DataFrame
    test: pl.DataFrame | None
    roles: ColumnRoles
    specs: Sequence[Related] = ()
    aggregate_names: Sequence[str] = ()
    selected_count: int = 0
    selection: SelectByGain | None = None
    notes: Sequence[str] = ()

    def add_selection(self, kit: Kit) -> Kit:
        """Return `kit` with the selection among aggregates as its first encoder."""
        # A GLM selects its own factors, and with an encoder it would not be a tariff.
        if self.selection is None or kit.is_single_glm:
            return kit
        return replace(kit, prepare=[self.selection, *kit.prepare])


def join_for_audit(
    table: pl.DataFrame, test: pl.DataFrame | None, roles: ColumnRoles, options: AutoOptions
) -> JoinedTables:
    """Infer how `options.related` are joined, and find their columns that must not be read."""
    tables = options.related
    outcomes = [*roles.targets, *filter(None, [roles.count])]
    outcomes = [match for name in outcomes if (match := find_optional_column(table, name))]
    join_options = JoinOptions(
        keys=options.related_keys,
        times=options.related_times,
        fold_time=options.folds.time,
        outcomes=outcomes,
        parse_options=options.parse_options,
    )
    specs = []
    notes = []
    for spec in infer_specs(table, tables, join_options):
        spec = _assign_roles(spec, table, tables[spec.name], roles)
        linker = RelatedLinker.fit(spec, table, tables[spec.name], options.parse_options)
        copies = find_target_copies(linker, table, tables[spec.name], outcomes)
        copies = [name for name in copies if name not in (*spec.keep, *outcomes)]
        specs.append(replace(spec, ignore=[*spec.ignore, *copies]))
        notes += _describe_ignored(
            [spec.qualify_name(name) for name in copies],
            "a copy of the target, which is target leakage. If it is known in advance, pass --keep",
        )
    if not specs:
        return JoinedTables(table=table, test=test, roles=roles)

    result = fit_joins(specs, table, tables, outcomes, options.parse_options)
    joined = result.table
    sources = {name: item for join in result.joins for name, item in join.aggregate_sources.items()}
    all_aggregate_names = list(sources)
    if test is not None:
        test = join_related_tables(result.joins, test, tables, "The test file")
        empty_names = _find_empty_sources(result.joins, joined, test)
        specs = _ignore_columns(specs, empty_names)
        notes += _describe_ignored(
            empty_names, "empty for the test rows, so not known when predicting"
        )
        sources = {
            name: item for name, item in sources.items() if set(empty_names).isdisjoint(item)
        }
        summary_names = [name for name in sources if name.endswith(".row count")]
        summary_names += [name for name in sources if name.endswith((" mean", " last category"))]
        notes += detect_drift(joined.select(summary_names), test) if summary_names else []

    prefixes = [join.spec.qualify_name("") for join in result.joins if join.aggregates]
    aggregate_names = [
        max(
            (name for name in join.aggregate_sources if name in sources),
            key=lambda name: joined[name].n_unique(),
        )
        for join in result.joins
        if join.aggregates
    ]
    audited_names = {*aggregate_names, *roles.required_features, *roles.ignore}
    hidden_names = [name for name in all_aggregate_names if name not in audited_names]
    max_count = min(_SELECTED_COUNT_PER_TABLE * len(prefixes), _MAX_SELECTED_COUNT)
    return JoinedTables(
        table=joined.drop(hidden_names),
        test=None if test is None else test.drop(hidden_names),
        roles=_resolve_roles(roles, joined, specs, tables),
        specs=specs,
        aggregate_names=aggregate_names,
        selected_count=min(len(sources), max_count),
        selection=SelectByGain(max_count, prefixes) if len(sources) > max_count else None,
        notes=notes,
    )


def _ignore_columns(specs: Sequence[Related], names: Sequence[str]) -> list[Related]:
    """Return `specs` with those of the qualified `names` that belong to each in its `ignore`."""
    updated_specs = []
    for spec in specs:
        prefix = spec.qualify_name("")
        added_names = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        updated_specs.append(replace(spec, ignore=[*spec.ignore, *added_names]))
    return updated_specs


def _describe_ignored(names: Sequence[str], reason: str) -> list[str]:
    return [f"Left out {format_values(names, 8)}: {reason}."] if names else []


def _find_related_columns(spec: Related, table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Return the columns of the related `table` in `names`, with or without the table's prefix."""
    matches = (
        find_optional_column(table, name.removeprefix(spec.qualify_name(""))) for name in names
    )
    return list(dict.fromkeys(filter(None, matches)))


def _assign_roles(
    spec: Related, rows: pl.DataFrame, table: pl.DataFrame, roles: ColumnRoles
) -> Related:
    # A dropped column may be a second outcome, so its name is dropped from every table.
    ignored_names = _find_related_columns(spec, table, roles.ignore)
    kept_names = [name for name in roles.required_features if not has_column(rows, name)]
    return replace(
        spec,
        ignore=[name for name in ignored_names if name not in spec.table_link_names],
        keep=_find_related_columns(spec, table, kept_names),
        categorical=_find_related_columns(spec, table, roles.categorical),
    )


def _resolve_roles(
    roles: ColumnRoles, joined: pl.DataFrame, specs: Sequence[Related], tables: RelatedTables
) -> ColumnRoles:
    """Return `roles` with one-to-one columns qualified, and without the other related columns."""

    def resolve_names(names: Sequence[str], flag: str) -> list[str]:
        return [
            match for name in names for match in _resolve_name(name, flag, joined, specs, tables)
        ]

    return replace(
        roles,
        ignore=resolve_names(roles.ignore, "--drop"),
        keep=resolve_names(roles.keep, "--keep"),
        categorical=resolve_names(roles.categorical, "--categorical"),
        text=resolve_names(roles.text, "--text"),
        rising=resolve_names(roles.rising, "--rising"),
        falling=resolve_names(roles.falling, "--falling"),
    )


def _resolve_name(
    name: str, flag: str, joined: pl.DataFrame, specs: Sequence[Related], tables: RelatedTables
) -> list[str]:
    """Return the columns of `joined` that `name`, the value of the option `flag`, refers to."""
    if has_column(joined, name):
        return [name]
    qualified_names = [
        spec.qualify_name(column_name)
        for spec in specs
        for column_name in _find_related_columns(spec, tables[spec.name], [name])
    ]
    if not qualified_names:
        for spec in specs:
            if name.startswith(spec.qualify_name("")):
                column_names = [item for item in tables[spec.name].columns if item != LINE_COLUMN]
                raise build_missing_column_error(
                    name.removeprefix(spec.qualify_name("")),
                    column_names,
                    spec.source_name,
                    f"which {flag} names",
                )
        return [name]  # the caller reports it as missing from the main table
    joined_names = [item for item in qualified_names if item in joined.columns]
    if not joined_names and flag not in _AGGREGATED_COLUMN_FLAGS:
        raise StackingError(
            f"{flag} is {name!r}, but that column is aggregated or left out. Name a column of the "
            "main table, or of a related table with one row per key."
        )
    return joined_names


def _find_empty_sources(
    joins: Sequence[RelatedJoin], table: pl.DataFrame, test: pl.DataFrame
) -> list[str]:
    """Return the aggregated columns that have no value for any test row, beyond chance."""
    empty_names = []
    for join in joins:
        for aggregate in join.aggregates:
            if aggregate.category or aggregate.function not in ("mean", "max", "distinct count"):
                continue
            is_present = pl.col(join.spec.qualify_name(aggregate.name)).is_not_null()
            if aggregate.function == "distinct count":
                is_present = pl.col(join.spec.qualify_name(aggregate.name)) > 0
            missing_fraction = 1 - table.select(is_present.mean()).item()
            is_empty = not test.select(is_present.any()).item()
            if is_empty and missing_fraction ** len(test) < _MAX_EMPTY_P_VALUE:
                empty_names.append(join.spec.qualify_name(str(aggregate.column)))
    return list(dict.fromkeys(empty_names))
