"""The adapter for LightGBM."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import (
    Capabilities,
    FitContext,
    LabelledData,
    compute_base_margins,
    get_monotone_constraints,
)
from stacking.learners.trees.base import BoosterBase, BoosterModel
from stacking.learners.trees.lightgbm_library import NativeBooster
from stacking.learners.trees.lightgbm_parameters import PARAMETER_TABLE
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import NativeModelFile, storable
from stacking.tables.matrix import FeatureMatrix

if TYPE_CHECKING:
    import lightgbm as lgb

# The values of `metric` that name no metric.
_NO_METRIC_NAMES = ("", "none", "na", "null", "custom")
# The metrics that depend only on the order of the predictions, and so on no link.
_RANK_METRIC_NAMES = ("auc", "average_precision")
_FOREST_MODES = ("rf", "random_forest")
# Up to this row count, more threads gain little.
_MAX_ROW_WISE_ROW_COUNT = 50_000
# Row-wise histograms are faster if each tree uses more than this fraction of the columns.
_MIN_ROW_WISE_FEATURE_FRACTION = 0.6


@storable
@dataclass(frozen=True)
class LightGBMModel(BoosterModel):
    """A fitted LightGBM booster or forest."""

    def _load_booster(self) -> lgb.Booster:
        import lightgbm as lgb

        return lgb.Booster(model_str=self.model_file.content.decode())

    @cached_property
    def native_booster(self) -> NativeBooster:
        """The model that predicts, which needs no import of `lightgbm`."""
        return NativeBooster(self.model_file.content)

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        return self._convert_scores(self.native_booster.predict_scores(x.values, size), x)

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the total split gain of each column."""
        return self.booster.feature_importance("gain", iteration=size)


