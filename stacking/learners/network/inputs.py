"""Encoding a feature matrix as the network's inputs."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from stacking.learners.network.layers import NetworkInputs
from stacking.learners.scaled_inputs import MAX_ONE_HOT_LEVEL_COUNT, ScaledInputEncoder
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_RANK_FRACTION = 0.7
# With more numeric columns than this, their embeddings would take most of the time.
_MAX_EMBEDDED_NUMBER_COUNT = 128


@storable
@dataclass(frozen=True, kw_only=True)
class NetworkInputEncoder:
    """An encoder that splits the scaled inputs into blocks, and pads each block with zeros.

    Padding gives fits with slightly different columns one shape, and so one compiled program.
    """

    scaled_encoder: ScaledInputEncoder
    is_embedded: np.ndarray  # for each output of `scaled_encoder`
    # The columns with a category embedding, and where each starts and ends in the embedding table.
    embedded_category_indices: tuple[int, ...]
    category_offsets: np.ndarray

    @classmethod
    def fit(cls, x: FeatureMatrix) -> NetworkInputEncoder:
        scaled_encoder = ScaledInputEncoder.fit(x, _RANK_FRACTION)
        is_embedded = scaled_encoder.distinct_value_counts > 2
        if is_embedded.sum() > _MAX_EMBEDDED_NUMBER_COUNT:
            is_embedded[:] = False
        level_counts = {
            index: len(column.levels) + 1
            for index, column in enumerate(x.columns)
            if column.levels and len(column.levels) > MAX_ONE_HOT_LEVEL_COUNT
        }
        return cls(
            scaled_encoder=scaled_encoder,
            is_embedded=np.pad(is_embedded, (0, len(scaled_encoder.indicator_indices))),
            embedded_category_indices=tuple(level_counts),
            category_offsets=np.cumsum([0, *level_counts.values()]),
        )

    @property
    def category_count(self) -> int:
        """The number of rows of the embedding table."""
        return max(1, int(self.category_offsets[-1]))

    def transform(self, x: FeatureMatrix) -> NetworkInputs:
        scaled = self.scaled_encoder.transform(x)
        codes = np.empty((len(x), len(self.embedded_category_indices)), np.int32)
        for output_index, index in enumerate(self.embedded_category_indices):
            codes[:, output_index] = (
                x.get_category_codes(index) + self.category_offsets[output_index]
            )
        return NetworkInputs(
            numbers=_pad_columns(scaled[:, self.is_embedded], multiple=8),
            plain=_pad_columns(scaled[:, ~self.is_embedded], multiple=32),
            codes=codes,
        )


def _pad_columns(values: np.ndarray, multiple: int) -> np.ndarray:
    column_count = multiple * max(1, ceil(values.shape[1] / multiple))
    padded = np.zeros((len(values), column_count), np.float32)
    padded[:, : values.shape[1]] = values
    return padded
