"""Plans as mixed-radix integers, with one digit per target."""

from dataclasses import dataclass

import numpy as np

from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True)
class PlanEncoding:
    """The layout of plan codes, and of the plan columns at the end of a feature matrix.

    Those columns hold the class codes of the current plan, those of `history_length` previous
    plans, and then each target's class probabilities.
    """

    class_counts: tuple[int, ...]
    history_length: int = 0
    top_k: int = 4

    @property
    def radix_weights(self) -> np.ndarray:
        return np.cumprod([1, *self.class_counts[:-1]])

    def encode_plans(self, class_codes: np.ndarray) -> np.ndarray:
        """Return the code of each plan along the last axis, or -1 if a class is unknown."""
        return np.where((class_codes >= 0).all(axis=-1), class_codes @ self.radix_weights, -1)

    def decode_plans(self, plan_codes: np.ndarray) -> np.ndarray:
        """Return each plan's class codes, along a new last axis."""
        return (plan_codes[..., None] // self.radix_weights % self.class_counts).astype(np.int16)

    def split_matrix(self, x: FeatureMatrix) -> tuple[FeatureMatrix, np.ndarray, list[np.ndarray]]:
        """Return the other features, the history, and each target's class probabilities.

        The history holds class codes with shape (rows, 1 + `history_length`, targets).
        """
        history_shape = (1 + self.history_length, len(self.class_counts))
        probability_start = len(x.columns) - sum(self.class_counts)
        history_start = probability_start - history_shape[0] * history_shape[1]
        history = x.values[:, history_start:probability_start].reshape(len(x), *history_shape)
        boundaries = np.cumsum(self.class_counts)[:-1]
        probabilities = np.split(x.values[:, probability_start:], boundaries, axis=1)
        return x.take_columns(range(history_start)), history.astype(np.int16), probabilities

    def find_top_plans(self, probabilities: list[np.ndarray]) -> np.ndarray:
        """Return each row's `top_k` most probable plans, assuming independent targets."""
        row_count = len(probabilities[0])
        plans = np.zeros((row_count, 1), dtype=np.int64)
        joint = np.ones((row_count, 1))
        for class_probabilities, radix_weight in zip(
            probabilities, self.radix_weights, strict=True
        ):
            class_count = class_probabilities.shape[1]
            shape = (row_count, plans.shape[1] * class_count)
            plans = (plans[:, :, None] + np.arange(class_count) * radix_weight).reshape(shape)
            joint = (joint[:, :, None] * class_probabilities[:, None, :]).reshape(shape)
            top_indices = np.argsort(-joint, axis=1, kind="stable")[:, : self.top_k]
            plans = np.take_along_axis(plans, top_indices, 1)
            joint = np.take_along_axis(joint, top_indices, 1)
        return plans
