"""The recipe settings of each effort level, and the learners that `--learner` names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stacking.core.errors import StackingError
from stacking.encoders.search import Search
from stacking.learners.glm.learner import GLM
from stacking.learners.linear.kernel import Kernel
from stacking.learners.linear.linear import Linear
from stacking.learners.meta.averaging import Seeds
from stacking.learners.trees.catboost import CatBoost
from stacking.learners.trees.forest import Forest
from stacking.learners.trees.lightgbm import LightGBM
from stacking.learners.trees.xgboost import XGBoost
from stacking.recipes.kit import Kit
from stacking.recipes.portfolio import build_portfolio
from stacking.recipes.portfolio_members import MEMBER_BUILDERS, TableShape
from stacking.scoring.targets import Target

EFFORTS = ("quick", "light", "normal", "thorough")
# Up to this size, 200 trees can overfit badly and inner fits are cheap, so "quick" makes them.
MAX_VALIDATED_QUICK_ROW_COUNT = 10_000
# The rows per member of a portfolio up to which selection needs all inner folds, or two.
_MAX_ALL_INNER_FOLDS_ROW_COUNT = 300
_MAX_TWO_INNER_FOLDS_ROW_COUNT = 3000
_THOROUGH_REFIT_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class _Preset(TableShape):
    """An effort level and a table shape, which determine the settings of a named learner."""

    effort: str

    @property
    def is_thorough(self) -> bool:
        return self.effort == "thorough"

    @property
    def booster_learning_rate(self) -> float:
        return self.learning_rate / 2 if self.is_thorough else self.learning_rate


def _build_lightgbm_learners(preset: _Preset) -> list[Any]:
    parameters: dict[str, Any] = {
        "learning_rate": preset.booster_learning_rate,
        "num_leaves": 31 if preset.row_count > 30_000 else 12,
        "min_data_in_leaf": preset.min_leaf_size,
        "feature_fraction": preset.feature_fraction,
        "lambda_l2": 10 if preset.row_count > 1000 else 1,
        "max_bin": 63 if preset.is_wide or preset.row_count < 3000 else 255,
        "cat_smooth": 30,
        "min_data_per_group": min(100, 2 * preset.min_leaf_size),
    }
    if preset.effort == "quick":
        parameters["learning_rate"] = 0.05
        patience = None
        if preset.row_count <= MAX_VALIDATED_QUICK_ROW_COUNT:
            patience = 15
            # LightGBM ignores categories with fewer rows than this, and here no encoder or linear
            # model covers them.
            parameters["cat_smooth"] = min(10, preset.min_leaf_size)
        return [LightGBM(patience=patience, n_estimators=200, **parameters)]
    if preset.is_thorough:
        extra_trees_parameters = parameters | {"num_leaves": 63, "extra_trees": True}
        return [Seeds(LightGBM(patience=50, **parameters)), LightGBM(**extra_trees_parameters)]
    return [LightGBM(**parameters)]


def _build_catboost_learners(preset: _Preset) -> list[Any]:
    booster = CatBoost(
        learning_rate=2 * preset.booster_learning_rate,
        depth=5,
        border_count=16 if preset.is_wide else 64,
        rsm=preset.feature_fraction,
    )
    return [Seeds(booster, 2) if preset.is_thorough else booster]


def _build_linear_learners(preset: _Preset) -> list[Any]:
    if preset.is_wide:
        return [Linear()]
    if preset.is_thorough:
        return [Linear(knots=5), Linear()]
    return [Linear(knots=5)]


def _build_glm_learners(preset: _Preset) -> list[Any]:
    return [Linear(penalty=0)]


def _build_kernel_learners(preset: _Preset) -> list[Any]:
    return [Kernel(), Kernel(width=0.5)] if preset.is_thorough else [Kernel()]


def _build_forest_learners(preset: _Preset) -> list[Any]:
    return [Forest(leaf=max(2, preset.min_leaf_size // 3))]


def _build_xgboost_learners(preset: _Preset) -> list[Any]:
    booster = XGBoost(
        learning_rate=preset.booster_learning_rate,
        max_depth=5,
        colsample_bytree=preset.feature_fraction,
    )
    return [booster]


_LEARNER_BUILDERS: dict[str, Callable[[_Preset], list[Any]]] = {
    "lightgbm": _build_lightgbm_learners,
    "catboost": _build_catboost_learners,
    "linear": _build_linear_learners,
    "glm": _build_glm_learners,
    "kernel": _build_kernel_learners,
    "forest": _build_forest_learners,
    "xgboost": _build_xgboost_learners,
    "gaussian_process": lambda preset: [MEMBER_BUILDERS["Matérn 1/2 process"](preset)],
    "network": lambda preset: [MEMBER_BUILDERS["high-decay network"](preset)],
}
LEARNER_NAMES = tuple(_LEARNER_BUILDERS)


def build_default_kit(
    effort: str,
    row_count: int,
    column_count: int,
    output_count: int = 1,
    learners: Sequence[Any] = (),
    rising: Sequence[str] = (),
    falling: Sequence[str] = (),
    time_limit: float | None = None,
) -> Kit:
    """Build the recipe settings for an effort level and a table shape.

    `output_count` counts 1 for each target, or its classes if it has more than two. `learners`
    replaces the default learners, and holds learner objects or names from `LEARNER_NAMES`.
    """
    if effort not in EFFORTS:
        raise StackingError(f"There is no effort {effort!r}. Use one of {', '.join(EFFORTS)}.")
    if time_limit is not None:
        effort = "thorough"
    preset = _Preset(
        effort=effort, row_count=row_count, column_count=column_count, output_count=output_count
    )
    is_portfolio = not learners and effort != "quick"
    if is_portfolio:
        members = build_portfolio(effort, preset, is_monotone=bool(rising or falling))
    else:
        members = _build_named_learners(learners or ["lightgbm"], preset)
    # A single GLM gets no encoders, so that its coefficients form a rating table.
    is_tariff = len(members) == 1 and isinstance(members[0], GLM)
    is_single_glm = is_tariff or members == [Linear(penalty=0)]
    return Kit(
        learners=members,
        prepare=[] if is_single_glm else _build_encoders(preset),
        rising=list(rising),
        falling=list(falling),
        lean=effort == "quick" or is_tariff,
        compare_baseline=row_count <= MAX_VALIDATED_QUICK_ROW_COUNT and not is_single_glm,
        portfolio=is_portfolio,
    )


def build_kit(effort: str, row_count: int, column_count: int) -> Kit:
    """Build the learners and encoders that `auto` selects for a table with one target.

    Parameters
    ----------
    effort
        "quick", "light", "normal" or "thorough".
    row_count
        The number of training rows.
    column_count
        The number of features.
    """
    return build_default_kit(effort, row_count, column_count)


def count_outputs(targets: Sequence[Target]) -> int:
    """Return the number of predicted columns: one per target, or one per class if multiclass."""
    return sum(len(target.classes) if len(target.classes) > 2 else 1 for target in targets)


def select_inner_fold_count(kit: Kit, row_count: int) -> int | None:
    """Return the `inner_folds` of a stack. On a large table, few hold enough rows to select on."""
    rows_per_member = row_count / len(kit.learners)
    if not kit.portfolio or rows_per_member <= _MAX_ALL_INNER_FOLDS_ROW_COUNT:
        return None
    return 2 if rows_per_member <= _MAX_TWO_INNER_FOLDS_ROW_COUNT else 1


def select_refit_count(effort: str) -> int:
    """Return the `refits` of a stack. More of them gain a little, and slow down prediction."""
    return _THOROUGH_REFIT_COUNT if effort == "thorough" else 1


def _build_named_learners(learners: Sequence[Any], preset: _Preset) -> list[Any]:
    """Return the learners that the names in `learners` stand for, and then its objects."""
    members = []
    for name in (learner.lower() for learner in learners if isinstance(learner, str)):
        if name not in LEARNER_NAMES:
            raise StackingError(
                f"There is no learner {name!r}. Use one of {', '.join(LEARNER_NAMES)}."
            )
        members += _LEARNER_BUILDERS[name](preset)
    return members + [learner for learner in learners if not isinstance(learner, str)]


def _build_encoders(preset: _Preset) -> list[Search]:
    if preset.effort == "quick" and preset.row_count <= MAX_VALIDATED_QUICK_ROW_COUNT:
        return []
    return {
        "quick": [Search(combinations=0, numbers=0)],
        "light": [Search(combinations=0, numbers=0)],
        "normal": [Search()],
        "thorough": [Search(combinations=50, numbers=8)],
    }[preset.effort]
