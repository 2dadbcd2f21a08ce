"""The learning rate and the checkpoints of one fit of the network."""

from dataclasses import dataclass

import numpy as np

CHECKPOINT_COUNT = 16
# The number of steps that one call of the compiled program takes.
STEPS_PER_CALL = 8
_WARM_UP_STEP_COUNT = 20
# The weights are averaged over about this fraction of the steps so far.
_AVERAGING_FRACTION = 0.08


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A cosine schedule of about `step_count` steps, with evenly spaced checkpoints.

    It is fixed before the fit, so that stopping early leaves the earlier checkpoints unchanged.
    """

    step_count: float
    batch_size: int
    learning_rate: float

    @property
    def _calls_per_checkpoint(self) -> int:
        return max(1, round(self.step_count / (CHECKPOINT_COUNT * STEPS_PER_CALL)))

    @property
    def call_count(self) -> int:
        return CHECKPOINT_COUNT * self._calls_per_checkpoint

    def is_checkpoint(self, call_index: int) -> bool:
        """Return whether a checkpoint follows the call at `call_index`."""
        return (call_index + 1) % self._calls_per_checkpoint == 0

    def compute_rates(self, call_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the learning rate and the averaging rate of each step of a call."""
        steps = call_index * STEPS_PER_CALL + np.arange(1, STEPS_PER_CALL + 1)
        decay = (1 + np.cos(np.pi * steps / (self.call_count * STEPS_PER_CALL))) / 2
        learning_rates = self.learning_rate * np.minimum(1, steps / _WARM_UP_STEP_COUNT) * decay
        averaging_rates = np.minimum(1, 1 / (_AVERAGING_FRACTION * steps))
        return learning_rates.astype(np.float32), averaging_rates.astype(np.float32)
