import pytest

from stacking import StackingError
from stacking.core.limits import check_table_size


def test_check_table_size_rejects_too_many_features():
    with pytest.raises(StackingError, match="limit is 20,000"):
        check_table_size(row_count=10, feature_count=20_001, class_count=2, fold_count=5)


def test_check_table_size_rejects_table_larger_than_memory():
    with pytest.raises(StackingError, match="GB of memory"):
        check_table_size(row_count=10**13, feature_count=100, class_count=2, fold_count=5)
