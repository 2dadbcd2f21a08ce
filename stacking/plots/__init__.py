"""The plots of the report. Each function returns a Matplotlib figure."""

from stacking.plots.benchmarks import (
    benchmark_boxes,
    error_against_time,
    learning_curves,
    penalty_paths,
    selection_frequencies,
    tree_curves,
)
from stacking.plots.feature_effects import effects, importance
from stacking.plots.relativities import relativities
from stacking.plots.scores import (
    calibration,
    confusion,
    cost_curve,
    folds,
    lorenz,
    roc,
)
from stacking.plots.totals import actual_expected, deciles, double_lift, periods
from stacking.plots.transparency import transparency_cost

__all__ = [
    "actual_expected",
    "benchmark_boxes",
    "calibration",
    "confusion",
    "cost_curve",
    "deciles",
    "double_lift",
    "effects",
    "error_against_time",
    "folds",
    "importance",
    "learning_curves",
    "lorenz",
    "penalty_paths",
    "periods",
    "relativities",
    "roc",
    "selection_frequencies",
    "transparency_cost",
    "tree_curves",
]
