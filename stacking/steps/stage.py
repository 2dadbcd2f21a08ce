"""A stage: one target, predicted by a blend of one or more learners."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.encoders.base import Encoder
from stacking.encoders.transformer import Transformer
from stacking.learners.base import Learner, get_capabilities
from stacking.learners.estimator import to_learner
from stacking.learners.glm.learner import GLM
from stacking.learners.glm.model import restore_precision
from stacking.learners.linear.linear import Linear
from stacking.learners.trees.lightgbm import LightGBM
from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import to_prediction_column
from stacking.serialization.registry import storable
from stacking.steps.base import Step, StepInputs
from stacking.steps.fitted_stage import FittedStage, blend_predictions
from stacking.steps.stage_labels import build_stage_labels, infer_stage_objective
from stacking.tables.conversion import flatten_structs
from stacking.tables.matrix import ColumnSpec, FeatureMatrix, to_matrix
from stacking.tables.validation import get_numeric_column, to_expression

# Fit costs, relative to a learner that reads the features of all rows.
_CONSTANT_LEARNER_COST = 0.01
_ROW_SUBSET_COST = 0.4


@storable
@dataclass(frozen=True)
class Stage(Step):
    """A step that learns one target and predicts it for every row.

    Parameters
    ----------
    name
        The name of its prediction column.
    target
        An outcome column, or an expression over outcomes.
    learners
        Its members: learners or scikit-learn estimators. The default is one `LightGBM`.
    objective
        "binary", "multiclass", "regression", "absolute", "poisson", "gamma" or "tweedie". By
        default it is inferred from the target's values.
    uses
        The earlier steps whose predictions are inputs.
    features
        The columns that are inputs. The default is all features.
    rows
        A Boolean expression that selects the training rows. All rows are still predicted.
    weight
        A column or expression of sample weights for training.
    exposure
        A column of exposures. The stage learns a rate, and predicts rate × exposure.
    offset
        A column or earlier step with predictions that the learners start from.
    prepare
        Encoders or scikit-learn transformers, which are fitted on each fit's training rows.
    rising
        Inputs in which the prediction must be monotonically increasing.
    falling
        Inputs in which the prediction must be monotonically decreasing.
    blend
        Whether the inner folds weight all the members, or select the best one.
    portfolio
        Whether `learners` are optional candidates, in order of priority. Greedy ensemble selection
        then weights them, and one that no outer fold selects gets no out-of-fold predictions. The
        stack's final model also includes a fit on all rows.
    """

    target: str | pl.Expr
    learners: Sequence[Any] = field(default_factory=lambda: [LightGBM(learning_rate=0.05)])
    _: KW_ONLY
    objective: str | None = None
    uses: Sequence[str] = ()
    features: Sequence[str] | None = None
    rows: pl.Expr | None = None
    weight: str | pl.Expr | None = None
    exposure: str | None = None
    offset: str | None = None
    prepare: Sequence[Any] = ()
    rising: Sequence[str] = ()
    falling: Sequence[str] = ()
    blend: bool = True
    portfolio: bool = False

    def __post_init__(self) -> None:
        for parameter in ("learners", "uses", "features", "prepare", "rising", "falling"):
            if not isinstance(getattr(self, parameter), list | tuple | None):
                raise StackingError(f"Stage {self.name!r} needs a list for `{parameter}`.")
        for parameter in ("target", "rows", "weight"):
            if not isinstance(getattr(self, parameter), str | pl.Expr | None):
                raise StackingError(
                    f"Stage {self.name!r} needs a column name or a polars expression for "
                    f"`{parameter}`, such as pl.col('amount') > 0."
                )
        if not self.learners:
            raise StackingError(f"Stage {self.name!r} has no `learners`. Give it at least one.")
        for learner in self.learners:
            if isinstance(learner, type) or not hasattr(learner, "fit"):
                raise StackingError(
                    f"Stage {self.name!r} has {learner!r} in `learners`, which is not a learner. "
                    "Pass an instance such as LightGBM(), or a scikit-learn estimator."
                )
        if conflicting_names := sorted(set(self.rising) & set(self.falling)):
            raise StackingError(
                f"{format_values(conflicting_names)} cannot be both rising and falling. Choose one."
            )
        if self.portfolio and not self.blend:
            raise StackingError(
                f"Stage {self.name!r} has portfolio=True, which blends its members, and "
                "blend=False. Remove one."
            )
        if self.objective:
            Objective.from_name(self.objective)

    @property
    def members(self) -> dict[str, Learner]:
        """The learners by name. A second one of a kind is called `lightgbm2`, and so on."""
        learners = list(map(to_learner, self.learners))
        reserved_names = {learner.name for learner in learners}
        members: dict[str, Learner] = {}
        for learner in learners:
            name = learner.name
            suffix = 1
            while name in members or (suffix > 1 and name in reserved_names):
                suffix += 1
                name = f"{learner.name}{suffix}"
            members[name] = learner
        return members

    @property
    def encoders(self) -> list[Encoder]:
        return [item if isinstance(item, Encoder) else Transformer(item) for item in self.prepare]

    @property
    def needs_inner_fits(self) -> bool:
        """Whether it needs inner fits of its own, to select sizes or blend weights."""
        return len(self.learners) > 1 or any(learner.watches for learner in self.members.values())

    @property
    def is_single_glm(self) -> bool:
        """Whether its only learner is a `GLM` of its own inputs, without encoders."""
        return len(self.learners) == 1 and isinstance(self.learners[0], GLM) and not self.prepare

    @property
    def is_log_link_glm(self) -> bool:
        """Whether it is a plain log-link `Linear`, and so a product of relativities."""
        if len(self.learners) > 1 or self.prepare or self.uses or self.offset:
            return False
        learner = self.learners[0]
        is_plain_glm = isinstance(learner, Linear) and not learner.knots
        return is_plain_glm and Objective.from_name(self.objective or "regression").has_log_link

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.uses, *(self.features or ()), *filter(None, (self.exposure, self.offset)))

    @property
    def target_columns(self) -> tuple[str, ...]:
        """The columns that its labels are computed from."""
        return tuple(to_expression(self.target).meta.root_names())

    @property
    def learns_from(self) -> tuple[str, ...]:
        names = list(self.target_columns)
        for factor in self._weight_factors:
            names += to_expression(factor).meta.root_names()
        return tuple(names)

    @property
    def _weight_factors(self) -> list[str | pl.Expr]:
        return [factor for factor in (self.rows, self.weight) if factor is not None]

    def estimate_fit_cost(self, learner: Learner) -> float:
        """Return the rough relative duration of one member's fit, per training fold."""
        cost = 1.0 if get_capabilities(learner).uses_features else _CONSTANT_LEARNER_COST
        return cost if self.rows is None else cost * _ROW_SUBSET_COST

    def infer_objective(self, table: pl.DataFrame) -> Objective:
        """Return the objective with its classes, which are the same for every fit."""
        if not set(self.target_columns) <= set(table.columns):  # the target reads an earlier step
            return Objective.from_name(self.objective or "regression")
        values = table.select(to_expression(self.target)).to_series()
        objective = infer_stage_objective(self.name, values, self.objective, bool(self.exposure))
        if objective.is_classification and self.exposure:
            raise StackingError(
                f"Stage {self.name!r} is {objective.kind}, so it takes no exposure. Remove "
                f"exposure={self.exposure!r}, or use objective='poisson'."
            )
        if objective.kind == "multiclass" and self.offset:
            raise StackingError(
                f"Stage {self.name!r} is multiclass, so it takes no offset. "
                f"Remove offset={self.offset!r}."
            )
        return objective

    def build_labels(
        self, table: pl.DataFrame, objective: Objective
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label and sample weight, without the stack's own weight."""
        return build_stage_labels(
            self.name,
            table,
            objective,
            target=self.target,
            weight_factors=self._weight_factors,
            exposure_name=self.exposure,
        )

    def build_upstream_matrix(self, table: pl.DataFrame, objective: Objective) -> FeatureMatrix:
        """Return its inputs from earlier steps, with its offset on the link scale."""
        columns: tuple[ColumnSpec, ...] = ()
        values = np.empty((len(table), 0), np.float32)
        if self.uses:
            predictions = flatten_structs(table.select(self.uses))
            columns = tuple(
                ColumnSpec(name, tuple(dtype.categories) if isinstance(dtype, pl.Enum) else None)
                for name, dtype in predictions.schema.items()
            )
            values = to_matrix(predictions, columns).values
        if self.offset is None:
            return FeatureMatrix(values, columns)
        offset = table[self.offset].cast(pl.Float64).to_numpy()
        if self.exposure:
            offset = offset / np.maximum(get_numeric_column(table, self.exposure), 1e-300)
        return FeatureMatrix(values, columns, np.nan_to_num(objective.apply_link(offset)))

    def build_input_matrix(self, features: FeatureMatrix, upstream: FeatureMatrix) -> FeatureMatrix:
        """Return the matrix that its encoders read, with its monotone constraints."""
        x = features.append_columns(upstream.values, upstream.columns)
        constraints = dict.fromkeys(self.rising, 1) | dict.fromkeys(self.falling, -1)
        columns = tuple(
            replace(column, monotone_constraint=constraints[column.name])
            if column.name in constraints
            else column
            for column in x.columns
        )
        return replace(x, columns=columns, offset=upstream.offset)

    def predict_columns(self, state: FittedStage, inputs: StepInputs) -> list[pl.Series]:
        x = self.build_input_matrix(
            inputs.matrix.select_columns(state.feature_names),
            self.build_upstream_matrix(inputs.table, state.objective),
        )
        if self.is_single_glm:
            x = restore_precision(x, inputs.table)
        if not inputs.include_members:
            return [self.to_column(self.name, state.predict(x), state.objective, inputs.table)]
        predictions = state.predict_members(x)
        names = list(self.members)
        weights = [state.member_weights[index] for index in predictions]
        return self.build_columns(
            blend_predictions(list(predictions.values()), weights),
            {names[index]: values for index, values in predictions.items()},
            state.objective,
            inputs.table,
        )

    def build_columns(
        self,
        blended: np.ndarray,
        member_predictions: Mapping[str, np.ndarray],
        objective: Objective,
        table: pl.DataFrame,
    ) -> list[pl.Series]:
        """Return its column, and if it has several members, a STAGE.MEMBER column for each."""
        predictions = {self.name: blended}
        if len(self.learners) > 1:
            for member_name, values in member_predictions.items():
                predictions[f"{self.name}.{member_name}"] = values
        return [
            self.to_column(name, values, objective, table) for name, values in predictions.items()
        ]

    def to_column(
        self, name: str, prediction: np.ndarray, objective: Objective, table: pl.DataFrame
    ) -> pl.Series:
        """Convert a learner's `prediction` for the rows of `table` to a prediction column."""
        if self.exposure:
            prediction = prediction * get_numeric_column(table, self.exposure)
        return to_prediction_column(prediction, objective.classes).alias(name)

    def average_folds(self, columns: Sequence[pl.Series]) -> pl.Series:
        # The geometric mean of log-link GLMs is again one, which a single rating table describes.
        if self.is_log_link_glm:
            return super().average_folds([column.log() for column in columns]).exp()
        return super().average_folds(columns)