@storable
@dataclass(frozen=True, init=False)
class LightGBM(BoosterBase):
    """Gradient-boosted trees, fitted by LightGBM.

    Parameters
    ----------
    patience
        The number of iterations without improvement after which early stopping ends the fit.
        With None, in DART mode and in forest mode, all `n_estimators` trees are fitted.
    **parameters
        LightGBM's parameters, under any of their aliases. One that cannot take effect is rejected
        before the first fit. `n_estimators` defaults to 100, or to a limit of 3,000 under early
        stopping, which reads the first `metric`. `early_stopping_rounds` sets `patience`.
        `objective` needs the stage's link, except that a regression stage also takes "poisson",
        "gamma" and "tweedie". It may be a function, as in `lightgbm.train`; its scores are on the
        stage's link scale.
    """

    name = "lightgbm"
    capabilities = Capabilities(is_cheap=True, is_booster=True)
    _default_size = 100
    _table = PARAMETER_TABLE

    @property
    def _boosting_mode(self) -> str:
        return str(self._canonical_parameters.get("boosting")).lower()

    @property
    def _supports_early_stopping(self) -> bool:
        return self._boosting_mode not in ("dart", *_FOREST_MODES)

    @property
    def _objective_name(self) -> str | None:
        name = super()._objective_name
        return name and name.lower()

    @property
    def _metric_name(self) -> str | None:
        metrics = self._canonical_parameters.get("metric", "")
        if isinstance(metrics, list | tuple | set):
            metrics = ",".join(map(str, sorted(metrics) if isinstance(metrics, set) else metrics))
        name = str(metrics).partition(",")[0].strip().lower()
        return None if name in _NO_METRIC_NAMES else name

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        uses_absolute_error = objective.kind == "absolute" and not self._objective_name
        if uses_absolute_error and any(get_monotone_constraints(x)):
            raise StackingError(
                "LightGBM does not support `rising` or `falling` with objective='absolute'. "
                "Use objective='regression' (the metric rmse), or remove the constraints."
            )
        if self._boosting_mode in _FOREST_MODES and x.offset is not None:
            raise self._build_error("boosting", "does not support a stage's `offset`. Remove one.")
        if callable(self._canonical_parameters.get("metric")):
            raise self._build_error("metric", "is not supported. Use the name of a metric.")
        needs_link = not objective.has_identity_link and self._metric_name not in _RANK_METRIC_NAMES
        if self._has_custom_loss and self._metric_name and needs_link:
            raise self._build_error(
                "metric", "would be computed on the margins of a custom objective. Remove it."
            )
        super().check(objective, x)

    def _fit_booster(self, training: FitContext, intercept: np.ndarray) -> LightGBMModel:
        import lightgbm as lgb

        parameters = self._build_parameters(training)
        is_forest = self._boosting_mode in _FOREST_MODES
        if is_forest:  # a forest takes no initial scores, and includes the average in each tree
            intercept = np.zeros_like(intercept)

        def build_dataset(data: LabelledData, reference: lgb.Dataset | None = None) -> lgb.Dataset:
            return lgb.Dataset(
                data.x.values,
                data.y,
                reference=reference,
                weight=data.weight,
                init_score=None if is_forest else compute_base_margins(data.x, intercept),
                categorical_feature=data.x.categorical_indices,
                params=parameters,
            )

        training_set = build_dataset(training.data)
        booster = lgb.Booster(parameters, training_set)
        for index, data in enumerate(training.validation_sets):
            booster.add_valid(build_dataset(data, training_set), str(index))

        custom_objective = None
        custom_metric = None
        if self._has_custom_loss:
            custom_objective = self._canonical_parameters["objective"]
            if self._metric_name is None:
                custom_metric = partial(_evaluate_stage_loss, training.objective)
        for _ in range(self._get_max_iterations(training)):
            training.check_deadline()
            booster.update(fobj=custom_objective)
            if training.watch:
                losses = _compute_validation_losses(booster, custom_metric)
                if len(losses) < len(training.validation_sets):  # LightGBM skips an unknown metric
                    raise self._build_error("metric", "is unknown. Correct or remove it.")
                if not training.watch.record(losses, self._patience):
                    break
        model_file = NativeModelFile(booster.model_to_string().encode(), "txt")
        return LightGBMModel(model_file, intercept, training.objective)

    def _build_parameters(self, training: FitContext) -> dict[str, Any]:
        objective = training.objective
        parameters: dict[str, Any] = {
            "objective": "l1" if objective.kind == "absolute" else objective.kind,
            "seed": training.seed,
            "verbosity": -1,
            "deterministic": True,
            "bin_construct_sample_cnt": 30_000,
        }
        if objective.kind == "multiclass":
            parameters["num_class"] = len(objective.classes)
        if objective.kind == "tweedie":
            parameters["tweedie_variance_power"] = objective.power
        monotone_constraints = get_monotone_constraints(training.data.x)
        if any(monotone_constraints):
            parameters["monotone_constraints"] = monotone_constraints
        parameters |= self._get_overrides(training)
        if self._has_custom_loss:
            parameters |= {"objective": "none", "metric": "None"}
        if self._metric_name:  # the default is the metric of the objective
            parameters["metric"] = self._metric_name
        # By default LightGBM selects the histogram layout by timing both, which is not repeatable.
        # Row-wise sums depend on the thread count, so they are computed on one thread.
        is_row_wise = _is_row_wise(parameters, len(training.data))
        return parameters | {
            "force_row_wise": is_row_wise,
            "force_col_wise": not is_row_wise,
            "num_threads": 1 if is_row_wise else training.threads,
        }


def _is_row_wise(parameters: dict[str, Any], row_count: int) -> bool:
    """Return whether histograms are built by row, rather than by column."""
    if "force_row_wise" in parameters:
        return parameters["force_row_wise"]
    if parameters.get("force_col_wise") or row_count > _MAX_ROW_WISE_ROW_COUNT:
        return False
    return parameters.get("feature_fraction", 1) > _MIN_ROW_WISE_FEATURE_FRACTION


def _evaluate_stage_loss(
    objective: Objective, margins: np.ndarray, dataset: lgb.Dataset
) -> tuple[str, float, bool]:
    """Return the mean loss as a LightGBM metric: its name, value, and whether higher is better."""
    predictions = objective.apply_inverse_link(margins)
    losses = objective.compute_loss(np.asarray(dataset.get_label()), predictions)
    weight: Any = dataset.get_weight()  # None if all weights are 1
    return "loss", float(np.average(losses, weights=weight)), False


def _compute_validation_losses(booster: lgb.Booster, custom_metric: Any) -> list[float]:
    """Return the first metric on each validation set, negated if higher is better."""
    losses: dict[str, float] = {}
    for set_name, _, value, is_higher_better, *_ in booster.eval_valid(custom_metric):
        losses.setdefault(set_name, -value if is_higher_better else value)
    return list(losses.values())
