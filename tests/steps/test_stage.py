from stacking import Constant, Linear, Stage


class NamedLikeSecondConstant(Constant):
    name = "constant2"


def test_members_of_one_kind_are_numbered():
    stage = Stage("s", "y", [Constant(), Linear(), Constant(), Constant()])
    assert list(stage.members) == ["constant", "linear", "constant2", "constant3"]


def test_member_names_are_unique_when_a_learner_has_a_numbered_name():
    stage = Stage("s", "y", [Constant(), Constant(), NamedLikeSecondConstant()])
    assert list(stage.members) == ["constant", "constant3", "constant2"]
