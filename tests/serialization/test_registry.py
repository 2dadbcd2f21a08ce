import copy
import pickle

import pytest
from polars.testing import assert_frame_equal

from stacking import Stack, Stage, changed, load
from stacking.serialization.registry import get_stored_call
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, make_table


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copied_model_with_stored_expression_loads_without_trust(duplicate, tmp_path):
    table = make_table(100)
    gate = Stage("gate", changed("next", "now"), [SMALL_LIGHTGBM])
    model = Stack([gate, Stage("s", "flag", [SMALL_LIGHTGBM])], OUTCOMES).fit(table)
    duplicate(model).save(tmp_path)
    assert_frame_equal(load(tmp_path).explain(table), model.explain(table))


def test_stored_call_is_not_inherited_by_derived_expression():
    expression = changed(target="next", current="now")
    assert get_stored_call(expression).arguments == ("next", "now")
    assert get_stored_call(~expression) is None
    assert get_stored_call(expression.alias("other")) is None
