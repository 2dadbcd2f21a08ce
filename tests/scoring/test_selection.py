import numpy as np
import polars as pl
import pytest

from stacking.scoring.metrics import get_metric
from stacking.scoring.scorer import Scorer
from stacking.scoring.selection import select_by_standard_error_rule
from stacking.scoring.targets import Target


@pytest.mark.parametrize(("margin", "expected"), [(0, 2), (0.4, 2), (0.6, 1), (10, 0)])
def test_standard_error_rule_selects_first_candidate_within_margin(margin, expected):
    scorer = Scorer(
        metric=get_metric("mae"),
        targets=(Target("y", "regression"),),
        truths=(np.zeros(2),),
        weight=np.ones(2),
        group=np.arange(2),
    )
    # The last is better than the first by 5 standard errors, and than the second by 0.5.
    candidates = [[pl.Series(errors)] for errors in ([6.0, 8.0], [1.0, 5.0], [2.0, 2.0])]
    assert select_by_standard_error_rule(candidates, scorer, margin=margin) == expected
