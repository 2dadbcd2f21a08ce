import numpy as np
import pytest

from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import describe_columns, to_matrix


@pytest.fixture
def encode_table():
    """Return a function that fits an encoder to a table with a regression target.

    The function returns the table encoded as training rows, and the table encoded as unseen rows.
    """

    def fit_and_transform(encoder, table, y, *, group=None, weight=None):
        x = to_matrix(table, describe_columns(table))
        data = LabelledData(
            x=x,
            y=y.astype(float),
            weight=np.ones(len(y)) if weight is None else weight,
            group=np.arange(len(y)) if group is None else group,
        )
        fitted_encoder, training_x = encoder.encode(data, Objective("regression"), 0)
        return training_x, fitted_encoder.transform(x)

    return fit_and_transform
