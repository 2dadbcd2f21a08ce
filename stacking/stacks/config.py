"""A stack's settings, and the validation that needs no table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.features.base import Feature, get_feature_inputs
from stacking.features.categorical import Categorical
from stacking.features.text import Text
from stacking.related.spec import Related
from stacking.scoring.coverage import get_bound_names
from stacking.scoring.metrics import Metric, get_metric
from stacking.splitting.folds import Folds
from stacking.steps.base import Step
from stacking.steps.changes.change import Change, ChangeOrStay
from stacking.steps.changes.plans import BestPlan, Plans
from stacking.steps.graph import StepGraph
from stacking.steps.intervals.step import INTERVAL_STEP_NAME, Intervals
from stacking.steps.stage import Stage
from stacking.tables.row_ids import to_id_names


@dataclass(frozen=True)
class StackConfig:
    """The settings of a `Stack`, which documents the fields."""

    steps: Sequence[Step]
    outcomes: Sequence[str]
    folds: Folds = field(default_factory=Folds)
    _: KW_ONLY
    features: Sequence[Feature] = ()
    related: Sequence[Related] = ()
    metric: str | Metric | Callable[..., float] | None = None
    task: str | None = None
    positive: str | float | None = None
    id: str | Sequence[str] | None = None
    id_features: Sequence[str] = ()
    weight: str | None = None
    ignore: Sequence[str] = ()
    baseline: str | None = None
    answers: Mapping[str, str] | None = None
    layers: Mapping[str, str | Sequence[str]] | None = None
    reshape: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    submit: Sequence[pl.Expr] = ()
    notes: Sequence[str] = ()
    inner_folds: int | None = None
    time_limit: float | None = None
    refits: int = 1
    interval: float | None = None

    def __post_init__(self) -> None:
        for parameter in ("steps", "outcomes", "features", "related", "ignore", "id_features"):
            if not isinstance(getattr(self, parameter), list | tuple):
                raise StackingError(f"A stack needs a list for `{parameter}`.")
        if not self.outcomes or not self.stages:
            raise StackingError("A stack needs at least one outcome and one Stage.")
        if self.metric is not None:
            get_metric(self.metric)
        self._check_limits()
        self._check_names()
        self._check_id_features()
        for index, step in enumerate(self.steps):
            self._check_step(step, self.step_names[:index], self.step_names[index + 1 :])
        for feature in self.features:
            self._reject_outcomes("A feature", get_feature_inputs(feature))
        for spec in self.related:
            if not isinstance(spec, Related):
                raise StackingError(
                    f"A stack's `related` has a {type(spec).__name__}. List Related(name, key) "
                    "there, and pass the tables to `fit`."
                )
            self._reject_outcomes(f"The join of {spec.name!r}", spec.row_link_names)
        if self.baseline:
            self._reject_outcomes("The baseline", [self.baseline])
        self._check_answers()
        self._check_layers()
        self._check_interval()

    @property
    def step_names(self) -> list[str]:
        return [step.name for step in self.steps]

    @property
    def stages(self) -> list[Stage]:
        return [step for step in self.steps if isinstance(step, Stage)]

    @cached_property
    def graph(self) -> StepGraph:
        """The steps, followed by the one that predicts the bounds if there is an `interval`."""
        if self.interval is None:
            return StepGraph(self.steps)
        intervals = Intervals(
            INTERVAL_STEP_NAME,
            level=self.interval,
            final_step_by_target=self.final_step_by_target,
            exposure=self.exposure,
        )
        return StepGraph([*self.steps, intervals])

    @property
    def changes(self) -> dict[str, Change]:
        """The `Change` of each target that has a current value."""
        steps = (step for step in self.steps if isinstance(step, ChangeOrStay | Plans | BestPlan))
        return {change.target: change for step in steps for change in step.changes}

    @property
    def final_step_by_target(self) -> dict[str, str]:
        """The name of the step that makes each target's final prediction."""
        if self.answers:
            return dict(self.answers)
        return dict.fromkeys(self.changes or self.outcomes[:1], self.steps[-1].name)

    @property
    def exposure(self) -> str | None:
        return next((stage.exposure for stage in self.stages if stage.exposure), None)

    @property
    def id_columns(self) -> list[str]:
        return to_id_names(self.id)

    @property
    def text_columns(self) -> list[str]:
        """The columns that a `Text` feature replaces."""
        return [feature.column for feature in self.features if isinstance(feature, Text)]

    @property
    def categorical_columns(self) -> list[str]:
        """The columns that a `Categorical` feature declares."""
        return [feature.column for feature in self.features if isinstance(feature, Categorical)]

    @property
    def role_columns(self) -> list[str]:
        """The columns that have a role other than feature, such as outcome, ID or weight."""
        id_names = [name for name in self.id_columns if name not in self.id_features]
        names = [*self.outcomes, *self.folds.columns, *id_names, self.weight]
        names += [self.exposure, self.baseline]
        names += [stage.offset for stage in self.stages]
        names += [stage.weight for stage in self.stages if isinstance(stage.weight, str)]
        return [name for name in dict.fromkeys(names) if name and name not in self.step_names]

    def get_step(self, name: str) -> Step:
        return self.steps[self.step_names.index(name)]

    def get_stage(self, name: str) -> Stage:
        """Return the stage `name`, or raise a `StackingError` that lists the stages."""
        stages = {stage.name: stage for stage in self.stages}
        if name not in stages:
            raise StackingError(
                f"The stack has no stage {name!r}. Its stages are {format_values(stages)}."
            )
        return stages[name]

    def _check_limits(self) -> None:
        inner_folds = self.inner_folds
        if inner_folds is not None and not (isinstance(inner_folds, int) and inner_folds >= 1):
            raise StackingError(
                f"`inner_folds` is {inner_folds!r}. Pass an integer of 1 or more, or None for all."
            )
        if not (isinstance(self.refits, int) and self.refits >= 0):
            raise StackingError(f"`refits` is {self.refits!r}. Pass an integer of 0 or more.")
        if self.time_limit is not None and not self.time_limit > 0:
            raise StackingError(
                f"`time_limit` is {self.time_limit}. Pass a number of seconds above 0."
            )

    def _check_names(self) -> None:
        name_counts = Counter([*self.step_names, *self.outcomes])
        if duplicate_names := sorted(name for name, count in name_counts.items() if count > 1):
            raise StackingError(
                f"{format_values(duplicate_names)} names more than one step or outcome. "
                "Rename the step."
            )
        exposures = sorted({stage.exposure for stage in self.stages if stage.exposure})
        if len(exposures) > 1:
            raise StackingError(
                f"The stages have different exposures ({format_values(exposures)}). Use one."
            )

    def _check_id_features(self) -> None:
        if unknown_names := [name for name in self.id_features if name not in self.id_columns]:
            raise StackingError(
                f"`id_features` has {format_values(unknown_names)}, which is not in `id`. "
                "Add it to `id`, or remove it from `id_features`."
            )

    def _check_step(self, step: Step, earlier_names: list[str], later_names: list[str]) -> None:
        step_label = f"{type(step).__name__} {step.name!r}"
        for name in (*step.reads, *step.learns_from):
            if name == step.name:
                raise StackingError(f"{step_label} reads its own name. Rename the step.")
            if name in later_names:
                raise StackingError(
                    f"{step_label} uses {name!r}, which comes after it. Move {name!r} up."
                )
        self._reject_outcomes(step_label, step.reads)
        if not isinstance(step, Stage):
            return
        if unknown_names := [name for name in step.uses if name not in earlier_names]:
            raise StackingError(
                f"{step_label} uses {format_values(unknown_names)}, which is not a step. "
                "List columns in `features`."
            )
        if step_names := [name for name in step.features or () if name in earlier_names]:
            raise StackingError(
                f"{step_label} has the step {format_values(step_names)} in `features`. "
                "List steps in `uses`."
            )
        if set(self.outcomes).isdisjoint(step.target_columns):
            raise StackingError(
                f"The target of {step_label} reads none of the outcomes "
                f"({format_values(self.outcomes)}), so it would also be a feature. "
                "Add its column to `outcomes`."
            )

    def _check_answers(self) -> None:
        for target, name in self.final_step_by_target.items():
            if target not in self.outcomes or name not in self.step_names:
                raise StackingError(
                    f"`answers` maps {target!r} to {name!r}, but it must map an outcome "
                    f"({format_values(self.outcomes)}) to a step "
                    f"({format_values(self.step_names)})."
                )

    def _check_layers(self) -> None:
        for label, names in (self.layers or {}).items():
            step_names = [names] if isinstance(names, str) else names
            unknown_names = [name for name in step_names if name not in self._column_names]
            if unknown_names:
                raise StackingError(
                    f"`layers` maps {label!r} to {format_values(unknown_names)}, which is not a "
                    f"step. The steps are {format_values(self.step_names)}."
                )

    def _check_interval(self) -> None:
        if self.interval is None:
            return
        if not (isinstance(self.interval, float) and 0 < self.interval < 1):
            raise StackingError(
                f"`interval` is {self.interval!r}. Pass a level between 0 and 1, such as 0.9."
            )
        used_names = [*self.step_names, *self.outcomes, *self.id_columns, self.folds.group]
        for target_name in self.final_step_by_target:
            if names := [name for name in get_bound_names(target_name) if name in used_names]:
                raise StackingError(
                    f"`interval` adds the column {format_values(names)}, which is also the name of "
                    "a step, an outcome, an ID or a group. Rename that."
                )

    @property
    def _column_names(self) -> list[str]:
        """The names of the steps' prediction columns, with those of the stages' members."""
        members = (f"{stage.name}.{name}" for stage in self.stages for name in stage.members)
        return [*self.step_names, *members]

    def _reject_outcomes(self, reader_label: str, input_names: Sequence[str]) -> None:
        if leaked_names := [name for name in input_names if name in self.outcomes]:
            raise StackingError(
                f"{reader_label} reads the outcome {format_values(leaked_names)}, which is "
                "unknown at prediction time. Use a Stage's prediction of it instead."
            )
