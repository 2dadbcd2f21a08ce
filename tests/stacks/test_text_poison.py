"""The label perturbation test of everything that is fitted on sparse columns."""

import pytest

from stacking import Folds, Linear, SparseEncode, SparseLinear, Stack, Stage, Text, poison_test
from synthetic_data import make_reviews

STEPS = {
    "encoder": [Stage("s", "y", [Linear()], prepare=[SparseEncode()])],
    "learner": [
        Stage("words", "y", [SparseLinear()], features=["review"]),
        Stage("s", "y", [Linear()], uses=["words"]),
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_text_stack_passes_poison_test(name, rng):
    stack = Stack(STEPS[name], ["y"], Folds(3), features=[Text("review")])
    assert poison_test(stack, make_reviews(rng, 120), folds=[1]) == []
