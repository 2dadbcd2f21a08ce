"""A learner of plans: it expands each row into a few candidates, and classifies each as correct."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from stacking.learners.base import EarlyStoppingMonitor, FitContext, FittedLearner, LabelledData
from stacking.learners.constant import Constant
from stacking.learners.meta.base import MetaLearner
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.steps.changes.plan_encoding import PlanEncoding
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

# A candidate that is this much less probable than a row's best one is not scored.
MIN_PROBABILITY_RATIO = 0.08


@storable
@dataclass(frozen=True)
class CandidateGenerator:
    """Builds candidates and their features. `known_plans` are the training rows' current plans."""

    encoding: PlanEncoding
    known_plans: np.ndarray
    plan_frequencies: np.ndarray

    def expand_rows(self, x: FeatureMatrix) -> tuple[np.ndarray, np.ndarray, FeatureMatrix]:
        """Return each row's plan codes, a mask of those to score, and the features of those.

        The offset of the features is the log-odds of each candidate under independent targets.
        """
        row_features, history, probabilities = self.encoding.split_matrix(x)
        history_plans = self.encoding.encode_plans(history)
        top_plans = self.encoding.find_top_plans(probabilities)
        plans = np.hstack([history_plans[:, :1], top_plans, history_plans[:, 1:]])
        class_codes = self.encoding.decode_plans(plans)
        value_probabilities = [
            np.take_along_axis(class_probabilities, class_codes[:, :, index], 1)
            for index, class_probabilities in enumerate(probabilities)
        ]
        log_joint = sum(np.log(probability + 1e-9) for probability in value_probabilities)
        log_joint = np.where(plans < 0, -np.inf, log_joint)
        best_log_joint = log_joint.max(axis=1)
        candidate_mask = _select_candidates(plans, history_plans, log_joint)

        rows, candidate_indices = np.nonzero(candidate_mask)
        plan = plans[rows, candidate_indices]
        codes = class_codes[rows, candidate_indices]
        log_probability = log_joint[rows, candidate_indices]
        value_probability = np.column_stack(
            [values[rows, candidate_indices] for values in value_probabilities]
        )
        current_codes = history[rows, 0]
        is_changed = codes != current_codes
        change_probability = _compute_change_probabilities(history[:, 0], probabilities)[rows]
        unchanged_target_probability = np.where(is_changed, 0, change_probability)
        frequency = self._get_frequencies(plan)
        feature_blocks = [
            log_probability,
            log_probability - best_log_joint[rows],
            best_log_joint[rows],
            is_changed.sum(axis=1),
            np.where(is_changed, value_probability, np.nan),
            np.where(is_changed, value_probability, 1).min(axis=1),
            change_probability,
            unchanged_target_probability.sum(axis=1),
            unchanged_target_probability.max(axis=1),
            history_plans[rows] == plan[:, None],
            codes,
            codes - current_codes,
            frequency,
            frequency / self._get_frequencies(history_plans[rows, 0]),
        ]
        values = np.hstack(
            [block[:, None] if block.ndim == 1 else block for block in feature_blocks],
            dtype=np.float32,
            casting="unsafe",
        )
        columns = [ColumnSpec(f"candidate {index}") for index in range(values.shape[1])]
        features = row_features.take_rows(rows).append_columns(values, columns)
        offset = scipy.special.logit(np.clip(np.exp(log_probability), 1e-9, 1 - 1e-6)).astype(
            np.float64
        )
        return plans, candidate_mask, replace(features, offset=offset)

    def expand_labelled_rows(self, data: LabelledData) -> LabelledData:
        """Return one row per candidate, with the label 1 if it is the true plan."""
        plans, candidate_mask, x = self.expand_rows(data.x)
        rows = np.nonzero(candidate_mask)[0]
        is_correct = plans[candidate_mask] == data.y[rows]
        return LabelledData(x, is_correct.astype(np.float64), data.weight[rows], data.group[rows])

    def _get_frequencies(self, plans: np.ndarray) -> np.ndarray:
        indices = np.searchsorted(self.known_plans, plans).clip(max=len(self.known_plans) - 1)
        is_known = self.known_plans[indices] == plans
        return np.where(is_known, self.plan_frequencies[indices], 0) + 1e-4


@storable
@dataclass(frozen=True)
class CandidateModel:
    """A fitted `CandidateScorer`."""

    candidates: CandidateGenerator
    model: FittedLearner

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return each row's plan codes, followed by their probabilities."""
        plans, candidate_mask, features = self.candidates.expand_rows(x)
        probabilities = np.zeros(plans.shape)
        probabilities[candidate_mask] = self.model.predict(features, size)
        return np.hstack([plans, probabilities])


@dataclass
class _CandidateMonitor:
    """Presents the validation `sets` of `monitor` with one row per candidate."""

    sets: list[LabelledData]
    monitor: EarlyStoppingMonitor

    def record(self, losses: list[float], patience: int) -> bool:
        return self.monitor.record(losses, patience)


@dataclass(frozen=True)
class CandidateScorer(MetaLearner):
    """Fits a binary `learner` to correct the log-odds that independent targets give each plan."""

    encoding: PlanEncoding

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        self.learner.check(Objective("binary"), replace(x, offset=np.zeros(0)))

    def fit(self, training: FitContext) -> CandidateModel:
        _, history, _ = self.encoding.split_matrix(training.data.x)
        current_plans = self.encoding.encode_plans(history[:, 0])
        known_plans, plan_indices = np.unique(current_plans, return_inverse=True)
        frequencies = np.bincount(plan_indices, training.data.weight) / len(training.data)
        generator = CandidateGenerator(self.encoding, known_plans, frequencies)
        data = generator.expand_labelled_rows(training.data)
        monitor = None
        if training.watch:
            validation_sets = list(map(generator.expand_labelled_rows, training.watch.sets))
            monitor = _CandidateMonitor(validation_sets, training.watch)
        learner = self.learner if np.ptp(data.y) else Constant()
        model = learner.fit(
            replace(training, data=data, objective=Objective("binary"), watch=monitor)
        )
        return CandidateModel(generator, model)


def _select_candidates(
    plans: np.ndarray, history_plans: np.ndarray, log_joint: np.ndarray
) -> np.ndarray:
    """Return a mask of each row's distinct, valid plans that are probable or in its history."""
    is_duplicate = np.tril(plans[:, :, None] == plans[:, None, :], -1).any(axis=2)
    is_in_history = (plans[:, :, None] == history_plans[:, None, :]).any(axis=2)
    is_probable = log_joint > log_joint.max(axis=1)[:, None] + np.log(MIN_PROBABILITY_RATIO)
    return ~is_duplicate & (plans >= 0) & (is_in_history | is_probable)


def _compute_change_probabilities(
    current_codes: np.ndarray, probabilities: list[np.ndarray]
) -> np.ndarray:
    """Return the probability that each target changes, with shape (rows, targets)."""
    stay_probabilities = [
        np.take_along_axis(class_probabilities, current_codes[:, [index]], 1)
        for index, class_probabilities in enumerate(probabilities)
    ]
    return 1 - np.hstack(stay_probabilities)
