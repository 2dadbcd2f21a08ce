import polars as pl
import pytest

from stacking import History, StackingError
from stacking.features.base import apply_features, fit_features

PREVIOUS = History("customer", order="id").previous("cost")


@pytest.mark.parametrize("ids", [["12", "2", "100", "003"], ["Q12", "Q2", "Q100", "Q3"]])
def test_history_sorts_numbers_in_text_numerically(ids):
    table = pl.DataFrame({"customer": 1, "id": ids, "cost": [12, 2, 100, 3]})
    features, _ = fit_features([PREVIOUS], table, [])
    assert features["cost_previous"].to_list() == [3, None, 12, 2]
    assert features["id"].to_list() == ids


def test_history_rejects_missing_order():
    table = pl.DataFrame({"customer": 1, "id": [1, None], "cost": [5, 6]})
    with pytest.raises(StackingError, match=r"'id' orders the rows .* empty in 1 row"):
        apply_features([PREVIOUS * 2], [None], table)
