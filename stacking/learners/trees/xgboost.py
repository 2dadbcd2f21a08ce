"""The adapter for XGBoost.

xgboost is imported inside functions, because it is an optional dependency.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import (
    FitContext,
    LabelledData,
    compute_base_margins,
    get_monotone_constraints,
)
from stacking.learners.trees.base import BoosterBase, BoosterModel
from stacking.learners.trees.xgboost_parameters import PARAMETER_TABLE
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import NativeModelFile, storable
from stacking.tables.matrix import FeatureMatrix

# The metrics that XGBoost's own early stopping maximises, without their options.
_MAXIMISED_METRICS = ("auc", "aucpr", "pre", "map", "ndcg")
_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
    "absolute": "reg:absoluteerror",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
}


@storable
@dataclass(frozen=True)
class XGBoostModel(BoosterModel):
    """A fitted XGBoost model. The linear booster cannot be truncated, so it ignores `size`."""

    is_linear: bool

    def _load_booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.model_file.content))

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        # XGBoost reads the range (0, 0) as all iterations.
        iteration_count = 0 if self.is_linear else min(size, self.booster.num_boosted_rounds())
        scores = self.booster.predict(
            _build_dmatrix(x, np.zeros((len(x), *self.intercept.shape)), self.is_linear),
            output_margin=True,
            iteration_range=(0, iteration_count),
        )
        return self._convert_scores(scores.astype(np.float64), x)


@storable
@dataclass(frozen=True, init=False)
class XGBoost(BoosterBase):
    """Gradient boosting, fitted by XGBoost. It needs the `xgboost` extra.

    The linear booster reads category codes as numbers, so encode categorical columns first.

    Parameters
    ----------
    patience
        The number of iterations without improvement after which early stopping ends the fit.
        With None, with dropout and with the linear booster, all `n_estimators` iterations are run.
    **parameters
        XGBoost's parameters. One that cannot take effect is rejected before the first fit.
        `n_estimators` defaults to 100, or to a limit of 3,000 under early stopping, which reads
        the last `eval_metric`. `early_stopping_rounds` sets `patience`. `objective` needs the
        stage's link, except that a regression stage also takes those with the log link.
    """

    name = "xgboost"
    _default_size = 100
    _table = PARAMETER_TABLE

    @property
    def _is_linear(self) -> bool:
        return self.parameters.get("booster") == "gblinear"

    @property
    def _supports_early_stopping(self) -> bool:
        parameters = self._canonical_parameters
        # Dropout rescales earlier trees, whichever tree booster is named.
        has_dropout = parameters.get("rate_drop") or parameters.get("one_drop")
        return parameters.get("booster", "gbtree") == "gbtree" and not has_dropout

    @property
    def _metric_name(self) -> str | None:
        metrics = self._canonical_parameters.get("eval_metric") or [None]
        name = metrics[-1] if isinstance(metrics, list | tuple) else metrics
        return None if name is None else str(name)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        if not find_spec("xgboost"):
            raise StackingError("XGBoost is not installed. Install oof-stacking's `xgboost` extra.")
        parameters = self._canonical_parameters
        for name in ("objective", "eval_metric"):
            if callable(parameters.get(name)):
                raise self._build_error(name, "is not supported. Use a name that XGBoost defines.")
        has_constraints = any(get_monotone_constraints(x)) or "monotone_constraints" in parameters
        if self._is_linear and has_constraints:
            raise self._build_error(
                "booster", "ignores monotone constraints, `rising` and `falling`. Use Linear."
            )
        super().check(objective, x)

    def _fit_booster(self, training: FitContext, intercept: np.ndarray) -> XGBoostModel:
        import xgboost

        def build_labelled_dmatrix(data: LabelledData) -> Any:
            return _build_dmatrix(
                data.x,
                compute_base_margins(data.x, intercept),
                self._is_linear,
                label=data.y,
                weight=data.weight,
            )

        training_matrix = build_labelled_dmatrix(training.data)
        validation_matrices = list(map(build_labelled_dmatrix, training.validation_sets))
        booster = xgboost.Booster(
            self._build_parameters(training), [training_matrix, *validation_matrices]
        )
        for iteration in range(self._get_max_iterations(training)):
            training.check_deadline()
            booster.update(training_matrix, iteration)
            if training.watch:
                losses = [_compute_loss(booster, matrix) for matrix in validation_matrices]
                if not training.watch.record(losses, self._patience):
                    break
        return XGBoostModel(
            model_file=NativeModelFile(bytes(booster.save_raw("ubj")), "ubj"),
            intercept=intercept,
            objective=training.objective,
            is_linear=self._is_linear,
        )

    def _compute_intercept(self, training: FitContext) -> np.ndarray:
        intercept = super()._compute_intercept(training)
        base_score = self._canonical_parameters.get("base_score")
        if base_score is None:
            return intercept
        return np.asarray(
            training.objective.apply_link(np.full(intercept.shape, base_score, float))
        )

    def _build_parameters(self, training: FitContext) -> dict[str, Any]:
        objective = training.objective
        parameters: dict[str, Any] = {
            "objective": _OBJECTIVES[objective.kind],
            "seed": training.seed,
            "verbosity": 0,
        }
        if objective.kind == "multiclass":
            parameters["num_class"] = len(objective.classes)
        if objective.kind == "tweedie":
            parameters["tweedie_variance_power"] = objective.power
        monotone_constraints = get_monotone_constraints(training.data.x)
        if any(monotone_constraints):
            parameters["monotone_constraints"] = tuple(monotone_constraints)
        if self._metric_name:  # the default is the metric of the objective
            parameters["eval_metric"] = self._metric_name
        return parameters | self._get_overrides(training) | {"nthread": 1}


def _build_dmatrix(
    x: FeatureMatrix, base_margins: np.ndarray, is_linear: bool, **dmatrix_arguments: Any
) -> Any:
    import xgboost

    feature_types = ["q" if column.levels is None else "c" for column in x.columns]
    return xgboost.DMatrix(
        x.values,
        base_margin=base_margins,
        feature_types=None if is_linear else feature_types,
        enable_categorical=True,
        nthread=1,
        **dmatrix_arguments,
    )


def _compute_loss(booster: Any, matrix: Any) -> float:
    """Return the booster's metric on `matrix`, negated if higher is better."""
    # The result has the form "[0]\tvalidation-auc:0.75".
    result = booster.eval(matrix, "validation").partition("validation-")[2]
    metric_name, _, value = result.rpartition(":")
    is_maximised = metric_name.partition("@")[0].rstrip("-") in _MAXIMISED_METRICS
    return -float(value) if is_maximised else float(value)
