from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance

from stacking import (
    GLM,
    Folds,
    Linear,
    Stack,
    StackingError,
    Stage,
    compute_transparency_cost,
    fit_boosted_model,
    plots,
)
from stacking.analysis.evaluation import to_evaluation
from stacking.analysis.transparency import compare_with_boosted, describe_transparency_cost


def make_policies(row_count=2400):
    """Return counts that are four times as frequent for young drivers of powerful cars."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "noise": rng.normal(size=row_count),
            "age": rng.integers(18, 78, row_count),
            "zone": rng.choice(list("abc"), row_count),
            "power": rng.uniform(size=row_count),
        }
    )
    is_young_and_powerful = (pl.col("age") < 38) & (pl.col("power") > 0.6)
    rate = table.select((1 + (pl.col("zone") == "a")) * (1 + 3 * is_young_and_powerful) / 2)
    return table.with_columns(claims=rng.poisson(rate.to_series()))


@pytest.fixture(scope="module")
def tariff():
    stage = Stage("glm", "claims", [GLM()], objective="poisson")
    return Stack([stage], ["claims"], Folds(3), task="count").fit(make_policies(), jobs=1)


@pytest.fixture(scope="module")
def boosted(tariff):
    return fit_boosted_model(tariff, jobs=1)


@pytest.fixture(scope="module")
def cost(tariff, boosted):
    return compute_transparency_cost(tariff, boosted)


def test_transparency_cost_names_a_planted_interaction_first(cost):
    assert cost.row(1)[:2] == ("age × power", "interaction")
    assert "largest are in age × power" in describe_transparency_cost(cost, "poisson")[1]


def test_transparency_cost_total_matches_paired_deviances(tariff, boosted, cost):
    y = tariff.oof["claims"].to_numpy()
    means = [model.oof["glm"].to_numpy() for model in (tariff, boosted)]
    differences = 2 * (y * np.log(means[1] / means[0]) + means[0] - means[1])
    expected = [mean_poisson_deviance(y, mean) for mean in means]
    expected += [differences.mean(), differences.std(ddof=1) / np.sqrt(len(y))]
    assert cost["tariff_score", "score", "lift", "lift_se"].row(0) == pytest.approx(expected)


def test_transparency_cost_names_a_factor_that_the_tariff_lacks(tariff):
    evaluation = to_evaluation(tariff)
    complete = evaluation.scored.raw_predictions[0]
    without_zone = complete / (1 + (evaluation.factors["zone"] == "a").cast(pl.Float64))
    scored = replace(evaluation.scored, raw_predictions=[without_zone])
    row = compare_with_boosted(replace(evaluation, scored=scored), complete).row(1, named=True)
    assert (row["term"], row["largest_gap"]) == ("zone", "zone a")
    assert row["correction"] == pytest.approx(2 * without_zone.sum() / complete.sum(), rel=0.01)


def test_transparency_cost_ignores_labels_that_other_folds_have_seen(tariff):
    """Other folds' predictions carry a fold's labels, but only its own may correct it."""
    evaluation = to_evaluation(tariff)
    scored = evaluation.scored
    prediction = scored.raw_predictions[0]
    prediction = prediction / (1 + (evaluation.factors["zone"] == "a").cast(pl.Float64))
    leaked = np.where(scored.fold == 0, prediction, scored.raw_predictions[0])
    only_fold_0 = replace(
        scored.scorer, truths=(np.where(scored.fold == 0, scored.scorer.truths[0], np.nan),)
    )
    scored = replace(scored, scorer=only_fold_0, raw_predictions=[prediction])
    lifts = compare_with_boosted(replace(evaluation, scored=scored), pl.Series(leaked))[
        "lift"
    ].to_numpy()
    assert lifts == pytest.approx(0, abs=1e-7)


def test_fit_boosted_model_does_not_read_the_labels_of_a_predicted_fold():
    table = make_policies(240).with_columns(fold=pl.int_range(pl.len()) % 3)
    is_poisoned = pl.col("fold") == 0
    poisoned = table.with_columns(claims=pl.when(is_poisoned).then(7).otherwise("claims"))
    stage = Stage("glm", "claims", [Linear(penalty=0)], objective="poisson")
    stack = Stack([stage], ["claims"], Folds(column="fold"), task="count")
    first, second = (
        fit_boosted_model(stack.fit(rows, jobs=1), jobs=1).oof.filter(is_poisoned)["glm"]
        for rows in (table, poisoned)
    )
    assert first.equals(second)


def test_transparency_cost_rejects_other_folds(tariff):
    stack = Stack([Stage("glm", "claims", [Linear(penalty=0)])], ["claims"], Folds(3))
    with pytest.raises(StackingError, match="other rows, labels or folds"):
        compute_transparency_cost(tariff, stack.fit(make_policies(), seed=1, jobs=1))


def test_fit_boosted_model_rejects_a_model_without_a_glm(boosted):
    with pytest.raises(StackingError, match="--learner glm"):
        fit_boosted_model(boosted)


def test_transparency_cost_plot_has_a_bar_of_each_lift(cost):
    widths = [bar.get_width() for bar in plots.transparency_cost(cost).axes[0].patches]
    assert widths == pytest.approx(cost["lift"].to_list())
