import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stacking import (
    GLM,
    Folds,
    Formula,
    Linear,
    Stack,
    StackingError,
    Stage,
    glm_coefficient_table,
    is_tariff,
    load,
    rating_table,
    read_table,
    tariff_table,
)
from stacking.learners.glm.formula import list_named_factors
from stacking.recipes import Kit, auto, claim_amount
from stacking.runs.outputs import write_spreadsheet_csv
from stacking.runs.study import find_study

LEVELS = ["None", "=1+1", "'-x", "-5", "Town", "town", "(missing)"]
EXTENDED_FORMULA = (
    "bs(ratio, df=4) * zone + log(clip(insured, 1.9e7, 2.1e7)) + insured"
    " + bands(start, ['2020-07-01']):zone + offset(log(discount))"
)


def make_policies(row_count, seed):
    rng = np.random.default_rng(seed)
    ratio = rng.integers(1, 10, row_count) / 10
    insured = rng.integers(18, 22, row_count) * 1_000_000
    zone = rng.integers(len(LEVELS), size=row_count)
    exposure = rng.uniform(0.2, 1, row_count)
    counts = rng.poisson(exposure * np.exp(2 * ratio + zone / 3 - 3 + (insured >= 2e7)))
    refunds = 50 * (counts == 0) * (rng.random(row_count) < 0.1)
    columns = {
        "ratio": np.where(rng.random(row_count) < 0.1, np.nan, ratio),
        "insured": insured,
        "zone": np.array(LEVELS)[zone],
        "start": [
            date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(365, size=row_count)
        ],
        "discount": rng.choice([0.8, 1.0], row_count),
        "exposure": exposure,
        "count": counts,
        "amount": counts * rng.gamma(3, 300 * np.exp(ratio)) - refunds,
    }
    return pl.DataFrame(columns).fill_nan(None)


POLICIES = make_policies(800, seed=0)
# In single precision, the values just below an edge are equal to it.
NEW_POLICIES = pl.concat(
    make_policies(60, seed=1).with_columns(change)
    for change in [
        pl.col("ratio"),
        pl.col("ratio") - 1e-12,
        pl.col("insured") - 1,
        pl.col("ratio") * 5 - 2,
        pl.col("zone").str.to_uppercase(),
        pl.lit("unseen").alias("zone"),
        pl.lit(None, pl.String).alias("zone"),
        pl.lit(None, pl.Int64).alias("insured"),
    ]
)


def match_rows(rows, suffix, policy):
    """Return the rows of a factor that match a policy, by the rules in the manual."""
    value = policy[rows[f"factor{suffix}"].iloc[0]]
    levels = rows[f"level{suffix}"]
    is_match = levels == value
    if isinstance(value, str) and not is_match.any():
        similar_levels = levels[levels.str.casefold() == value.casefold()]
        is_match = levels == next(reversed(similar_levels.tolist()), None)
    elif isinstance(value, int | float):
        is_outside = (value < rows[f"lower{suffix}"]) | (value >= rows[f"upper{suffix}"])
        is_match = levels.isna() & ~is_outside
    return is_match if is_match.any() else levels == "(missing)"


def compute_prices(path, policies):
    """Price `policies` from a tariff.csv, without the library."""
    tariff = pd.read_csv(path, dtype={"level": str}, keep_default_na=False, na_values=[""])
    tariff = tariff.replace(r"^'(?='*\s*[=+\-@])", "", regex=True)
    policies = policies.with_columns(pl.col(pl.Date).cast(pl.Int32))
    prices = tariff["relativity"][0] * policies["exposure"].to_numpy()
    for _, rows in tariff[1:].groupby(list(tariff.filter(like="factor")), dropna=False):
        is_interaction = "factor_2" in rows and rows["factor_2"].notna().all()
        names = rows.filter(like="factor").iloc[0].dropna().tolist()
        for _, group in policies.with_row_index().group_by(names):
            policy = group.row(0, named=True)
            is_match = match_rows(rows, "", policy)
            if is_interaction:
                is_match &= match_rows(rows, "_2", policy)
            (row,) = rows[is_match].to_dict("records")
            relativity = row["relativity"]
            if pd.notna(row.get("origin")):
                distance = policy[names[0]] - row["origin"]
                polynomial = np.polyval(
                    [row["cubic"], row["quadratic"], row["linear"], 0], distance
                )
                relativity *= np.exp(polynomial) * policy[names[0]] ** row["power"]
            prices[group["index"].to_numpy()] *= relativity
    return prices


