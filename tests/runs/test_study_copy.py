import ast
import importlib
import re
import shutil
from pathlib import Path

import polars as pl
import pytest

import competitions
from stacking.runs.study import find_study, get_built_in_studies

PUBLIC_MODULES = ("stacking", "stacking.recipes", "stacking.plots", "stacking.features.columns")
RUN_FLAGS = "--data data --folds 3 --jobs 1"


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    """Drawing the report would take most of each test's time."""
    monkeypatch.setattr("stacking.runs.outputs.write_report", lambda *args, **kwargs: None)


def list_private_imports(path, own_packages=()):
    private_names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            imports = [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imports = [(node.module, alias.name) for alias in node.names]
        else:
            continue
        private_names += [
            (module_name, name)
            for module_name, name in imports
            if module_name.partition(".")[0] in {"stacking", "competitions"} - set(own_packages)
            and not is_public(module_name, name)
        ]
    return private_names


def is_public(module_name, name):
    if module_name not in PUBLIC_MODULES:
        return False
    module = importlib.import_module(module_name)
    if hasattr(module, "__all__"):
        return name in module.__all__
    return getattr(module, name).__module__ == module_name and not name.startswith("_")


def replace_text(path, old_text, new_text):
    source = Path(path).read_text("utf-8")
    assert source.count(old_text) == 1
    Path(path).write_text(source.replace(old_text, new_text), "utf-8")


def write_data(name, row_count):
    Path("data").mkdir()
    find_study(name).simulate(Path("data"), row_count)


def test_built_in_studies_import_only_public_names():
    paths = list(Path(competitions.__file__).parent.rglob("*.py"))
    assert len(paths) > len(get_built_in_studies())
    assert [item for path in paths for item in list_private_imports(path, ["competitions"])] == []


@pytest.mark.parametrize("name", get_built_in_studies())
def test_copy_loads_and_imports_only_public_names(cli, name):
    assert cli(f"copy {name}").status == 0
    for path in Path(f"my_{name}").iterdir():
        assert list_private_imports(path) == []
        assert "storable" not in path.read_text("utf-8")
    assert find_study(f"my_{name}").recipes.keys() == find_study(name).recipes.keys()


def test_copy_replaces_no_file_and_writes_nothing_on_conflict(cli):
    Path("recipes.py").write_text("mine")
    assert cli("copy allstate .").is_rejected("recipes.py", "another directory")
    assert [path.name for path in Path().iterdir()] == ["recipes.py"]
    assert Path("recipes.py").read_text() == "mine"


def test_copy_rejects_unknown_study(cli):
    assert cli("copy allstat").is_rejected("'allstat'", "allstate")


def test_error_in_sibling_file_names_that_file_and_line(cli):
    cli("copy allstate mine")
    replace_text("mine/features.py", "_STATE_PRIOR_WEIGHT = 4", "_STATE_PRIOR_WEIGHT = four")
    assert re.search(r"features\.py, line \d+: NameError", cli("run mine").err)


def test_copy_reproduces_original_and_its_model_keeps_the_edited_code(cli):
    """Fits take seconds, so one test follows a user from the copy to a prediction."""
    write_data("fremtpl2", 600)
    flags = f"{RUN_FLAGS} --recipe reference --out run"
    cli(f"run fremtpl2 {flags}").read_scores()
    expected_oof = pl.read_parquet("run/oof.parquet")

    cli("copy fremtpl2 mine")
    assert cli(f"run mine {flags}").read_scores()["fits"]["fitted"] == 0
    assert pl.read_parquet("run/oof.parquet").equals(expected_oof)

    replace_text("mine/policies.py", "clip(upper_bound=1))", "clip(upper_bound=0.5))")
    assert cli(f"run mine {flags}").read_scores()["fits"]["fitted"] > 0
    shutil.rmtree("mine")
    policy = pl.read_parquet("data/freMTPL2freq.parquet").head(1)
    pl.concat([policy.with_columns(Exposure=value) for value in (0.5, 1.0)]).write_csv("new.csv")
    assert cli("predict run new.csv --out predicted.csv --trust").status == 0
    half_year, full_year = pl.read_csv("predicted.csv")["ClaimNb"]
    assert half_year == pytest.approx(full_year)
