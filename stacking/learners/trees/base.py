"""The settings and the fitted state that LightGBM, CatBoost and XGBoost share."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import (
    Capabilities,
    FitContext,
    FittedLearner,
    StageSummary,
    compute_base_margins,
    compute_intercept,
    get_monotone_constraints,
)
from stacking.learners.trees.parameter_table import ParameterTable
from stacking.learners.trees.residual_model import fit_residual_model
from stacking.learners.validation import check_parameter_name, check_positive_integer, run_trial_fit
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import NativeModelFile
from stacking.tables.matrix import FeatureMatrix

# The limit under early stopping, unless the learner's parameters set one.
DEFAULT_MAX_ITERATIONS = 3000
_DEFAULT_PATIENCE = 25
# The parameters with which a trial fit would print its progress.
_LOGGING_PARAMETERS = ("verbosity", "verbose", "verbose_eval", "logging_level", "silent")


@dataclass(frozen=True)
class BoosterModel:
    """A fitted booster in its library's format. Its raw scores are added to `intercept`."""

    model_file: NativeModelFile
    intercept: np.ndarray
    objective: Objective

    @cached_property
    def booster(self) -> Any:
        """The library's model object, which is parsed once and is not pickled."""
        return self._load_booster()

    def _load_booster(self) -> Any:
        raise NotImplementedError

    def _convert_scores(self, scores: np.ndarray, x: FeatureMatrix) -> np.ndarray:
        """Return the predictions on the response scale, given the raw `scores` of `x`."""
        return self.objective.apply_inverse_link(scores + compute_base_margins(x, self.intercept))

    def __getstate__(self) -> dict[str, Any]:
        cached_names = ("booster", "native_booster")
        return {name: value for name, value in vars(self).items() if name not in cached_names}


