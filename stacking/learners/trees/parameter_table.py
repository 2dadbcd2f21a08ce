"""The description of a boosting library's parameters, which the shared checks read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Unsupported:
    """A parameter that cannot take effect, except at one of its `neutral_values`."""

    remedy: str = "Remove it."
    neutral_values: tuple[Any, ...] = ()

    def accepts_value(self, value: Any) -> bool:
        """Return whether `value` is one of `neutral_values`. NaN equals NaN."""
        if not isinstance(value, str | int | float):
            return False
        return value in self.neutral_values or repr(value) in map(repr, self.neutral_values)


@dataclass(frozen=True, kw_only=True)
class ParameterTable:
    """The roles of a library's parameters, by canonical name.

    Attributes
    ----------
    canonical_names
        The canonical name of each valid name and alias.
    iterations, patience, objective, metric, class_count, categorical_columns
        The parameter with that role, if the library has one.
    seeds
        The parameters that seed a random number generator.
    per_column
        The parameters that refer to columns by index.
    in_label_units
        The parameters whose effect depends on the scale of the labels.
    unsupported
        The parameters that are rejected.
    objective_kinds
        For each supported objective, the kind of `Objective` with the same link and labels.
    scale_free_losses
        The objectives and metrics whose optimum follows any shift and scaling of the labels.
    """

    canonical_names: Mapping[str, str]
    iterations: str
    patience: str
    objective: str
    metric: str
    class_count: str
    categorical_columns: str | None
    seeds: tuple[str, ...]
    per_column: tuple[str, ...]
    in_label_units: tuple[str, ...]
    unsupported: Mapping[str, Unsupported]
    objective_kinds: Mapping[str, str]
    scale_free_losses: Collection[str]
