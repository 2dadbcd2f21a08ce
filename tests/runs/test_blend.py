"""The `blend` command, on runs and on external prediction files."""

import numpy as np
import polars as pl
import pytest

from synthetic_data import make_table, write_train_and_test

QUICK_FIT = "fit train.csv --test test.csv --target flag --effort quick --folds 3 --out"
LABEL_FLAGS = "--truth labels.csv --target y --id id --out run"


@pytest.fixture
def full_run_scores(cli):
    """Write the runs `full` and `reduced`, and return the scores of `full`."""
    write_train_and_test(rows=400)
    cli(f"{QUICK_FIT} reduced --drop a").read_scores("reduced")
    return cli(f"{QUICK_FIT} full").read_scores("full")


@pytest.fixture
def noise_members(cli, rng):
    """Write labels.csv and twelve pairs of shuffled random predictions, and return the pairs."""
    pl.DataFrame({"id": range(300), "y": rng.integers(2, size=300)}).write_csv("labels.csv")
    members = []
    for index in range(12):
        predictions = pl.DataFrame({"id": range(400), "p": rng.uniform(0.2, 0.8, 400)})
        predictions.head(300).sample(300, shuffle=True, seed=index).write_csv(f"oof{index}.csv")
        predictions.tail(100).sample(100, shuffle=True, seed=index).write_csv(f"test{index}.csv")
        members.append(f"oof{index}.csv,test{index}.csv")
    return members


def test_blend_gives_most_weight_to_the_better_run(cli, full_run_scores):
    member = cli("blend full reduced --out run").read_scores()["members"][0]
    assert member["score"] == pytest.approx(full_run_scores["score"])
    assert member["weight"] > 0.6


def test_blend_writes_a_run_directory_like_a_fit(cli, full_run_scores):
    cli("blend full reduced --out run").read_scores()
    assert pl.read_csv("run/submission.csv").columns == ["id", "flag"]
    shared_columns = ["id", "row", "fold", "weight", "unit", "flag"]
    expected_oof = pl.read_parquet("full/oof.parquet", columns=shared_columns)
    assert pl.read_parquet("run/oof.parquet", columns=shared_columns).equals(expected_oof)
    assert cli("compare full run").status == 0


@pytest.mark.parametrize("members", ["with_ids without_ids", "without_ids with_ids"])
def test_blend_matches_rows_by_position_if_a_run_has_no_ids(cli, members):
    _, test = write_train_and_test()
    test.with_columns(id=pl.int_range(40).reverse()).write_csv("test.csv")
    cli(f"{QUICK_FIT} with_ids").read_scores("with_ids")
    cli(f"{QUICK_FIT} without_ids --drop id").read_scores("without_ids")
    cli(f"blend {members} --out run").read_scores()
    expected = pl.read_csv(f"{members.split()[0]}/submission.csv")
    np.testing.assert_allclose(pl.read_csv("run/submission.csv"), expected)
    assert cli("compare with_ids run").status == 0


@pytest.mark.parametrize("metric", ["log_loss", "auc", "f1"])
def test_blend_of_noise_has_no_significant_lift(cli, noise_members, metric):
    scores = cli(f"blend {LABEL_FLAGS} --metric {metric}", *noise_members).read_scores()
    assert scores["lift"] < 2 * scores["lift_se"]


@pytest.mark.parametrize("metric", ["log_loss", "auc", "f1"])
def test_blend_matches_external_files_by_id(cli, noise_members, metric):
    labels = pl.read_csv("labels.csv")
    labels.select("id", p=0.1 + 0.8 * pl.col("y")).reverse().write_csv("oof0.csv")
    scores = cli(f"blend {LABEL_FLAGS} --metric {metric}", *noise_members[:3]).read_scores()
    assert scores["members"][0]["weight"] > 0.5


def test_blend_notes_that_external_files_are_unverified(cli, noise_members):
    assert "cannot be verified" in cli(f"blend {LABEL_FLAGS}", *noise_members[:2]).out


@pytest.mark.parametrize(
    ("columns", "expected_phrase"),
    [({"p": 1.5}, "not a probability"), ({"p": 0.5, "q": 0.5}, "one column"), ({}, "one column")],
)
def test_blend_rejects_invalid_prediction_columns(cli, noise_members, columns, expected_phrase):
    pl.read_csv("labels.csv").select("id", **columns).write_parquet("invalid.parquet")
    result = cli(f"blend {LABEL_FLAGS} invalid.parquet,test0.csv", noise_members[1])
    assert result.is_rejected("invalid.parquet", expected_phrase)


def test_blend_ignores_index_columns_label_columns_and_unlabelled_rows(cli):
    table = make_table().to_pandas()
    table.assign(flag=table["flag"].mask(table.index == 0)).to_csv("labels.csv")
    probabilities = np.where(table["a"] > 0, 0.3, 0.2) + table["a"] / 100
    table[["id"]].assign(flag=probabilities).to_csv("indexed.csv")
    table[["id", "flag"]].assign(p=probabilities)[1:].to_csv("labelled.csv", index=False)
    members = "indexed.csv,indexed.csv labelled.csv,indexed.csv"
    flags = "--truth labels.csv --target flag --id id --metric auc --out run"
    assert cli(f"blend {members} {flags}").read_scores()["score"] > 0.7
    # Under AUC the members are blended as ranks, and then mapped back to their scale.
    assert pl.read_csv("run/submission.csv")["flag"].is_between(0.1, 0.4).all()


def test_blend_follows_the_sample_submission(cli, noise_members):
    sample = pl.DataFrame({"ID": range(399, 299, -1), "Probability": 0.5})
    sample.write_csv("sample.csv")
    cli(f"blend {LABEL_FLAGS} --sample sample.csv", *noise_members[:2]).read_scores()
    submission = pl.read_csv("run/submission.csv")
    assert submission.columns == sample.columns
    assert submission["ID"].equals(sample["ID"])
