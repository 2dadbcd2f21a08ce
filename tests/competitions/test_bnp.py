from dataclasses import replace

import pytest

from competitions import bnp
from stacking import Folds


@pytest.mark.parametrize("build_stack", [bnp.build_best_stack, bnp.build_reference_stack])
def test_recipe_predicts_probabilities_with_all_kaggle_columns(get_data_directory, build_stack):
    table = bnp.read_tables(get_data_directory("bnp-all-columns")).train
    model = replace(build_stack(table), folds=Folds(3)).fit(table)
    assert model.predict(table)["target"].is_between(0, 1).all()
