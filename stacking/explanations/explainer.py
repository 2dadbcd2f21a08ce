"""Computing the contributions of a fitted stack's input columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from stacking.core.threads import limit_loaded_thread_pools, map_in_threads
from stacking.explanations.background import QUANTILE_COUNT, Background
from stacking.explanations.contributions import Contributions
from stacking.explanations.outputs import ExplainedTarget
from stacking.explanations.shapley import (
    compute_marginal_contributions,
    draw_reference_rows,
    draw_samples,
)
from stacking.inference.compaction import list_portfolio_names
from stacking.inference.prediction_cost import estimate_prediction_cost
from stacking.inference.predictor import FoldState, StackPredictor
from stacking.steps.fitted_stage import FittedStage
from stacking.steps.graph import StepGraph
from stacking.steps.select import Select

# In the microseconds of `estimate_prediction_cost`. This allows 1,000 rows in 30 s on two cores.
_COST_BUDGET_PER_ROW = 38_000
# The cost of a stage's encoders and of building its input, per prediction.
_STAGE_OVERHEAD_COST = 4.0
MIN_SAMPLE_COUNT = 12
_MAX_SAMPLE_COUNT = 48
_BASE_ROW_COUNT = 3 * QUANTILE_COUNT
_MAX_BATCH_ROW_COUNT = 8192
_MAX_BATCH_CELL_COUNT = 2**21


@dataclass(frozen=True, kw_only=True)
class StackExplainer:
    """Estimates Shapley values of a stack's predictions, relative to a background.

    It works on computed features, because a history feature reads other rows, and a text feature
    is slow. Each sample evaluates one fold state and one member per portfolio, so its cost does
    not grow with the ensemble.
    """

    predictor: StackPredictor
    fold_states: Sequence[FoldState]
    background: Background
    targets: Sequence[ExplainedTarget]

    @property
    def default_sample_count(self) -> int:
        # A sample takes two predictions per row and column group.
        sample_cost = 2 * len(self.background.groups) * self._estimate_sampled_prediction_cost()
        budget_sample_count = int(_COST_BUDGET_PER_ROW / sample_cost)
        return min(max(budget_sample_count, MIN_SAMPLE_COUNT), _MAX_SAMPLE_COUNT)

    def compute_contributions(
        self, features: pl.DataFrame, sample_count: int | None = None
    ) -> list[Contributions]:
        """Return each target's contributions, for rows with their computed `features`.

        `sample_count` is rounded down to a multiple of the number of fold states.
        """
        features = features[self.background.quantiles.columns]
        state_count = len(self.fold_states)
        sample_count = sample_count or self.default_sample_count
        sample_count = state_count * max(1, sample_count // state_count)
        with limit_loaded_thread_pools():
            predictions = self._feature_predictor.predict_steps(features, self.fold_states)
            reference_rows = draw_reference_rows(self.background, _BASE_ROW_COUNT)
            base_values = self._predict_outputs(self.fold_states, reference_rows).mean(axis=0)
            values = self._estimate_shapley_values(features, sample_count)
        names, values = self._assign_to_sources(values)

        results = []
        start = 0
        for explained in self.targets:
            outputs = explained.compute_outputs(predictions, features)
            output_slice = slice(start, start + outputs.shape[1])
            start = output_slice.stop
            contributions = Contributions(
                target=explained.target,
                names=names,
                base_values=base_values[output_slice],
                values=values[:, :, output_slice],
                predictions=outputs,
                labels=predictions[explained.label_step],
            )
            # The samples only approximate the ensemble and the background.
            results.append(contributions.distribute_residuals())
        return results

    @cached_property
    def _feature_predictor(self) -> StackPredictor:
        """The predictor of the steps that the outputs depend on, from computed features."""
        graph = self.predictor.graph
        names = {explained.label_step for explained in self.targets}
        for step in reversed(graph.steps):
            if step.name in names and isinstance(step, Select):
                names.update(state[step.name] for state in self.fold_states)
            elif step.name in names:
                names.update(graph.parents[step.name])
        steps = [step for step in graph.steps if step.name in names]
        return replace(
            self.predictor, graph=StepGraph(steps), features=(), feature_states=(), thread_count=1
        )

    def _estimate_shapley_values(self, features: pl.DataFrame, sample_count: int) -> np.ndarray:
        """Return the mean marginal contributions, with shape (rows, groups, outputs)."""
        groups = list(self.background.groups.values())
        samples = draw_samples(self.background, sample_count)
        predict_functions = [
            partial(self._predict_outputs, self._sample_fold_states(index, sample_count))
            for index in range(sample_count)
        ]

        def explain_batch(rows: pl.DataFrame) -> np.ndarray:
            increments = [
                compute_marginal_contributions(predict, rows, groups, sample)
                for predict, sample in zip(predict_functions, samples, strict=True)
            ]
            return np.mean(increments, axis=0)

        prediction_count = min(_MAX_BATCH_ROW_COUNT, _MAX_BATCH_CELL_COUNT // features.width)
        batches = list(features.iter_slices(max(1, prediction_count // (2 * len(groups)))))
        return np.concatenate(map_in_threads(explain_batch, batches, self.predictor.thread_count))

    def _sample_fold_states(self, sample_index: int, sample_count: int) -> Sequence[FoldState]:
        """Return one fold state, with one member per portfolio, drawn in proportion to weight."""
        if not self._is_mean_of_fold_states:
            return self.fold_states
        fold_state = dict(self.fold_states[sample_index % len(self.fold_states)])
        quantile = (sample_index + 0.5) / sample_count
        for name in self._sampled_stage_names:
            fold_state[name] = _select_member(fold_state[name], quantile)
        return [fold_state]

    @cached_property
    def _sampled_stage_names(self) -> set[str]:
        graph = self._feature_predictor.graph
        # A stage that was trained on a blend would respond differently to a single member.
        return set(list_portfolio_names(graph.steps)) - graph.stage_input_names

    def _estimate_sampled_prediction_cost(self) -> float:
        """Return the mean microseconds per row of the states from `_sample_fold_states`."""
        cost = 0.0
        for step in self._feature_predictor.graph.steps:
            state = self.fold_states[0][step.name]
            if not isinstance(state, FittedStage):
                continue
            cost += _STAGE_OVERHEAD_COST
            members = zip(state.models, state.member_sizes, state.member_weights, strict=True)
            for model, size, weight in members:
                if model is not None and weight:
                    frequency = weight if step.name in self._sampled_stage_names else 1
                    cost += frequency * estimate_prediction_cost(model, size)
        state_count = 1 if self._is_mean_of_fold_states else len(self.fold_states)
        return state_count * max(cost, _STAGE_OVERHEAD_COST)

    @cached_property
    def _is_mean_of_fold_states(self) -> bool:
        """Whether outputs are arithmetic means. Those of a log-link GLM are geometric means."""
        rows = self.background.quantiles
        fold_outputs = [self._predict_outputs([state], rows) for state in self.fold_states]
        outputs = self._predict_outputs(self.fold_states, rows)
        return np.allclose(outputs, np.mean(fold_outputs, axis=0), atol=0, equal_nan=True)

    def _predict_outputs(self, states: Sequence[FoldState], features: pl.DataFrame) -> np.ndarray:
        predictions = self._feature_predictor.predict_steps(features, states)
        return np.hstack([target.compute_outputs(predictions, features) for target in self.targets])

    def _assign_to_sources(self, group_values: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Divide each group's values equally among its sources. Return their names and values."""
        groups = self.background.groups
        source_names = dict.fromkeys(name for sources in groups for name in sources)
        # Input columns keep the order of the training table.
        input_names = [name for name in self.predictor.schema.column_types if name in source_names]
        names = list(dict.fromkeys([*input_names, *source_names]))
        indices_by_name = {name: index for index, name in enumerate(names)}
        row_count, _, output_count = group_values.shape
        values = np.zeros((row_count, len(names), output_count))
        for group_index, sources in enumerate(groups):
            for name in sources:
                values[:, indices_by_name[name]] += group_values[:, group_index] / len(sources)
        return names, values


def _select_member(state: FittedStage, quantile: float) -> FittedStage:
    """Return `state` with all weight on the member at `quantile` of the cumulative weights."""
    cumulative_weights = np.cumsum(state.member_weights)
    total_weight = float(cumulative_weights[-1])
    weights = [0.0] * len(cumulative_weights)
    weights[np.searchsorted(cumulative_weights, quantile * total_weight)] = total_weight
    return replace(state, member_weights=tuple(weights))
