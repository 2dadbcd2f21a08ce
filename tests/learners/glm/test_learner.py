import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression

from stacking import (
    GLM,
    Folds,
    Stack,
    StackingError,
    Stage,
    glm_coefficient_table,
    poison_test,
    rating_table,
    tariff_table,
)
from stacking.learners.base import FitContext, LabelledData
from stacking.learners.glm.banding import merge_similar_bands
from stacking.recipes import Kit, claim_amount
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


@pytest.fixture(scope="module")
def policies():
    """Return policies whose frequency triples below the age of 25, and doubles in region r0."""
    rng = np.random.default_rng(0)
    row_count = 4000
    age = rng.integers(18, 80, row_count)
    region = np.where(rng.random(row_count) < 0.01, rng.integers(4, 40, row_count), age % 4)
    counts = rng.poisson(0.2 * np.where(age < 25, 3, 1) * np.where(region == 0, 2, 1))
    columns = {
        "age": age,
        "region": [f"r{code}" for code in region],
        "density": rng.lognormal(6, 1, row_count),
        "noise": rng.normal(size=row_count),
        "count": counts,
    }
    return pl.DataFrame(columns).with_columns(amount=pl.col("count") * pl.col("density"))


def fit_frequency(policies, learner, **stage_options):
    stage = Stage("glm", "count", [learner], objective="poisson", **stage_options)
    return Stack([stage], ["count", "amount"], Folds(3)).fit(policies, jobs=1)


@pytest.fixture(scope="module")
def relativities(policies):
    return rating_table(fit_frequency(policies, GLM()), "glm")[1:]


def test_glm_finds_a_step_in_a_numeric_factor(relativities):
    bands = relativities.filter(factor="age")
    assert any(level.startswith(("[25,", "≥ 25")) for level in bands["level"])
    assert 2 < bands["relativity"][0] < 4


def test_glm_drops_factors_without_an_effect(relativities):
    assert set(relativities["factor"]) == {"age", "region"}


def test_glm_rarely_keeps_any_of_many_noise_factors(rng):
    columns = tuple(ColumnSpec(f"noise_{index}", tuple("abcd")) for index in range(20))
    row_count = 600
    has_factors = []
    for _ in range(20):
        x = FeatureMatrix(rng.integers(4, size=(row_count, 20)).astype(np.float32), columns)
        counts = rng.poisson(0.2, row_count).astype(float)
        data = LabelledData(x, counts, np.ones(row_count), np.arange(row_count))
        has_factors.append(bool(GLM().fit(FitContext(data, Objective("poisson"), size=1)).terms))
    assert sum(has_factors) <= 4


def test_glm_merges_thin_levels(relativities):
    levels = relativities.filter(pl.col("exposure").is_between(1, 5), factor="region")
    assert len(levels) > 10
    assert levels["relativity"].n_unique() == 1


def test_glm_chooses_few_bands_with_round_edges_and_enough_exposure(policies):
    stage = Stage("glm", "amount", [GLM("auto(density)", max_bands=6)], objective="tweedie")
    model = Stack([stage], ["amount", "count"], Folds(3)).fit(policies, jobs=1)
    bands = rating_table(model, "glm").filter(pl.col("level") != "(missing)")
    assert len(bands) == 6
    assert (tariff_table(model)["lower"].drop_nulls() % 10 == 0).all()
    assert bands["exposure"].min() * (policies["count"] > 0).mean() >= 20


def test_merge_similar_bands_keeps_only_the_significant_edge():
    effects = np.array([0.0, 0.01, 1.0, 1.02])
    edges = merge_similar_bands(np.array([1, 2, 3]), effects, np.full(4, 100.0), max_band_count=4)
    assert edges.tolist() == [2]


def test_glm_monotone_bands_match_isotonic_regression(policies):
    model = fit_frequency(policies, GLM("C(age)"), falling=["age"])
    by_age = policies.group_by("age").agg(pl.mean("count"), pl.len()).sort("age")
    expected = isotonic_regression(by_age["count"], weights=by_age["len"], increasing=False).x
    rows = policies.unique("age").sort("age")
    np.testing.assert_allclose(model.predict(rows)["count"], expected, rtol=1e-6)
    assert "monotone" in glm_coefficient_table(model)["note"][1]


@pytest.mark.parametrize("formula", [".", "bs(age, df=6) + region", "age + log(age)"])
def test_glm_is_monotone_against_the_data(policies, formula):
    rising_step = (pl.col("age") > 60).cast(int) * (pl.col("noise") > 0)
    table = policies.with_columns(pl.col("count") + rising_step)
    model = fit_frequency(table, GLM(formula), rising=["age"])
    grid = policies.head(1).drop("age").join(pl.DataFrame({"age": range(10, 90)}), how="cross")
    predictions = model.predict(grid)["count"].to_numpy()
    assert np.diff(predictions).min() >= -1e-12
    assert predictions[-1] > predictions[0]


def test_glm_prices_a_formula_level_without_claims_above_zero(policies):
    levels = rating_table(fit_frequency(policies, GLM("region")), "glm")[1:]
    assert levels["relativity"].min() > 0.1


def test_glm_bands_and_merged_levels_pass_the_poison_test(policies):
    kit = Kit([GLM()], falling=["age"])
    stack = claim_amount("amount", kit=kit, count="count", cap=2000, folds=Folds(3))
    assert poison_test(stack, policies.head(1500), folds=[0]) == []


def test_poison_test_labels_change_the_bands_and_merged_levels(policies, relativities):
    """The poison test would be vacuous if the groups did not depend on the labels."""
    table = policies.with_columns(pl.col("count") + 1 + (pl.col("age") >= 35))
    changed = rating_table(fit_frequency(table, GLM()), "glm")
    assert set(changed.filter(factor="age")["level"]) != set(
        relativities.filter(factor="age")["level"]
    )
    level_counts = [
        t.filter(factor="region")["relativity"].n_unique() for t in (changed, relativities)
    ]
    assert level_counts[0] > level_counts[1]


@pytest.mark.parametrize(
    ("learner", "expected_phrase"),
    [
        (GLM("bands(region, [1])"), "needs numbers"),
        (GLM("density:noise"), "two continuous factors"),
        (GLM("age:region"), "cannot keep 'age' monotone"),
        (GLM("log(noise)"), "needs positive values"),
        (GLM("C(noise)"), "the limit is 200"),
        (GLM(base_levels={"region": "mars"}), "not one of its levels"),
        (GLM(base_levels={"age": "young"}), "the column is numeric"),
        (GLM(base_levels={"town": "a"}), "no column 'town'"),
        (GLM(max_bands=0), "max_bands"),
    ],
)
def test_glm_rejects_invalid_settings(policies, learner, expected_phrase):
    with pytest.raises(StackingError, match=expected_phrase):
        fit_frequency(policies.head(600), learner, rising=["age"])
