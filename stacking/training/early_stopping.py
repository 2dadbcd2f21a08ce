"""Early stopping of one fit on several validation folds, without leakage between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from stacking.learners.base import LabelledData


def split_groups_in_half(group_ids: np.ndarray) -> np.ndarray:
    """Return 0 or 1 for each row, with the same value for all the rows of a group."""
    return np.unique(group_ids, return_inverse=True)[1] % 2


@dataclass(frozen=True)
class SelectedSizes:
    """A validation fold's best model size, and the size that predicts each of its halves."""

    best: int
    sizes_by_half: tuple[int, int]


@dataclass
class _FoldLossHistory:
    """The losses on one validation fold. Lists have one entry per half that has labelled rows."""

    set_indices: list[int] = field(default_factory=list)
    weight_sums: list[float] = field(default_factory=list)
    losses_by_size: list[list[float]] = field(default_factory=list)
    best_size: int = 0
    best_loss: float = np.inf
    is_stopped: bool = False
    max_size: float = np.inf


class MultiFoldEarlyStopping:
    """An `EarlyStoppingMonitor` that stops each validation fold independently of the others.

    A fold's best size is passed on to the outer fit. Each half of the fold is predicted at the
    other half's best size, so that early stopping does not bias the inner predictions.

    A fold whose labels all equal `dominant_label` selects size 1. Its loss would keep falling as
    the model rules out the rare labels, which is no evidence that the model has learned anything.

    If `is_at_limit(size)` ends the fit before all folds have stopped, that is `truncated_size`.
    """

    def __init__(
        self,
        validation_folds: Sequence[LabelledData],
        default_size: int,
        dominant_label: float | None = None,
        is_at_limit: Callable[[int], bool] = lambda size: False,
    ) -> None:
        self._is_at_limit = is_at_limit
        self.truncated_size: int | None = None
        self._dominant_label = dominant_label
        self.sets: list[LabelledData] = []
        self._default_size = default_size
        self._size = 0
        self._histories = [self._add_fold(data) for data in validation_folds]

    def _add_fold(self, data: LabelledData) -> _FoldLossHistory:
        history = _FoldLossHistory()
        if (
            self._dominant_label is not None
            and (data.y[data.weight > 0] == self._dominant_label).all()
        ):
            history.max_size = 1
        half_indices = split_groups_in_half(data.group)
        for half in (0, 1):
            rows = np.flatnonzero((half_indices == half) & (data.weight > 0))
            if len(rows):
                history.set_indices.append(len(self.sets))
                history.weight_sums.append(float(data.weight[rows].sum()))
                self.sets.append(data.take_rows(rows))
        return history

    def record(self, losses: list[float], patience: int) -> bool:
        """Record the loss on each of `sets` at the next size, and return whether to continue."""
        self._size += 1
        for history in self._histories:
            if not history.set_indices:
                history.is_stopped = self._size >= self._default_size
            elif not history.is_stopped:
                half_losses = [losses[index] for index in history.set_indices]
                history.losses_by_size.append(half_losses)
                pairs = zip(history.weight_sums, half_losses, strict=True)
                total_loss = sum(weight_sum * loss for weight_sum, loss in pairs)
                if total_loss < history.best_loss:
                    history.best_size = self._size
                    history.best_loss = total_loss
                has_timed_out = self._size - history.best_size >= patience
                history.is_stopped = has_timed_out or self._size >= history.max_size
        if all(history.is_stopped for history in self._histories):
            return False
        if self._is_at_limit(self._size):
            self.truncated_size = self._size
            return False
        return True

    def select_sizes(self, fold_index: int) -> SelectedSizes:
        """Return the sizes for the validation fold at `fold_index`."""
        history = self._histories[fold_index]
        default_size = min(self._default_size, self.truncated_size or self._default_size)
        best_size = history.best_size or default_size
        if len(history.set_indices) < 2 or not history.best_size:
            return SelectedSizes(best_size, (best_size, best_size))
        losses = np.nan_to_num(history.losses_by_size, nan=np.inf)
        best_on_first, best_on_second = 1 + losses.argmin(axis=0)
        return SelectedSizes(best_size, (int(best_on_second), int(best_on_first)))
