import numpy as np

from stacking.learners.base import LabelledData
from stacking.tables.matrix import FeatureMatrix
from stacking.training.early_stopping import MultiFoldEarlyStopping, SelectedSizes


def make_fold(weights):
    """Return a validation fold whose two rows are its two halves."""
    x = FeatureMatrix(np.zeros((2, 0)), ())
    return LabelledData(x, np.zeros(2), np.array(weights, dtype=float), np.arange(2))


def record_curves(monitor, curves, patience):
    """Record one curve per set until the monitor stops, and return the size reached."""
    for size, losses in enumerate(zip(*curves, strict=True), start=1):
        if not monitor.record(list(losses), patience):
            return size
    return None


def test_each_half_is_predicted_at_the_other_halfs_best_size():
    monitor = MultiFoldEarlyStopping([make_fold([1, 1])], default_size=9)
    assert record_curves(monitor, [[5, 1, 2, 4, 9], [9, 6, 3, 2, 9]], patience=2) == 5
    assert monitor.select_sizes(0) == SelectedSizes(best=3, sizes_by_half=(4, 2))


def test_stopped_fold_ignores_losses_recorded_for_another_fold():
    monitor = MultiFoldEarlyStopping([make_fold([1, 1]), make_fold([1, 1])], default_size=9)
    early_minimum = [2, 3, 3, 0, 0, 0]
    late_minimum = [5, 4, 3, 2, 3, 3]
    assert record_curves(monitor, [early_minimum] * 2 + [late_minimum] * 2, patience=2) == 6
    assert [monitor.select_sizes(index).best for index in (0, 1)] == [1, 4]


def test_fold_without_labelled_rows_gets_default_size():
    monitor = MultiFoldEarlyStopping([make_fold([0, 0]), make_fold([1, 0])], default_size=4)
    assert record_curves(monitor, [[1, 2, 3, 4, 5]], patience=1) == 4
    assert monitor.select_sizes(0) == SelectedSizes(best=4, sizes_by_half=(4, 4))
    assert monitor.select_sizes(1) == SelectedSizes(best=1, sizes_by_half=(1, 1))
