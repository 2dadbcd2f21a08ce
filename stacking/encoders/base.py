"""The encoder protocol."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from stacking.core.errors import build_missing_column_error
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import FeatureMatrix


class FittedEncoder(Protocol):
    """The state of an encoder after one fit."""

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        """Encode rows that were not among the training rows."""


@runtime_checkable
class Encoder(Protocol):
    """A transformation of a stage's inputs. It receives only the training rows of one fit."""

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[FittedEncoder, FeatureMatrix]:
        """Return the fitted encoder and the encoded training rows, which may be cross-fitted."""


def apply_encoders(x: FeatureMatrix, encoders: Sequence[FittedEncoder]) -> FeatureMatrix:
    """Apply `encoders` to `x` in order."""
    for encoder in encoders:
        x = encoder.transform(x)
    return x


def get_column_indices(x: FeatureMatrix, names: Sequence[str], encoder_name: str) -> list[int]:
    """Return the index of each of `names`, which are the `columns` argument of an encoder."""
    available_names = x.names
    for name in names:
        if name not in available_names:
            purpose = f"which is in the `columns` of its {encoder_name}"
            raise build_missing_column_error(name, available_names, "The stage", purpose)
    return [available_names.index(name) for name in names]


def drop_columns(x: FeatureMatrix, dropped_indices: Sequence[int]) -> FeatureMatrix:
    """Return `x` without the columns at `dropped_indices`."""
    kept_indices = [index for index in range(len(x.columns)) if index not in dropped_indices]
    return x.take_columns(kept_indices)
