"""An encoder that limits the number of columns, by the split gains of a small booster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.core.errors import StackingError
from stacking.encoders.screening import ScreeningModel, subsample_rows
from stacking.encoders.selection import ColumnSelection
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

_TREE_COUNT = 40
_MAX_VALUE_COUNT = 4_000_000  # rows times columns
_MIN_ROW_COUNT = 2000


@storable
@dataclass(frozen=True)
class SelectByGain:
    """An encoder that keeps the columns with the highest split gain in a small gradient booster.

    Parameters
    ----------
    count
        The maximum number of candidate columns to keep.
    prefixes
        The prefixes of the candidates' names. The default is all columns. Other columns, monotone
        ones and sparse ones are always kept.
    """

    count: int = 50
    prefixes: Sequence[str] = ("",)

    def __post_init__(self) -> None:
        if not isinstance(self.count, int) or self.count < 1:
            raise StackingError(
                f"SelectByGain(count={self.count!r}) is invalid. Use an integer of 1 or more."
            )
        if not isinstance(self.prefixes, list | tuple):
            raise StackingError("SelectByGain needs a list for `prefixes`.")

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[ColumnSelection, FeatureMatrix]:
        columns = data.x.columns
        candidates = [index for index, column in enumerate(columns) if self._is_candidate(column)]
        dropped_indices: set[int] = set()
        if len(candidates) > self.count:
            sample = subsample_rows(data, max(_MAX_VALUE_COUNT // len(columns), _MIN_ROW_COUNT))
            first_row = sample.x.take_rows(np.arange(1))
            _, gains = ScreeningModel(objective, seed).fit_predict(sample, _TREE_COUNT, first_row)
            candidates.sort(key=lambda index: -gains[index])
            dropped_indices = set(candidates[self.count :])
        selection = ColumnSelection(
            tuple(index for index in range(len(columns)) if index not in dropped_indices)
        )
        return selection, selection.transform(data.x)

    def _is_candidate(self, column: ColumnSpec) -> bool:
        is_required = bool(column.monotone_constraint or column.sparse_width)
        return not is_required and column.name.startswith(tuple(self.prefixes))
