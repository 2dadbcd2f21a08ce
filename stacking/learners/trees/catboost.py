"""The adapter for CatBoost.

catboost is imported inside functions, because it is slow to import.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stacking.learners.base import (
    EarlyStoppingMonitor,
    FitContext,
    LabelledData,
    compute_base_margins,
    get_monotone_constraints,
)
from stacking.learners.trees.base import BoosterBase, BoosterModel
from stacking.learners.trees.catboost_parameters import PARAMETER_TABLE
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import NativeModelFile, storable
from stacking.tables.matrix import FeatureMatrix

_LOSS_FUNCTIONS = {
    "binary": "Logloss",
    "multiclass": "MultiClass",
    "regression": "RMSE",
    "absolute": "MAE",
    "poisson": "Poisson",
}
_DEFAULT_PARAMETERS = {
    # CatBoost would derive these three from `iterations`, so the first trees would depend on it.
    "learning_rate": 0.1,
    "leaf_estimation_iterations": 1,
    "max_ctr_complexity": 1,
    "one_hot_max_size": 32,
    "boosting_type": "Plain",
    "boost_from_average": False,
    "use_best_model": False,
    "allow_writing_files": False,
}
# CatBoost accepts at most one of these.
_VERBOSITY_PARAMETERS = ("logging_level", "silent", "verbose", "verbose_eval")
# The adapter implements the first two. The others add or skip evaluations, which only get logged.
_WITHHELD_PARAMETERS = ("boost_from_average", "use_best_model", "custom_metric", "metric_period")
# With any of these, each iteration rescales the earlier trees.
_SHRINKAGE_PARAMETERS = ("model_shrink_rate", "langevin", "posterior_sampling")


@storable
@dataclass(frozen=True)
class CatBoostModel(BoosterModel):
    """A fitted CatBoost model."""

    def _load_booster(self) -> Any:
        import catboost

        return catboost.CatBoost().load_model(blob=self.model_file.content)

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        tree_count = min(size, self.booster.tree_count_)
        scores = self.booster.predict(
            _build_pool(x), "RawFormulaVal", ntree_end=tree_count, thread_count=1
        )
        return self._convert_scores(scores, x)

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return CatBoost's default feature importance, over all fitted trees."""
        return np.nan_to_num(self.booster.get_feature_importance(thread_count=1))


@dataclass(frozen=True, kw_only=True)
class _EarlyStoppingCallback:
    """A CatBoost callback that reports the validation losses to `monitor`."""

    monitor: EarlyStoppingMonitor
    patience: int
    metric_name: str
    is_maximised: bool

    def after_iteration(self, info: Any) -> bool:
        set_names = [f"validation_{index}" for index in range(len(self.monitor.sets))]
        if len(set_names) == 1:
            set_names = ["validation"]
        losses = []
        for set_name in set_names:
            histories = {
                _get_loss_name(key): value for key, value in info.metrics[set_name].items()
            }
            value = histories[self.metric_name][-1]
            losses.append(-value if self.is_maximised else value)
        return self.monitor.record(losses, self.patience)


@dataclass(frozen=True)
class _DeadlineCallback:
    """A CatBoost callback that stops an overdue fit. CatBoost would wrap an exception."""

    is_overdue: Callable[[], bool]

    def after_iteration(self, info: Any) -> bool:
        return not self.is_overdue()