@dataclass(frozen=True, init=False)
class BoosterBase:
    """The settings of a gradient booster: `patience`, and its library's `parameters`."""

    patience: int | None
    parameters: dict[str, Any]

    name: ClassVar[str]
    capabilities: ClassVar[Capabilities] = Capabilities(is_booster=True)
    # The iteration count without early stopping, unless `parameters` sets one.
    _default_size: ClassVar[int]
    _table: ClassVar[ParameterTable]

    def __init__(self, *, patience: int | None = _DEFAULT_PATIENCE, **parameters: Any) -> None:
        for name in parameters:
            check_parameter_name(type(self).__name__, name, self._table.canonical_names)
        object.__setattr__(self, "patience", patience)
        object.__setattr__(self, "parameters", parameters)

    @property
    def watches(self) -> bool:
        return bool(self._patience) and self._supports_early_stopping

    @property
    def size(self) -> int:
        size = self._canonical_parameters.get(self._table.iterations, self._default_size)
        return min(size, self._default_size) if self.watches else size

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        parameters = self._canonical_parameters
        for name, rule in self._table.unsupported.items():
            if name in parameters and not rule.accepts_value(parameters[name]):
                raise self._build_error(name, f"is not supported. {rule.remedy}")
        self._check_iterations()
        self._check_objective(objective, x)
        self._check_monotone_constraints(x)
        self._check_categorical_columns(x)
        if parameters and not self._has_custom_loss:
            self._run_trial_fit(objective, x)

    def check_stage(self, stage: StageSummary) -> None:
        parameters = self._canonical_parameters
        fit_objective = self._get_fit_objective(stage.objective)
        if fit_objective.kind != stage.objective.kind:
            description = self._describe_parameter(self._table.objective)
            fit_objective.check_labels(stage.y, f"The target of {description}")
        for name in self._table.per_column:
            if name in parameters and stage.has_encoders:
                raise self._build_error(
                    name,
                    "refers to columns by index, but the stage's encoders change the columns. "
                    "Remove it, or use a stage without `prepare`. For monotone constraints, name "
                    "the columns in `rising` and `falling`.",
                )

    def fit(self, training: FitContext) -> FittedLearner:
        training = replace(training, objective=self._get_fit_objective(training.objective))
        intercept = self._compute_intercept(training)
        if not (training.objective.has_identity_link and self._has_scale_free_losses):
            return self._fit_booster(training, intercept)
        has_label_units = any(map(self._canonical_parameters.get, self._table.in_label_units))
        return fit_residual_model(
            partial(self._fit_booster, intercept=np.zeros(())),
            training,
            intercept,
            scales_residuals=not has_label_units,
        )

    def _fit_booster(self, training: FitContext, intercept: np.ndarray) -> FittedLearner:
        """Fit the library's model, starting from `intercept` plus each row's offset."""
        raise NotImplementedError

    @property
    def _supports_early_stopping(self) -> bool:
        """Whether the model may be truncated, and later iterations leave earlier ones unchanged."""
        raise NotImplementedError

    @property
    def _objective_name(self) -> str | None:
        """The name of the objective in `parameters`, without its options."""
        objective = self._canonical_parameters.get(self._table.objective)
        return objective if isinstance(objective, str) else None

    @property
    def _metric_name(self) -> str | None:
        """The name of the metric in `parameters` that early stopping reads."""
        raise NotImplementedError

    @property
    def _has_custom_loss(self) -> bool:
        """Whether the objective or the metric is the user's code."""
        parameters = self._canonical_parameters
        return any(map(callable, map(parameters.get, (self._table.objective, self._table.metric))))

    @property
    def _has_scale_free_losses(self) -> bool:
        """Whether the objective and the metric allow the labels to be shifted and scaled."""
        names = filter(None, (self._objective_name, self._metric_name))
        is_scale_free = all(name in self._table.scale_free_losses for name in names)
        return is_scale_free and not self._has_custom_loss

    @property
    def _canonical_parameters(self) -> dict[str, Any]:
        """The `parameters` other than None, by canonical name, which overrides its aliases."""
        parameters: dict[str, Any] = {}
        for name, value in self.parameters.items():
            canonical_name = self._table.canonical_names.get(name, name)
            if value is not None and (name == canonical_name or canonical_name not in parameters):
                parameters[canonical_name] = value
        return parameters

    @property
    def _patience(self) -> int:
        """The library's early-stopping parameter, or else `patience`. 0 disables early stopping."""
        return self._canonical_parameters.get(self._table.patience, self.patience or 0)

    def _describe_parameter(self, canonical_name: str) -> str:
        """Return a constructor call with one parameter, under the alias that the user wrote."""
        names = self._table.canonical_names
        name = next(name for name in self.parameters if names[name] == canonical_name)
        return f"{type(self).__name__}({name}={self.parameters[name]!r})"

    def _build_error(self, canonical_name: str, explanation: str) -> StackingError:
        return StackingError(f"{self._describe_parameter(canonical_name)} {explanation}")

    def _check_iterations(self) -> None:
        parameters = self._canonical_parameters
        iteration_count = parameters.get(self._table.iterations, self._default_size)
        if not isinstance(iteration_count, Integral) or int(iteration_count) < 1:
            raise self._build_error(
                self._table.iterations, "is invalid. Use an integer of 1 or more."
            )
        if self.patience is not None:
            check_positive_integer(self, "patience", self.patience)
        name = self._table.patience
        if name not in parameters:
            return
        if not isinstance(self._patience, Integral) or self._patience < 0:
            raise self._build_error(name, "is invalid. Use an integer of 0 or more.")
        if self.patience not in (_DEFAULT_PATIENCE, self._patience or None):
            raise self._build_error(name, f"contradicts patience={self.patience}. Remove one.")
        if self._patience and not self._supports_early_stopping:
            raise self._build_error(
                name, "has no effect, since the other parameters exclude early stopping. Remove it."
            )

    def _check_objective(self, objective: Objective, x: FeatureMatrix) -> None:
        table = self._table
        class_count = self._canonical_parameters.get(table.class_count)
        expected_count = len(objective.classes) if objective.kind == "multiclass" else 1
        if class_count not in (None, expected_count):
            raise self._build_error(
                table.class_count, "does not match the stage's target. Remove it."
            )
        if self._objective_name is None:
            return
        if self._objective_name not in table.objective_kinds:
            raise self._build_error(
                table.objective,
                "is not a supported objective. Remove it, or use one of "
                f"{', '.join(table.objective_kinds)}.",
            )
        fit_objective = self._get_fit_objective(objective)
        if fit_objective.link_name == objective.link_name:
            return
        # Any mean is a valid prediction under the identity link, but an offset has one link.
        if fit_objective.has_log_link and objective.has_identity_link and x.offset is None:
            return
        remedy = "Remove it"
        if not (objective.is_classification or fit_objective.is_classification):
            remedy += f", or use Stage(objective={fit_objective.kind!r})"
        raise self._build_error(
            table.objective,
            f"has the {fit_objective.link_name} link, but the stage's objective="
            f"{objective.kind!r} has the {objective.link_name} link. {remedy}.",
        )

    def _check_monotone_constraints(self, x: FeatureMatrix) -> None:
        constraints = self._canonical_parameters.get("monotone_constraints")
        if constraints is None:
            return
        if any(get_monotone_constraints(x)):
            raise self._build_error(
                "monotone_constraints",
                "would replace the stage's `rising` and `falling`. Remove it, and name all "
                "monotone columns in those.",
            )
        if isinstance(constraints, dict) and any(isinstance(key, str) for key in constraints):
            raise self._build_error(
                "monotone_constraints",
                "is not supported. Remove it, and name the columns in the stage's `rising` and "
                "`falling`.",
            )

    def _check_categorical_columns(self, x: FeatureMatrix) -> None:
        """Accept a list of categorical columns only if they are categorical in any case."""
        name = self._table.categorical_columns
        if name is None:
            return
        columns = self._canonical_parameters.get(name, "auto")
        if isinstance(columns, str):
            columns = [] if columns in ("auto", "") else columns.removeprefix("name:").split(",")
        indices = x.categorical_indices
        categorical_columns = {*map(str, indices), *(x.columns[index].name for index in indices)}
        for column in np.ravel(list(columns) if np.iterable(columns) else columns).tolist():
            if str(column) not in categorical_columns:
                raise self._build_error(
                    name,
                    f"lists {column!r}, which is not a categorical input of the stage. A column's "
                    "type decides: cast the column to strings, and remove the parameter.",
                )

    def _run_trial_fit(self, objective: Objective, x: FeatureMatrix) -> None:
        table = self._table
        parameters = {
            name: value
            for name, value in self._canonical_parameters.items()
            if name not in (*table.per_column, *_LOGGING_PARAMETERS)
        }
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        learner = type(self)(patience=self.patience, **parameters | {table.iterations: 1})
        run_trial_fit(learner, objective, x, f"{type(self).__name__}({arguments})")

    def _get_fit_objective(self, objective: Objective) -> Objective:
        """Return the `Objective` of the objective in `parameters`, or else that of the stage."""
        if self._objective_name is None:
            return objective
        kind = self._table.objective_kinds[self._objective_name]
        return objective if kind == objective.kind else Objective.from_name(kind)

    def _compute_intercept(self, training: FitContext) -> np.ndarray:
        intercept = compute_intercept(training)
        if self._canonical_parameters.get("boost_from_average") in (False, "false", "False"):
            return np.zeros_like(intercept)
        return intercept

    def _get_max_iterations(self, training: FitContext) -> int:
        if not training.watch:
            return training.size
        return self._canonical_parameters.get(self._table.iterations, DEFAULT_MAX_ITERATIONS)

    def _get_overrides(self, training: FitContext) -> dict[str, Any]:
        """Return the parameters that override the adapter's defaults, by canonical name."""
        table = self._table
        adapter_names = {
            table.iterations,
            table.patience,
            table.metric,
            table.class_count,
            table.categorical_columns,
            *table.unsupported,
        }
        return {
            name: training.derive_seed(value) if name in table.seeds else value
            for name, value in self._canonical_parameters.items()
            if name not in adapter_names
        }
