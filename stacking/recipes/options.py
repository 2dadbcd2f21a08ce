"""The arguments of `auto` as typed records, which the command line builds too."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stacking.related.spec import RelatedTables
from stacking.splitting.folds import Folds
from stacking.tables.parsing import ParseOptions


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The columns that have a role. `auto` documents each field."""

    targets: Sequence[str]
    ids: Sequence[str] = ()
    weight: str | None = None
    exposure: str | None = None
    count: str | None = None
    baseline: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    current: Sequence[str] = ()
    rising: Sequence[str] = ()
    falling: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()

    @property
    def reserved_columns(self) -> list[str]:
        """The columns whose role excludes them from the features, apart from `ignore`."""
        optional_columns = [self.weight, self.exposure, self.count, self.baseline]
        return [*self.targets, *(name for name in optional_columns if name)]

    @property
    def monotone_columns(self) -> list[str]:
        """The features with a monotone constraint."""
        return [*self.rising, *self.falling]

    @property
    def required_features(self) -> list[str]:
        """The features that the audit must not drop."""
        return [*self.keep, *self.current, *self.monotone_columns, *self.text, *self.categorical]


@dataclass(frozen=True, kw_only=True)
class AutoOptions:
    """The other settings of an automatic stack. `auto` documents each field."""

    folds: Folds = field(default_factory=Folds)
    validation: str = "auto"
    task: str | None = None
    positive: str | float | None = None
    metric: Any = None
    cap: float | None = None
    learners: Sequence[Any] = ()
    severity_formula: str | None = None
    effort: str = "normal"
    time_limit: float | None = None
    interval: float | None = None
    embeddings: str | None = None
    related: RelatedTables = field(default_factory=dict)
    related_keys: Sequence[str] = ()
    related_times: Sequence[str] = ()
    parse_options: ParseOptions = field(default_factory=ParseOptions)
    sample_has_labels: bool = False  # makes accuracy the default metric of binary targets
