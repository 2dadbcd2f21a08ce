"""The adapter for scikit-learn transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from stacking.core.errors import StackingError
from stacking.encoders.base import drop_columns, get_column_indices
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.conversion import is_pandas_frame
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


@storable
@dataclass(frozen=True)
class FittedTransformer:
    """A fitted scikit-learn transformer of the columns at `column_indices`."""

    transformer: Any
    column_indices: tuple[int, ...]

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        inputs = x.take_columns(self.column_indices).to_pandas()
        return self.replace_columns(x, self.transformer.transform(inputs))

    def replace_columns(self, x: FeatureMatrix, output: Any) -> FeatureMatrix:
        """Return `x` with the transformer's input columns replaced by its `output`."""
        if scipy.sparse.issparse(output):
            output = output.toarray()
        values = np.asarray(output, np.float32)
        if is_pandas_frame(output):
            names = list(output.columns)
        elif hasattr(self.transformer, "get_feature_names_out"):
            names = list(self.transformer.get_feature_names_out())
        else:
            class_name = type(self.transformer).__name__
            names = [f"{class_name}_{index}" for index in range(values.shape[1])]
        columns = [ColumnSpec(str(name)) for name in names]
        return drop_columns(x, self.column_indices).append_columns(values, columns)


@storable
@dataclass(frozen=True)
class Transformer:
    """A scikit-learn transformer as an encoder, which replaces its input columns by its output.

    Parameters
    ----------
    transformer
        The transformer. A clone is fitted inside each fit, on a pandas DataFrame and the labels.
    columns
        The input columns, none of which may be monotone. By default, all numeric columns.
    """

    transformer: Any
    columns: Sequence[str] | None = None

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[FittedTransformer, FeatureMatrix]:
        from sklearn.base import clone

        x = data.x
        if self.columns is None:
            column_indices = x.numeric_indices
        else:
            column_indices = get_column_indices(x, self.columns, "Transformer")
        inputs = x.take_columns(column_indices)
        for column in inputs.columns:
            if column.monotone_constraint:
                raise StackingError(
                    f"{type(self.transformer).__name__} would remove the monotone constraint of "
                    f"column {column.name!r}. Pass Transformer(columns=...) without that column."
                )
        transformer = clone(self.transformer)
        for name, value in transformer.get_params().items():
            if name.endswith("random_state") and value is None:
                transformer.set_params(**{name: seed})
        output = transformer.fit_transform(inputs.to_pandas(), data.y)
        encoder = FittedTransformer(transformer, tuple(column_indices))
        return encoder, encoder.replace_columns(x, output)
