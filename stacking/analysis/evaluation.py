"""`Evaluation`: labelled rows with their predictions, the input of the report's charts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, build_missing_column_error
from stacking.scoring.results import ScoredPredictions
from stacking.scoring.targets import Target
from stacking.stacks.config import StackConfig
from stacking.stacks.model import Model
from stacking.steps.formula import Formula

_DEFAULT_FACTOR_COUNT = 40


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """Labelled rows that a model was not fitted on: out-of-fold rows, or those of a new file.

    `factors` are the columns to group by, and `time` defines the periods. `recorded_counts` are
    the claim counts behind an amount, and `expected_counts` are a frequency stage's predictions.
    Without `baseline_name`, the baseline is a constant.
    """

    scored: ScoredPredictions
    factors: pl.DataFrame = field(default_factory=pl.DataFrame)
    time: pl.Series | None = None
    recorded_counts: pl.Series | None = None
    expected_counts: pl.Series | None = None
    baseline_name: str | None = None

    @property
    def has_claims(self) -> bool:
        return is_claim_target(self.scored.scorer.targets)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The first target's `exposure`, `actual`, `expected`, `variance` and any `claims`.

        Each is weighted so that it can be summed over rows, and is 0 where the label is missing.
        `variance` is that of `actual` if the model is right, with Pearson's dispersion. With a
        frequency stage, `claims_expected` and `claims_variance` are the same for `claims`.
        """
        scorer = self.scored.scorer
        target = scorer.targets[0]
        prediction = self.scored.raw_predictions[0]
        if len(target.classes) > 2 or not prediction.dtype.is_numeric():
            raise StackingError(
                f"The predictions of {target.name!r} are classes, which have no totals. Actual "
                "against expected needs a numeric target or the probability of a binary one."
            )
        y_true = np.nan_to_num(scorer.truths[0])
        y_pred = prediction.cast(pl.Float64).to_numpy()
        weight = np.where(np.isnan(scorer.truths[0]), 0, scorer.weight)
        columns = {"exposure": weight if scorer.exposure is None else weight * scorer.exposure}
        if self.has_claims:
            claim_counts = self._count_claims(y_true)
            columns["claims"] = weight * claim_counts
        columns["actual"] = weight * y_true
        columns["expected"] = weight * y_pred
        unit_variance = _compute_variance_function(target, y_pred)
        columns["variance"] = _scale_variance(unit_variance, y_true - y_pred, weight)
        if self.has_claims and target.task == "amount" and self.expected_counts is not None:
            counts = self.expected_counts.to_numpy()
            columns["claims_expected"] = weight * counts
            columns["claims_variance"] = _scale_variance(counts, claim_counts - counts, weight)
        return pl.DataFrame(columns)

    def select_factors(self, names: Sequence[str] | None) -> pl.DataFrame:
        """Return the factors `names`, or by default the first 40."""
        if not names:
            return self.factors[:, :_DEFAULT_FACTOR_COUNT]
        for name in names:
            if name not in self.factors.columns:
                raise build_missing_column_error(
                    name, self.factors.columns, "The model", "which is a factor"
                )
        return self.factors[list(dict.fromkeys(names))]

    def _count_claims(self, y_true: np.ndarray) -> np.ndarray:
        if self.scored.scorer.targets[0].task == "count":
            return y_true
        if self.recorded_counts is None:
            return (y_true > 0).astype(np.float64)
        return (y_true > 0) * np.fmax(self.recorded_counts.cast(pl.Float64).to_numpy(), 1)


PredictionSource = Model | ScoredPredictions | Evaluation


def is_claim_target(targets: Sequence[Target]) -> bool:
    """Return whether `targets` are one claim count or one claim amount."""
    return [target.task for target in targets] in (["count"], ["amount"])


def to_evaluation(source: PredictionSource) -> Evaluation:
    """Return `source` as an evaluation. That of a model has its out-of-fold predictions."""
    if isinstance(source, Evaluation):
        return source
    if isinstance(source, ScoredPredictions):
        return Evaluation(scored=source)
    result = source.training_result
    time = result.dataset.time
    return Evaluation(
        scored=result.scored,
        factors=select_factor_columns(source, result.features),
        time=None if time is None else time[result.scored_rows],
        recorded_counts=find_recorded_counts(source.stack, result.outcomes),
        expected_counts=find_expected_counts(source.stack, result.predictions),
        baseline_name=source.stack.baseline,
    )


def select_factor_columns(model: Model, features: pl.DataFrame) -> pl.DataFrame:
    """Return the model's `features`, except sparse ones and those derived from free text."""
    text_names = set(model.stack.text_columns)
    names = [
        column.name
        for column in model.columns
        if not column.sparse_width and text_names.isdisjoint(column.sources)
    ]
    return pl.DataFrame([features[name] for name in names])


def find_count_outcome(stack: StackConfig) -> str | None:
    """Return the outcome with the claim count, which a severity stage reads besides the amount."""
    names = [
        name
        for stage in stack.stages
        if stage.objective == "gamma" and stage.weight is not None
        for name in stage.learns_from
        if name in stack.outcomes and name not in stack.final_step_by_target
    ]
    return names[0] if names else None


def find_recorded_counts(stack: StackConfig, outcomes: pl.DataFrame) -> pl.Series | None:
    name = find_count_outcome(stack)
    return outcomes.get_column(name, default=None) if name else None


def find_expected_counts(stack: StackConfig, predictions: pl.DataFrame) -> pl.Series | None:
    """Return the predictions of the frequency stage that a formula multiplies by a severity."""
    stages = {stage.name: stage for stage in stack.stages}
    for step in stack.steps:
        if isinstance(step, Formula) and len(step.reads) == 2 and set(step.reads) <= set(stages):
            frequency, severity = (stages[name] for name in step.reads)
            if frequency.objective in ("poisson", "binary") and severity.objective == "gamma":
                return predictions[frequency.name]
    return None


def _scale_variance(
    unit_variance: np.ndarray, errors: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return each weighted row's variance, such that they add up to the squared errors."""
    variance = weight**2 * unit_variance
    return variance * np.sum((weight * errors) ** 2) / (variance.sum() or 1)


def _compute_variance_function(target: Target, y_pred: np.ndarray) -> np.ndarray:
    """Return each row's variance, up to a common factor."""
    if target.classes:
        return y_pred * (1 - y_pred)
    # The variance of a compound Poisson amount is proportional to the claim frequency.
    if target.task in ("count", "amount"):
        return np.abs(y_pred)
    return np.ones_like(y_pred)
