import pytest

from stacking import CatBoost, GaussianProcess, Kernel, LightGBM, Linear, Network, StackingError
from stacking.recipes.presets import build_default_kit, select_inner_fold_count


@pytest.mark.parametrize(
    ("effort", "options", "expected"),
    [
        ("quick", {}, {LightGBM}),
        ("light", {}, {LightGBM, Linear, GaussianProcess}),
        ("normal", {}, {LightGBM, CatBoost, Linear, GaussianProcess, Network}),
        ("normal", {"row_count": 100_000}, {LightGBM, CatBoost, Linear, Network}),
        ("normal", {"row_count": 1_000_000}, {LightGBM, CatBoost, Linear}),
        ("normal", {"rising": ["age"]}, {LightGBM, CatBoost, Linear}),
        ("normal", {"output_count": 11}, {LightGBM, Linear, GaussianProcess, Network}),
        ("normal", {"learners": [Kernel(), "CatBoost", "network"]}, {CatBoost, Kernel, Network}),
    ],
)
def test_default_kit_has_documented_learners(effort, options, expected):
    kit = build_default_kit(effort, **({"row_count": 1000, "column_count": 10} | options))
    assert {type(learner) for learner in kit.learners} == expected


@pytest.mark.parametrize("row_count", [100, 5000, 40_000, 1_000_000])
def test_default_kit_includes_the_members_of_each_lower_effort(row_count):
    light, normal, thorough = (
        build_default_kit(effort, row_count, 10).learners
        for effort in ("light", "normal", "thorough")
    )
    assert all(member in normal for member in light)
    assert all(member in thorough for member in normal)
    assert len(light) < len(normal) < len(thorough)


@pytest.mark.parametrize(
    ("learners", "row_count", "expected"),
    [([], 2000, None), ([], 4000, 2), ([], 30_001, 1), (["lightgbm"], 30_001, None)],
)
def test_select_inner_fold_count_reduces_large_portfolios_only(learners, row_count, expected):
    kit = build_default_kit("normal", row_count, 10, learners=learners)
    assert select_inner_fold_count(kit, row_count) == expected


def test_default_kit_gives_single_glm_no_encoders():
    assert build_default_kit("normal", 1000, 10, learners=["glm"]).prepare == []


@pytest.mark.parametrize(
    ("effort", "learners", "message"),
    [("maximal", [], "no effort 'maximal'"), ("quick", ["svm"], "no learner 'svm'")],
)
def test_default_kit_rejects_unknown_name(effort, learners, message):
    with pytest.raises(StackingError, match=message):
        build_default_kit(effort, 1000, 10, learners=learners)
