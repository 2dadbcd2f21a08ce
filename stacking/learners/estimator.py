"""The adapter for scikit-learn estimators."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import FitContext, Learner, StageSummary, get_monotone_constraints
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.learners.sample_weights import find_weight_parameter, requests_routed_weights
from stacking.scoring.objectives import EPSILON, Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


def _build_inputs(design: DesignMatrixEncoder | None, x: FeatureMatrix) -> Any:
    return x.to_pandas() if design is None else design.transform(x)


@storable
@dataclass(frozen=True)
class EstimatorModel:
    """A fitted scikit-learn estimator. If `design` is None, it takes a pandas DataFrame."""

    estimator: Any
    design: DesignMatrixEncoder | None
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        if type(self.estimator).__module__.startswith("xgboost."):
            x = replace(x, original_text={})  # XGBoost raises for an unknown category
        inputs = _build_inputs(self.design, x)
        if self.objective.is_classification:
            probabilities = self.estimator.predict_proba(inputs)
            return probabilities[:, 1] if self.objective.kind == "binary" else probabilities
        predictions = np.ravel(self.estimator.predict(inputs))
        return np.maximum(predictions, EPSILON) if self.objective.has_log_link else predictions


@storable
@dataclass(frozen=True)
class Estimator:
    """A scikit-learn estimator or pipeline as a learner. A stage wraps a bare one automatically.

    Parameters
    ----------
    estimator
        The estimator, which is cloned for each fit. Classification needs `predict_proba`, and a
        stage with weights or exposure needs a `fit` that takes `sample_weight`. Pipelines,
        searches, voting ensembles and target transformers pass the weights on to their estimators.
    raw
        If false, the estimator receives an array with median imputation, missing indicators and
        one-hot columns. If true, it receives a pandas DataFrame with the original column names,
        categories and missing values.
    """

    estimator: Any
    raw: bool = False
    size = 1
    watches = False

    @property
    def name(self) -> str:
        return self._class_name.lower()

    @property
    def _final_estimator(self) -> Any:
        from sklearn.pipeline import Pipeline

        return self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator

    @property
    def _class_name(self) -> str:
        return type(self._final_estimator).__name__

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        method = "predict_proba" if objective.is_classification else "predict"
        if not hasattr(self.estimator, method):
            raise StackingError(
                f"{self._class_name} has no `{method}` method, which objective={objective.kind!r} "
                "requires. Choose another estimator or objective."
            )
        if x.offset is not None or any(get_monotone_constraints(x)):
            raise StackingError(
                f"{self._class_name} does not support a stage's `offset`, `rising` or `falling`. "
                "Use LightGBM, CatBoost or Linear."
            )

    def check_stage(self, stage: StageSummary) -> None:
        if stage.has_weights:
            self._get_weight_parameter()

    def fit(self, training: FitContext) -> EstimatorModel:
        from sklearn import config_context

        data = training.data
        estimator = self._clone_estimator(training)
        weight_arguments = {}
        if np.ptp(data.weight) > 0:
            weight_arguments[self._get_weight_parameter()] = data.weight
        design = None if self.raw else DesignMatrixEncoder.fit(data, standardise=False)
        y = data.y.astype(np.int64) if training.objective.is_classification else data.y
        # The estimator decides, because the global setting does not reach every worker thread.
        with config_context(enable_metadata_routing=requests_routed_weights(estimator)):
            estimator.fit(_build_inputs(design, data.x), y, **weight_arguments)
        return EstimatorModel(estimator, design, training.objective)

    def _clone_estimator(self, training: FitContext) -> Any:
        """Return a seeded clone that runs one job, since the executor parallelises the fits."""
        from sklearn.base import clone

        estimator = clone(self.estimator)
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: training.seed})
            elif name.endswith("random_state") and isinstance(value, int | np.integer):
                estimator.set_params(**{name: training.derive_seed(int(value))})
            elif name.endswith("n_jobs") and value is not None:
                estimator.set_params(**{name: 1})
        return estimator

    def _get_weight_parameter(self) -> str:
        """Return the keyword argument of the estimator's `fit` that receives sample weights."""
        if requests_routed_weights(self.estimator):
            return "sample_weight"
        name = find_weight_parameter(self.estimator)
        if name is None:
            raise StackingError(
                f"{self._class_name}.fit has no `sample_weight` parameter that reaches its "
                "estimators, but its stage has `weight` or `exposure`, or it is in Balanced. "
                "Choose an estimator that supports sample weights."
            )
        return name


def to_learner(candidate: Any) -> Learner:
    """Return `candidate` if it implements `Learner`, and otherwise wrap it in `Estimator`."""
    return candidate if isinstance(candidate, Learner) else Estimator(candidate)
