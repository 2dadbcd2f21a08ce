from stacking import Constant, Stack, Stage, load
from synthetic_data import make_table


def test_load_prefers_the_directorys_own_model_to_a_nested_one(tmp_path):
    for target, directory in (("a", tmp_path / "model"), ("b", tmp_path)):
        Stack([Stage("s", target, [Constant()])], [target]).fit(make_table(50)).save(directory)
    assert load(tmp_path).targets[0].name == "b"
