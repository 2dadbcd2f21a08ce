"""The importance of input columns, from a model that holds no training rows."""

import numpy as np

from stacking.explanations.explainer import MIN_SAMPLE_COUNT, StackExplainer
from stacking.explanations.shapley import draw_reference_rows

_ROW_COUNT = 100
# A table with many columns is explained on fewer rows.
_MAX_CONTRIBUTION_COUNT = 5000
_MIN_ROW_COUNT = 10


def compute_mean_absolute_contributions(explainer: StackExplainer) -> dict[str, float]:
    """Return each input column's mean absolute contribution to the first target's outputs.

    The rows combine random quantiles of the training columns.
    """
    background = explainer.background
    row_count = _MAX_CONTRIBUTION_COUNT // len(background.groups)
    row_count = min(max(row_count, _MIN_ROW_COUNT), _ROW_COUNT)
    rows = draw_reference_rows(background, row_count)
    contributions, *_ = explainer.compute_contributions(rows, MIN_SAMPLE_COUNT)
    means = np.abs(contributions.values).mean(axis=(0, 2))
    return dict(zip(contributions.names, means.tolist(), strict=True))
