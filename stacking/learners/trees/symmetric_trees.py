"""CatBoost's trees as arrays, which predict without the second that importing it takes."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stacking.learners.base import compute_base_margins
from stacking.learners.trees.catboost import CatBoostModel
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_PREDICTION_BATCH_SIZE = 128
# A leaf index is one byte.
_MAX_DEPTH = 8
# CatBoost one-hot encodes columns of up to 255 levels.
_CATEGORY_CODE_COUNT = 256

# A column index, and the inclusive bounds between which its value takes the right branch.
type _Split = tuple[int, float, float]
_PADDING_SPLIT: _Split = (0, np.inf, -np.inf)


@storable
@dataclass(frozen=True, kw_only=True)
class SymmetricTreesModel:
    """Trees in which all nodes of a level share one split, which sets one bit of the leaf index."""

    split_columns: np.ndarray
    split_bounds: np.ndarray  # shape (2, splits): the bit is set between these, inclusive
    level_splits: np.ndarray  # shape (levels, trees): indices of splits
    leaf_values: np.ndarray  # shape (trees, leaves), or (trees, leaves, classes)
    intercept: np.ndarray
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        values = x.values.copy()
        for index in x.categorical_indices:
            values[:, index] = x.get_category_codes(index)
        scores = compute_base_margins(x, self.intercept)
        for start in range(0, len(x), _PREDICTION_BATCH_SIZE):
            rows = slice(start, start + _PREDICTION_BATCH_SIZE)
            scores[rows] += self._sum_leaf_values(values[rows], size)
        return self.objective.apply_inverse_link(scores)

    def _sum_leaf_values(self, values: np.ndarray, size: int) -> np.ndarray:
        lower_bounds, upper_bounds = self.split_bounds[:, :, None]
        split_values = values.T[self.split_columns]
        bits = ((lower_bounds <= split_values) & (split_values <= upper_bounds)).view(np.uint8)
        leaf_values = self.leaf_values[:size]
        leaves = np.zeros((len(leaf_values), len(values)), np.uint8)
        for splits in self.level_splits[::-1, :size]:
            leaves += leaves
            leaves += bits[splits]
        tree_count, leaf_count, *class_shape = leaf_values.shape
        indices = leaves + leaf_count * np.arange(tree_count)[:, None]
        return leaf_values.reshape(-1, *class_shape).take(indices, axis=0).sum(axis=0)


def convert_catboost_model(model: CatBoostModel) -> SymmetricTreesModel | CatBoostModel:
    """Return an equivalent of `model`, or `model` itself if it has splits of other kinds."""
    document = _export_json(model.booster)
    trees = document.get("oblivious_trees")
    scale, biases = document["scale_and_bias"]
    if not trees or scale != 1 or any(biases):
        return model
    depth = max(len(tree["splits"] or ()) for tree in trees)
    if depth > _MAX_DEPTH:
        return model
    features = document["features_info"]
    codes_by_hash = {
        entry["hash"]: int(entry["value"]) for entry in features.get("cat_features_hash", ())
    }
    indices_by_split = {_PADDING_SPLIT: 0}
    level_splits = np.zeros((depth, len(trees)), np.int64)
    leaf_values = np.zeros((len(trees), 2**depth, *model.intercept.shape))
    for tree_index, tree in enumerate(trees):
        for level, entry in enumerate(tree["splits"] or ()):
            split = _convert_split(entry, features, codes_by_hash)
            if split is None:
                return model
            split_index = indices_by_split.setdefault(split, len(indices_by_split))
            level_splits[level, tree_index] = split_index
        values = np.reshape(tree["leaf_values"], (-1, *model.intercept.shape))
        leaf_values[tree_index, : len(values)] = values
    split_columns, *split_bounds = zip(*indices_by_split, strict=True)
    return SymmetricTreesModel(
        split_columns=np.array(split_columns),
        split_bounds=np.array(split_bounds, np.float32),
        level_splits=level_splits,
        leaf_values=leaf_values,
        intercept=model.intercept,
        objective=model.objective,
    )


def _export_json(booster: Any) -> dict[str, Any]:
    import catboost

    pool = None
    if categorical_indices := booster.get_cat_feature_indices():
        # A model holds only hashes of categories. The export lists those of the pool's values.
        column_count = len(booster.feature_names_)
        rows = [[code] * column_count for code in range(_CATEGORY_CODE_COUNT)]
        pool = catboost.Pool(rows, cat_features=categorical_indices, thread_count=1)
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "model.json")
        booster.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def _convert_split(
    entry: dict[str, Any], features: dict[str, Any], codes_by_hash: dict[int, int]
) -> _Split | None:
    """Return a numeric or one-hot split, or None for any other, such as a target statistic's."""
    if entry["split_type"] == "FloatFeature":
        feature = features["float_features"][entry["float_feature_index"]]
        if feature["nan_value_treatment"] == "AsTrue":
            return None
        lower_bound = np.nextafter(np.float32(entry["border"]), np.float32(np.inf))
        return feature["flat_feature_index"], float(lower_bound), np.inf
    if entry["split_type"] == "OneHotFeature":
        feature = features["categorical_features"][entry["cat_feature_index"]]
        code = codes_by_hash.get(entry["value"] % 2**32)  # the split's hash is signed
        return None if code is None else (feature["flat_feature_index"], code, code)
    return None