def fit_tariff(learner, **options):
    roles = {"exposure": "exposure", "count": "count", "cap": 4000, "folds": Folds(3)}
    return auto(POLICIES, "amount", learners=[learner], **roles, **options).fit(POLICIES, jobs=1)


def assert_tariff_matches_predictions(model, path, policies):
    write_spreadsheet_csv(path, tariff_table(model))
    expected = model.predict(policies).to_series()
    np.testing.assert_allclose(compute_prices(path, policies), expected, rtol=1e-9)


@pytest.fixture(scope="module")
def model():
    return fit_tariff("glm")


def test_tariff_table_reproduces_the_price_with_every_loading(model, tmp_path):
    table = tariff_table(model)
    assert table.columns == ["factor", "level", "lower", "upper", "relativity"]
    assert {2e7, 0.7} <= set(table["lower"])
    assert_tariff_matches_predictions(model, tmp_path / "tariff.csv", NEW_POLICIES)


def test_tariff_table_reproduces_splines_interactions_and_offsets(tmp_path):
    model = fit_tariff(GLM(EXTENDED_FORMULA), severity_formula="bs(ratio, knots=[0.45]) + zone")
    assert_tariff_matches_predictions(model, tmp_path / "tariff.csv", NEW_POLICIES[::13])


def test_tariff_table_lists_booleans_and_numeric_codes_as_levels():
    table = POLICIES.select(
        "exposure", "count", code=pl.col("insured") // 1_000_000, is_high=pl.col("ratio") > 0.5
    )
    learner = GLM("C(code) + .", {"is_high": "false"})
    stack = auto(table, "count", exposure="exposure", folds=Folds(3), learners=[learner])
    model = stack.fit(table, jobs=1)
    tariff = tariff_table(model)
    assert tariff.filter(factor="code")["level"].to_list() == ["18", "19", "20", "21", "(missing)"]
    assert tariff.filter(factor="is_high", relativity=1)["level"].to_list() == ["false"]

    policies = pl.DataFrame({"exposure": 1.0, "code": [20, 20, 20, 22, None]})
    policies = policies.with_columns(is_high=pl.Series(["TRUE", "1", "false", "true", "true"]))
    prices = model.predict(policies, allow_unusable=True)["count"]
    assert prices[0] == prices[1] > prices[2]
    assert prices[3] == prices[4]


def test_tariff_table_has_no_interaction_at_a_base_level(tmp_path):
    """The band with the most exposure is not the one with the most claims."""
    model = fit_tariff(GLM("bands(ratio, [0.6]) * zone"))
    table = tariff_table(model)
    main_effects = table.filter(pl.col("factor_2").is_null(), relativity=1)
    assert main_effects["upper"].to_list() == [0.6, None]
    is_at_base = (pl.col("upper") == 0.6) | (pl.col("level_2") == main_effects["level"][1])
    np.testing.assert_allclose(table.filter(is_at_base, factor_2="zone")["relativity"], 1)
    assert_tariff_matches_predictions(model, tmp_path / "tariff.csv", NEW_POLICIES[::13])


def test_manual_pricing_example_reads_decimal_codes_and_missing_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = POLICIES.select("exposure", "ratio", code="insured", amount="count")
    options = {"exposure": "exposure", "categorical": ["code"], "folds": Folds(3)}
    model = auto(table, "amount", learners=["glm"], **options).fit(table, jobs=1)
    table.cast({"code": pl.Float64}).write_csv("test.csv", null_value="NA", float_precision=2)
    run_directory = Path("runs/tariff")
    run_directory.mkdir(parents=True)
    write_spreadsheet_csv(run_directory / "tariff.csv", tariff_table(model))
    model.predict(read_table("test.csv")).write_csv(run_directory / "submission.csv")

    manual = (Path(__file__).parents[2] / "docs" / "claim-amount.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(import pandas.*?)```", manual, re.DOTALL)
    exec(example, {})  # it asserts that its prices equal the predictions


def test_tariff_matches_the_observed_total_net_of_refunds(model):
    total = model.predict(POLICIES)["amount"].sum()
    assert total == pytest.approx(POLICIES["amount"].sum(), rel=0.03)


def test_tariff_loading_is_the_net_total_over_the_held_out_total(model):
    policy = POLICIES.head(1)
    loading = model.predict(policy)["amount"][0] / model.predict_steps(policy)["amount_staged"][0]
    held_out_total = model.training_result.predictions["amount_staged"].sum()
    assert loading == pytest.approx(POLICIES["amount"].sum() / held_out_total)


