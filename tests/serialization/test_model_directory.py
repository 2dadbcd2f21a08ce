import json
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import Ridge

from stacking import Formula, Stack, StackingError, Stage, load
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, make_table

TABLE = make_table(100)


@pytest.fixture(scope="module")
def built_in_model():
    return Stack([Stage("s", "count", [SMALL_LIGHTGBM], exposure="exposure")], OUTCOMES).fit(TABLE)


@pytest.fixture
def model_directory(built_in_model, tmp_path):
    built_in_model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def foreign_model(tmp_path):
    """A model with a scikit-learn estimator and a user's expression, saved in `tmp_path`."""
    steps = [Stage("s", "value", [Ridge(), SMALL_LIGHTGBM]), Formula("double", pl.col("s") * 2)]
    model = Stack(steps, OUTCOMES, id="id").fit(TABLE)
    model.save(tmp_path)
    return model


def replace_in_manifest(directory, old, new):
    path = directory / "manifest.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_saved_model_predicts_in_a_new_process(built_in_model, model_directory, tmp_path):
    TABLE.write_csv(tmp_path / "new.csv")
    command = [sys.executable, "-m", "stacking", "predict", model_directory, tmp_path / "new.csv"]
    subprocess.run([*command, "--out", tmp_path / "p.csv"], check=True)
    assert_frame_equal(pl.read_csv(tmp_path / "p.csv"), built_in_model.predict(TABLE))


def test_load_requires_trust_for_foreign_objects(foreign_model, tmp_path):
    with pytest.raises(StackingError, match=r"Ridge.*--trust"):
        load(tmp_path)
    assert_frame_equal(load(tmp_path, trust=True).predict(TABLE), foreign_model.predict(TABLE))


def test_save_pickles_only_foreign_objects(foreign_model, tmp_path):
    (pickle_path,) = tmp_path.glob("*.pkl")
    assert b"sklearn" in pickle_path.read_bytes()
    assert b"stacking" not in pickle_path.read_bytes()


@pytest.mark.parametrize("name", ["python", "scikit-learn", "polars"])
def test_load_rejects_pickle_of_other_library_version(foreign_model, tmp_path, name):
    replace_in_manifest(tmp_path, f'"{name}": "', f'"{name}": "0.')
    with pytest.raises(StackingError, match=f"Install {name} 0"):
        load(tmp_path, trust=True)


@pytest.mark.parametrize("name", ["oof-stacking", "lightgbm", "numpy"])
def test_load_ignores_versions_that_the_pickle_does_not_need(foreign_model, tmp_path, name):
    replace_in_manifest(tmp_path, f'"{name}": "', f'"{name}": "0.')
    assert_frame_equal(load(tmp_path, trust=True).predict(TABLE), foreign_model.predict(TABLE))


def test_load_accepts_built_in_model_of_other_versions(model_directory):
    replace_in_manifest(model_directory, '"lightgbm": "', '"lightgbm": "0.')
    replace_in_manifest(model_directory, '"python": "', '"python": "0.')
    assert len(load(model_directory).predict(TABLE)) == len(TABLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"exposure": "exposure"', '"years": "exposure"', "Stage has the unknown field 'years'"),
        ('"exposure": "exposure", ', "", "Stage lacks the field 'exposure'"),
        ('"fold_states"', '"states"', "unknown field 'states' and lacks the field 'fold_states'"),
    ],
)
def test_load_names_unknown_or_missing_field(model_directory, old, new, message):
    replace_in_manifest(model_directory, old, new)
    with pytest.raises(StackingError, match=message):
        load(model_directory)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"class": "Popen", "fields": {}}, "'Popen', which is not installed"),
        ({"call": "eval", "arguments": ["1"]}, "'eval', which is not installed"),
        ({"native": "../outside.txt", "suffix": "txt"}, "not a file in it"),
        ({"foreign": 0}, "not a stored value"),
    ],
)
def test_load_rejects_unregistered_code_and_outside_files(model_directory, node, message):
    (model_directory.parent / "outside.txt").write_text("private")
    path = model_directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": {"stack": node}}))
    with pytest.raises(StackingError, match=message):
        load(model_directory)


def test_load_rejects_symbolic_link(model_directory):
    path = next(model_directory.glob("*.txt"))
    path.symlink_to(path.rename(model_directory.parent / "outside"))
    with pytest.raises(StackingError, match="not a file in it"):
        load(model_directory)


def test_load_rejects_corrupt_file(model_directory):
    next(model_directory.glob("*.txt")).write_text("tree")
    with pytest.raises(StackingError, match="damaged"):
        load(model_directory)


@pytest.mark.parametrize(
    ("old", "new"), [('"format": ', '"format": 9'), ('"kind": "stack"', '"kind": "other"')]
)
def test_load_rejects_later_format_or_unknown_kind(model_directory, old, new):
    replace_in_manifest(model_directory, old, new)
    with pytest.raises(StackingError, match="Upgrade"):
        load(model_directory)


def test_save_deletes_only_the_files_of_the_earlier_model(built_in_model, foreign_model, tmp_path):
    user_path = tmp_path / "507f1f77bcf86cd799439011.jpg"
    user_path.write_text("user content")
    built_in_model.save(tmp_path)
    assert user_path.exists()
    assert not list(tmp_path.glob("*.pkl"))


@pytest.mark.parametrize("content", ['{"name": "app"}', '{"format": 1}', "plain text"])
def test_save_does_not_replace_another_manifest(built_in_model, model_directory, content):
    (model_directory / "manifest.json").write_text(content)
    with pytest.raises(StackingError, match="not replaced"):
        built_in_model.save(model_directory)


@pytest.mark.parametrize("length", [0, 5, 200])
def test_save_replaces_a_truncated_manifest(built_in_model, model_directory, length):
    path = model_directory / "manifest.json"
    path.write_bytes(path.read_bytes()[:length])
    built_in_model.save(model_directory)
    assert load(model_directory).score == built_in_model.score


@pytest.mark.parametrize("name", [".", "model"])
def test_save_does_not_replace_the_model_of_a_run(built_in_model, model_directory, tmp_path, name):
    (tmp_path / "scores.json").touch()
    (tmp_path / "oof.parquet").touch()
    with pytest.raises(StackingError, match="finished run"):
        built_in_model.save(tmp_path / name)
