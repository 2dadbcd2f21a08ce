from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from competitions.allstate.features import CUSTOMER, OPTIONS
from competitions.allstate.quotes import TARGETS, build_training_rows, select_allstate_last_quotes
from competitions.allstate.recipes import build_best_stack, build_reference_stack
from competitions.allstate.simulator import write_simulated_files
from stacking import LightGBM, StackingError, Stage, poison_test
from stacking.tables.reading import read_cells


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("allstate")
    write_simulated_files(data_directory, customer_count=250)
    return read_cells(data_directory / "train.csv")


@pytest.fixture(scope="module")
def shuffled_records(records):
    return records.sample(fraction=1, shuffle=True, seed=0)


def compute_second_quote_features(records):
    dataset = build_best_stack().prepare_dataset(build_training_rows(records))
    return dataset.features.filter(pl.col("quotes") == 2)


@pytest.mark.parametrize("build_stack", [build_best_stack, build_reference_stack])
def test_recipe_passes_poison_test(records, build_stack):
    stack = build_stack()
    learners = [LightGBM(patience=2, n_estimators=4, learning_rate=0.5, num_leaves=4)]
    steps = [
        replace(step, learners=learners) if isinstance(step, Stage) else step
        for step in stack.steps
    ]
    stack = replace(stack, steps=steps, folds=replace(stack.folds, n=min(4, stack.folds.n)))
    assert poison_test(stack, build_training_rows(records), folds=[0]) == []


def test_features_do_not_depend_on_values_of_later_quotes(records):
    is_later_quote = (pl.col("shopping_pt").cast(int) > 2) & (pl.col("record_type") == "0")
    modified_records = records.with_columns(
        pl.when(is_later_quote).then(pl.lit("1")).otherwise(name).alias(name)
        for name in (*OPTIONS, "cost", "location")
    )
    assert_frame_equal(
        compute_second_quote_features(modified_records), compute_second_quote_features(records)
    )


def test_features_do_not_depend_on_number_of_later_quotes(records):
    remaining_records = records.filter(
        (pl.col("shopping_pt") != "4") | (pl.col("record_type") == "1")
    )
    assert_frame_equal(
        compute_second_quote_features(remaining_records), compute_second_quote_features(records)
    )


def test_build_training_rows_weights_sum_to_one_per_customer(records):
    weight_sums = build_training_rows(records).group_by(CUSTOMER).agg(pl.sum("weight"))["weight"]
    assert weight_sums.to_list() == pytest.approx([1] * 250, abs=1e-9)


def test_build_training_rows_ignores_record_order(records, shuffled_records):
    assert_frame_equal(build_training_rows(shuffled_records), build_training_rows(records))


def test_build_training_rows_rejects_duplicate_quote(records):
    with pytest.raises(StackingError, match=r"train\.csv has 2 invalid .* '10000000'"):
        build_training_rows(pl.concat([records, records.head(1)]))


def test_build_training_rows_gives_known_last_quote_accuracy_on_real_data(get_data_directory):
    rows = build_training_rows(read_cells(get_data_directory("allstate") / "train.csv"))
    is_purchased_plan = pl.all_horizontal(
        pl.col(option) == pl.col(target) for option, target in TARGETS.items()
    )
    accuracy = rows.filter(is_purchased_plan)["weight"].sum() / rows["weight"].sum()
    assert accuracy == pytest.approx(0.550, abs=5e-4)


def test_select_last_quotes_ignores_record_order(records, shuffled_records):
    actual = select_allstate_last_quotes(shuffled_records).sort(CUSTOMER)
    assert_frame_equal(actual, select_allstate_last_quotes(records))