def test_tariff_notes_prices_that_miss_the_training_total(model):
    """Under time-ordered folds, the loading never sees the large claims of the first block."""
    multiplier = pl.when(pl.col("start") < date(2020, 2, 1)).then(50).otherwise(1)
    table = POLICIES.select("zone", "start", pl.col("amount") * multiplier)
    stack = auto(table, "amount", cap=2000, folds=Folds(3, time="start"), learners=["glm"])
    unbalanced = stack.fit(table, jobs=1)
    correction = table["amount"].sum() / unbalanced.predict(table)["amount"].sum()
    assert any(f"base rate by {correction:.4f}" in note for note in unbalanced.notes)
    assert not any("base rate by" in note for note in model.notes)


def test_tariff_leaves_out_dates_by_default(model):
    assert "start" not in model.schema.column_types
    assert any("leaves out 'start'" in note for note in model.notes)


def test_tariff_applies_an_offset_only_to_the_frequency():
    stack = claim_amount("amount", kit=Kit([GLM("zone + offset(log(discount))")]))
    factors = [list_named_factors(stage.learners[0].formula) for stage in stack.stages]
    assert [[factor.kind for factor in item] for item in factors] == [
        ["plain", "offset"],
        ["plain"],
    ]


def test_tariff_table_of_time_ordered_folds_reproduces_the_price(tmp_path):
    table = POLICIES.drop("amount")
    folds = Folds(3, time="start")
    stack = auto(table, "count", exposure="exposure", folds=folds, learners=["glm"])
    assert_tariff_matches_predictions(stack.fit(table, jobs=1), tmp_path / "t.csv", NEW_POLICIES)


def test_rating_table_of_a_banded_stage_starts_with_its_base_rate(model):
    table = rating_table(model, "amount_claim")
    at_base = table.filter(pl.col("level") == pl.col("base"))
    assert at_base["relativity"].to_list() == [1] * (table["factor"].n_unique() - 1)
    assert table["exposure"][0] == pytest.approx(POLICIES["exposure"].sum())


@pytest.mark.parametrize(
    ("learner", "expression", "expected_phrase"),
    [
        (Linear(penalty=0), pl.col("glm"), "no stage with one GLM"),
        (GLM("zone"), pl.col("glm") + pl.col("glm"), "nor a product"),
        (GLM("zone"), pl.col("glm") * pl.col("discount"), "the column 'discount'"),
    ],
)
def test_tariff_table_rejects_a_model_that_is_no_product(learner, expression, expected_phrase):
    stage = Stage("glm", "count", [learner], exposure="exposure", features=["zone"])
    model = Stack([stage, Formula("price", expression)], ["count"], Folds(3)).fit(POLICIES, jobs=1)
    assert not is_tariff(model)
    with pytest.raises(StackingError, match=expected_phrase):
        tariff_table(model)


def test_fit_command_writes_a_formula_tariff_that_loads_without_trust(cli):
    POLICIES.drop("amount").write_csv("train.csv")
    formula = "bands(ratio, [0.3, 0.7]) + zone"
    flags = "--exposure exposure --base zone=None --base ratio=0.1 --folds 3 --jobs 1 --out run"
    cli(f"fit train.csv --target count {flags} --formula", formula).read_scores()
    model = load("run")

    prices = compute_prices("run/tariff.csv", NEW_POLICIES)
    np.testing.assert_allclose(prices, model.predict(NEW_POLICIES)["count"], rtol=1e-9)
    at_base = tariff_table(model).filter(relativity=1)["level", "upper"].rows()
    assert at_base == [(None, 0.3), ("None", None)]
    written = pl.read_csv("run/glm_coefficients.csv")
    assert written["std_error"].equals(glm_coefficient_table(model)["std_error"])
    (stage,) = find_study("run/study.py").get_recipe("best")().stages
    assert stage.learners == [GLM(formula, {"zone": "None", "ratio": "0.1"})]


@pytest.mark.parametrize(
    ("flags", "expected_phrase"),
    [
        ("--formula zone --learner lightgbm", "Remove --learner"),
        ("--base zone", "COLUMN=LEVEL"),
        ("--formula Zone", "did you mean"),
        ("--formula (.)-Zone", "did you mean"),
        ("--formula offset(log(exposure))", "another role"),
        ("--severity-formula zone", "needs one target that is an amount"),
    ],
)
def test_fit_command_rejects_invalid_glm_options(cli, flags, expected_phrase):
    POLICIES.head(100).drop("amount").write_csv("train.csv")
    result = cli(f"fit train.csv --target count --exposure exposure {flags}")
    assert result.is_rejected(expected_phrase)
