import pytest

from stacking import (
    Calibrate,
    Constant,
    Cutoff,
    Rescale,
    Select,
    Stack,
    StackingError,
    Stage,
    changed,
)
from synthetic_data import make_table


class UnfittableLearner(Constant):
    def fit(self, training):
        pytest.fail("The stack was not rejected before the first fit.")


@pytest.mark.parametrize(
    ("target", "step", "message"),
    [
        ("flag", Calibrate("last", "s", "flg"), "target='flg', but the stack's targets are 'flag'"),
        ("flag", Cutoff("last", "s", target="flg"), "target='flg'"),
        ("flag", Select("last", ["s"], target="flg"), "target='flg'"),
        ("value", Rescale("last", "s", "valeu"), "target='valeu'"),
        ("value", Calibrate("last", "s"), "needs class probabilities"),
        ("value", Cutoff("last", "s"), "'value' is numeric"),
        ("next", Cutoff("last", "s"), "needs a binary target"),
        ("next", Stage("last", changed("next", "now")), "which has 3 classes"),
    ],
)
def test_fit_rejects_step_that_does_not_suit_its_target(target, step, message):
    stack = Stack([Stage("s", target, [UnfittableLearner()]), step], [target])
    with pytest.raises(StackingError, match=message):
        stack.fit(make_table(50))


def test_stack_rejects_unknown_step_in_layers():
    with pytest.raises(StackingError, match="`layers` maps 'first' to 'frist'"):
        Stack([Stage("s", "y")], ["y"], layers={"first": "frist"})
