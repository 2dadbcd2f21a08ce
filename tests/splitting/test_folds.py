import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stacking import Constant, Folds, Linear, Stack, StackingError, Stage
from stacking.recipes import blend
from synthetic_data import SMALL_KIT, SMALL_LIGHTGBM, keep_outcomes, make_table


def fit_stack(table, folds, target="flag", **settings):
    return Stack([Stage("s", target, [SMALL_LIGHTGBM])], [target], folds, **settings).fit(table)


def make_customers(count=100, seed=0):
    """Eight nearly identical rows for each customer, and one random label."""
    rng = np.random.default_rng(seed)
    customer_index = np.repeat(np.arange(count), 8)
    values = rng.normal(size=(count, 4))[customer_index] + rng.normal(
        0, 0.01, (len(customer_index), 4)
    )
    table = pl.DataFrame(values, list("abcd"), orient="row")
    return table.with_columns(
        customer=1000 + 7 * customer_index, flag=rng.integers(2, size=count)[customer_index]
    )


@given(st.integers(3, 8), st.integers(8, 40), st.integers(0, 99))
def test_folds_keep_each_group_in_one_fold(n, groups, seed):
    table = make_table(300, seed).with_columns(g=pl.int_range(pl.len()).shuffle(seed) % groups)
    oof = (
        Stack([Stage("s", "flag", [Constant()])], ["flag"], Folds(n, "g")).fit(table, seed=seed).oof
    )
    assert oof.n_unique(["g", "fold"]) == groups
    assert oof["fold"].n_unique() == n


def test_folds_are_stratified_by_class():
    counts = fit_stack(make_table(), Folds()).oof.group_by("fold").agg(pl.sum("flag"))["flag"]
    assert counts.max() - counts.min() <= 1


def test_folds_keep_groups_together_in_inner_splits():
    model = blend("flag", "binary", SMALL_KIT, folds=Folds(group="customer")).fit(make_customers())
    assert model.layers["lift"].max() < 0.02
    assert max(stack["flag_blend"].member_sizes[0] for stack in model.fold_states) < 12


def test_fit_command_detects_group_column(cli):
    make_customers().write_csv("train.csv")
    result = cli("fit train.csv --target flag --effort quick --metric auc --out run")
    assert "'customer'" in result.out
    assert result.read_scores()["score"] < 0.65


def test_folds_keep_duplicates_together():
    rows = keep_outcomes(make_table(100)).drop("id")
    table = pl.concat([rows] * 3).with_columns(flag=pl.int_range(pl.len()).shuffle(0) % 2)
    model = fit_stack(table, Folds())
    assert model.oof.with_columns(pl.col("row") % 100).n_unique(["row", "fold"]) == 100
    assert "Duplicates share a fold" in model.notes[0]


def test_folds_ignore_chance_duplicates():
    model = fit_stack(make_table().select("colour", "now", "flag"), Folds())
    assert (model.notes, model.oof["unit"].n_unique()) == ([], 400)


def test_fold_column_is_used_and_must_not_split_a_group():
    table = make_customers(12).with_columns(given_fold=pl.col("customer") % 3)
    assert (
        fit_stack(table, Folds(column="given_fold")).oof["fold"].to_list()
        == table["given_fold"].to_list()
    )
    table[1, "given_fold"] = 2
    with pytest.raises(StackingError, match="customer 1000 in folds 1 and 2"):
        fit_stack(table, Folds(column="given_fold", group="customer"))


def test_folds_need_as_many_groups_as_folds():
    with pytest.raises(StackingError, match=r"5 folds .* 3 distinct"):
        fit_stack(
            make_customers(3, seed=1).with_columns(flag=pl.int_range(pl.len()) % 2),
            Folds(group="customer"),
        )


def test_time_folds_train_on_earlier_blocks_only():
    table = pl.DataFrame({"year": np.repeat([1, 2, 3, 4], 5), "x": np.arange(20.0)})
    table = table.with_columns(y=pl.col("year") * 10.0)
    model = Stack([Stage("s", "y", [Constant()])], ["y"], Folds(time="year")).fit(table)
    assert model.oof.select("y", "s").unique().sort("y").rows() == [(30, 15), (40, 20)]
    assert model.predict(table.head(1))["y"].item() == 25


def test_folds_keep_column_of_single_row_class():
    table = keep_outcomes(make_table(120), "kind")
    table[0, "kind"] = "lone"
    model = Stack([Stage("s", "kind", [SMALL_LIGHTGBM, Linear()])], ["kind"], id="id").fit(table)
    probabilities = model.predict(table).drop("id", "kind")
    assert probabilities.columns == ["kind_lone", "kind_low", "kind_mid", "kind_top"]
    np.testing.assert_allclose(probabilities.sum_horizontal(), 1)
    assert np.isfinite(model.score.score)


def test_folds_exclude_and_count_unlabelled_rows():
    table = keep_outcomes(make_table(), "flag").drop("id")
    partly_labelled = pl.concat(
        [table, table.head(50).with_columns(flag=None)], how="vertical_relaxed"
    )
    model = fit_stack(partly_labelled, Folds())
    assert model.score == fit_stack(table, Folds()).score
    assert "50 row(s) with no label" in model.notes[0]


def test_time_folds_standard_error_counts_blocks(rng):
    days = np.arange(700)
    table = pl.DataFrame({"day": days, "x": days, "y": rng.normal(size=700).cumsum()})
    score = fit_stack(table, Folds(time="day"), "y", metric="mse").score
    block_lifts = np.subtract(score.baseline_folds, score.folds)
    assert score.lift_se == pytest.approx(block_lifts.std(ddof=1) / np.sqrt(5))


def test_folds_reject_duplicate_keys_with_a_fold_column():
    with pytest.raises(StackingError, match="cannot be combined"):
        Folds(column="fold", duplicate_keys=[["name"]])


def test_time_folds_note_the_range_of_block_scores():
    table = pl.DataFrame({"year": np.repeat([1, 2, 3, 4], 5), "x": np.arange(20.0)})
    table = table.with_columns(y=pl.col("year") * 10.0)
    model = Stack([Stage("s", "y", [Constant()])], ["y"], Folds(time="year")).fit(table)
    assert "rmse ranges from 15 to 20 over the 2 scored time blocks" in model.notes[-1]
