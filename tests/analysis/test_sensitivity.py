import pytest

from stacking import StackingError, cost_of_leaving_out, evaluate, what_if


def test_what_if_matches_predictions_for_the_changed_rows(forest_model, binary_table):
    rows = binary_table.head(20)
    predictions = what_if(forest_model, rows, {"high": {"a": 3}})
    assert predictions["high"].equals(forest_model.predict(rows.with_columns(a=3.0))["flag"])


def test_cost_of_leaving_out_matches_a_fit_without_the_column(forest_model, binary_table):
    score = cost_of_leaving_out(forest_model, ["a"])
    assert score.score == pytest.approx(evaluate(forest_model.stack, binary_table.drop("a")).score)
    assert score.baseline == forest_model.score.score
    assert score.lift < -0.1


def test_cost_of_leaving_out_rejects_an_unknown_column(forest_model):
    with pytest.raises(StackingError, match="color"):
        cost_of_leaving_out(forest_model, ["color"])