@storable
@dataclass(frozen=True, init=False)
class CatBoost(BoosterBase):
    """Gradient-boosted symmetric trees, fitted by CatBoost.

    Parameters
    ----------
    patience
        The number of iterations without improvement after which early stopping ends the fit.
        With None, with `use_best_model=False` and with model shrinkage, all `iterations` trees are
        fitted.
    **parameters
        CatBoost's parameters, under any of their aliases. One that cannot take effect is rejected
        before the first fit. `iterations` defaults to 200, or to a limit of 3,000 under early
        stopping, which reads `eval_metric`. `early_stopping_rounds` sets `patience`.
        `loss_function` needs the stage's link, except that a regression stage also takes "Poisson"
        and "Tweedie".
    """

    name = "catboost"
    _default_size = 200
    _table = PARAMETER_TABLE

    @property
    def _supports_early_stopping(self) -> bool:
        parameters = self._canonical_parameters
        has_shrinkage = any(map(parameters.get, _SHRINKAGE_PARAMETERS))
        return bool(parameters.get("use_best_model", True)) and not has_shrinkage

    @property
    def _objective_name(self) -> str | None:
        loss = self._canonical_parameters.get("loss_function")
        return None if loss is None or _is_custom_loss(loss) else _get_loss_name(loss)

    @property
    def _metric_name(self) -> str | None:
        metric = self._canonical_parameters.get("eval_metric")
        return None if metric is None else _get_loss_name(metric)

    @property
    def _has_custom_loss(self) -> bool:
        parameters = self._canonical_parameters
        return any(map(_is_custom_loss, map(parameters.get, ("loss_function", "eval_metric"))))

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        parameters = self._canonical_parameters
        if parameters.get("use_best_model") and not self.watches:
            raise self._build_error(
                "use_best_model", "needs early stopping, which other parameters disable. Remove it."
            )
        super().check(objective, x)
        loss = parameters.get("loss_function", _get_loss_function(objective))
        has_loss_name = self._metric_name == _get_loss_name(loss)
        if has_loss_name and str(parameters["eval_metric"]) not in (str(loss), self._metric_name):
            raise self._build_error(
                "eval_metric", f"differs from the loss {loss!r} only in its options. Remove it."
            )

    def _fit_booster(self, training: FitContext, intercept: np.ndarray) -> CatBoostModel:
        import catboost

        # CatBoost's log-link losses overflow on large labels, so those are divided by their mean.
        label_scale = np.average(training.data.y) if training.objective.has_log_link else 1.0

        def build_labelled_pool(data: LabelledData) -> Any:
            baseline = None  # CatBoost does not support model shrinkage with a baseline
            if not training.objective.has_identity_link or intercept or data.x.offset is not None:
                baseline = compute_base_margins(data.x, intercept) - np.log(label_scale)
            label = data.y / label_scale
            return _build_pool(data.x, label=label, weight=data.weight, baseline=baseline)

        parameters = self._build_parameters(training)
        callbacks: list[Any] = []
        if training.is_overdue:
            callbacks.append(_DeadlineCallback(training.is_overdue))
        if training.watch:
            metric = parameters.get("eval_metric", parameters["loss_function"])
            callback = _EarlyStoppingCallback(
                monitor=training.watch,
                patience=self._patience,
                metric_name=_get_loss_name(metric),
                is_maximised=_is_maximised(metric),
            )
            callbacks.append(callback)
        booster = catboost.CatBoost(parameters)
        booster.fit(
            build_labelled_pool(training.data),
            eval_set=[build_labelled_pool(data) for data in training.validation_sets] or None,
            callbacks=callbacks or None,
        )
        training.check_deadline()
        return CatBoostModel(_serialize_booster(booster), intercept, training.objective)

    def _build_parameters(self, training: FitContext) -> dict[str, Any]:
        parameters: dict[str, Any] = _DEFAULT_PARAMETERS | {
            "loss_function": _get_loss_function(training.objective),
            "random_seed": training.seed,
        }
        monotone_constraints = get_monotone_constraints(training.data.x)
        if any(monotone_constraints):
            parameters["monotone_constraints"] = monotone_constraints
        if any(monotone_constraints) or "monotone_constraints" in self._canonical_parameters:
            # Shrinkage, which constraints enable by default, would rescale earlier trees.
            parameters["model_shrink_rate"] = 0
        for name, value in self._get_overrides(training).items():
            if name not in _WITHHELD_PARAMETERS:
                parameters[name] = value
        if self._metric_name:
            parameters["eval_metric"] = self._canonical_parameters["eval_metric"]
        if not any(name in parameters for name in _VERBOSITY_PARAMETERS):
            parameters["logging_level"] = "Silent"
        parameters["iterations"] = self._get_max_iterations(training)
        parameters["thread_count"] = training.threads
        return parameters


def _is_custom_loss(loss: Any) -> bool:
    """Return whether `loss` is a user's objective or metric object."""
    return any(
        hasattr(loss, method) for method in ("calc_ders_range", "calc_ders_multi", "evaluate")
    )


def _get_loss_name(loss: Any) -> str:
    """Return the name under which CatBoost reports `loss`, without its options."""
    return type(loss).__name__ if _is_custom_loss(loss) else str(loss).partition(":")[0]


def _is_maximised(metric: Any) -> bool:
    from catboost.core import is_maximizable_metric

    if _is_custom_loss(metric):
        return metric.is_max_optimal()
    return is_maximizable_metric(str(metric))


def _get_loss_function(objective: Objective) -> str:
    if objective.kind in _LOSS_FUNCTIONS:
        return _LOSS_FUNCTIONS[objective.kind]
    # CatBoost has no gamma loss, but the Tweedie loss converges to it as the power approaches 2.
    return f"Tweedie:variance_power={min(objective.power, 1.99)}"


def _build_pool(x: FeatureMatrix, **pool_arguments: Any) -> Any:
    import catboost
    import pandas as pd

    if not x.categorical_indices:
        return catboost.Pool(x.values, thread_count=1, **pool_arguments)
    if len(x) == 1:  # building a pandas frame takes ten times as long as predicting the row
        row = x.values[0].tolist()
        for index in x.categorical_indices:
            row[index] = int(x.get_category_codes(index)[0])
        return catboost.Pool(
            [row], cat_features=x.categorical_indices, thread_count=1, **pool_arguments
        )
    columns = dict(enumerate(x.values.T))
    for index in x.categorical_indices:
        columns[index] = x.get_category_codes(index).astype(np.int32)
    return catboost.Pool(
        pd.DataFrame(columns), cat_features=x.categorical_indices, thread_count=1, **pool_arguments
    )


def _serialize_booster(booster: Any) -> NativeModelFile:
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "model.cbm")
        booster.save_model(str(path))
        return NativeModelFile(path.read_bytes(), "cbm")
