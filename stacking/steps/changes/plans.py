"""Deciding several targets jointly. A plan is a value for each of them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from math import prod

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.learners.base import Learner
from stacking.scoring.objectives import Objective
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.serialization.registry import storable
from stacking.steps.base import Rule, get_step_target
from stacking.steps.changes.candidates import CandidateScorer
from stacking.steps.changes.change import Change, to_plan_column
from stacking.steps.changes.plan_encoding import PlanEncoding
from stacking.steps.stage import Stage
from stacking.steps.stage_labels import compute_row_weights
from stacking.tables.categories import encode_categories, get_sorted_categories, to_label_column
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

# Plan codes pass through float64 arrays, which hold integers exactly up to this.
_MAX_PLAN_COUNT = 2**53


@storable
@dataclass(frozen=True)
class Plans(Stage):
    """A stage that predicts the probabilities of a few candidate plans for each row.

    A plan is a value for each target. The candidates are the current plan, the previous plans, and
    the most probable ones according to the gates and choosers. It takes the other parameters of
    `Stage`, except for `target`, `objective`, `exposure`, `offset` and `prepare`.

    Parameters
    ----------
    name
        The name of its prediction column.
    learners
        One binary learner, which scores the candidates.
    changes
        A `Change` for each target.
    classes
        The values that each target has in the training table, in any order.
    likeliest
        How many of the most probable plans are candidates.
    """

    target: str | pl.Expr = field(default="", init=False)
    _: KW_ONLY
    changes: Sequence[Change]
    classes: Sequence[Sequence[str]]
    likeliest: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.learners) > 1 or self.prepare:
            raise StackingError(f"Plans {self.name!r} takes one learner, and no `prepare`.")
        if prod(self.encoding.class_counts) > _MAX_PLAN_COUNT:
            raise StackingError(
                f"The `classes` of Plans {self.name!r} allow more than 2^53 plans. "
                "Use fewer targets."
            )

    @cached_property
    def _sorted_classes(self) -> list[tuple[str, ...]]:
        """The classes in the order of their codes, which `BestPlan` takes from the targets."""
        return [tuple(get_sorted_categories(pl.Series(list(values)))) for values in self.classes]

    @property
    def encoding(self) -> PlanEncoding:
        history_length = min(len(change.earlier) for change in self.changes)
        return PlanEncoding(tuple(map(len, self.classes)), history_length, self.likeliest)

    @property
    def members(self) -> dict[str, Learner]:
        learners = super().members
        return {name: CandidateScorer(learners[name], self.encoding) for name in learners}

    @property
    def reads(self) -> tuple[str, ...]:
        names = (name for change in self.changes for name in (*change.reads, *change.earlier))
        return (*super().reads, *names)

    @property
    def target_columns(self) -> tuple[str, ...]:
        return tuple(change.target for change in self.changes)

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        for change, classes in zip(self.changes, self._sorted_classes, strict=True):
            expected = get_step_target(self, change.target, targets).classes
            if classes != expected:
                raise StackingError(
                    f"`classes` gives {format_values(classes, 20)} for {change.target!r}, but the "
                    f"table has {format_values(expected, 20)}. List exactly those."
                )

    def estimate_fit_cost(self, learner: Learner) -> float:
        return len(self.changes)

    def infer_objective(self, table: pl.DataFrame) -> Objective:
        return Objective("plan")

    def build_labels(
        self, table: pl.DataFrame, objective: Objective
    ) -> tuple[np.ndarray, np.ndarray]:
        plan_codes = self._encode_columns(table, self.target_columns) @ self.encoding.radix_weights
        weight = compute_row_weights(self.name, table, self._weight_factors)
        return np.nan_to_num(plan_codes), np.where(np.isnan(plan_codes), 0.0, weight)

    def build_upstream_matrix(self, table: pl.DataFrame, objective: Objective) -> FeatureMatrix:
        """Append the columns that `PlanEncoding.split_matrix` reads."""
        column_names = [[change.current for change in self.changes]]
        for lag in range(self.encoding.history_length):
            column_names.append([change.earlier[lag] for change in self.changes])
        blocks = [
            np.nan_to_num(self._encode_columns(table, names), nan=-1) for names in column_names
        ]
        for change, classes in zip(self.changes, self._sorted_classes, strict=True):
            blocks.append(change.compute_probabilities(table, classes))
        values = np.hstack(blocks)
        columns = [ColumnSpec(f"{self.name} {index}") for index in range(values.shape[1])]
        return super().build_upstream_matrix(table, objective).append_columns(values, columns)

    def to_column(
        self, name: str, prediction: np.ndarray, objective: Objective, table: pl.DataFrame
    ) -> pl.Series:
        plan_codes, probabilities = np.split(np.nan_to_num(prediction), 2, axis=1)
        return _pack_candidates(name, plan_codes.astype(np.int64), probabilities)

    def average_folds(self, columns: Sequence[pl.Series]) -> pl.Series:
        """Concatenate the folds' candidates, since each fold proposes its own."""
        plan_codes, probabilities = zip(*map(_unpack_candidates, columns), strict=True)
        mean_probabilities = np.hstack(probabilities) / len(columns)
        return _pack_candidates(self.name, np.hstack(plan_codes), mean_probabilities)

    def _encode_columns(self, table: pl.DataFrame, names: Sequence[str]) -> np.ndarray:
        """Return the class codes of the columns `names`, which are one per target."""
        pairs = zip(names, self._sorted_classes, strict=True)
        return np.column_stack([encode_categories(table[name], classes) for name, classes in pairs])


@storable
@dataclass(frozen=True)
class BestPlan(Rule):
    """A step that predicts the most probable candidate plan.

    Parameters
    ----------
    name
        The name of its prediction column.
    of
        The `Plans` stage that scores the candidates.
    changes
        The same `changes` as that stage has.
    """

    of: str
    changes: Sequence[Change]
    decides = True

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.of,)

    @property
    def learns(self) -> bool:
        return False

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> tuple[tuple[str, ...], ...]:
        return tuple(change.get_classes(scorer) for change in self.changes)

    def apply(self, state: Sequence[tuple[str, ...]], table: pl.DataFrame) -> pl.Series:
        plan_codes, probabilities = _unpack_candidates(table[self.of])
        # After `average_folds`, a plan occurs once for each fold that proposed it.
        totals = [
            np.where(plan_codes == plan_codes[:, [index]], probabilities, 0).sum(axis=1)
            for index in range(plan_codes.shape[1])
        ]
        best_plans = plan_codes[np.arange(len(plan_codes)), np.argmax(totals, axis=0)]
        class_codes = PlanEncoding(tuple(map(len, state))).decode_plans(best_plans)
        labels = list(map(to_label_column, class_codes.T, state, strict=True))
        return to_plan_column(self.changes, labels)


def _pack_candidates(name: str, plan_codes: np.ndarray, probabilities: np.ndarray) -> pl.Series:
    return pl.DataFrame({"plans": plan_codes, "probabilities": probabilities}).to_struct(name)


def _unpack_candidates(column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    return column.struct["plans"].to_numpy(), column.struct["probabilities"].to_numpy()
