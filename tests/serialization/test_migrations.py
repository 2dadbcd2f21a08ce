"""Saved models name the registered classes, fields and functions, so these must not drift."""

import json
import subprocess
import sys
import zipfile
from dataclasses import fields
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import walk_packages

import pytest

import stacking
from stacking.serialization.migrations import MIGRATIONS, get_migrations
from stacking.serialization.registry import CLASSES, FUNCTIONS

SNAPSHOT_PATH = Path(__file__).parent / "registered_names.json"
STORED_RUNS = Path(__file__).parents[1] / "compatibility" / "stored_runs"


def import_all_modules():
    for module in walk_packages(stacking.__path__, "stacking."):
        if module.name != "stacking.__main__":
            import_module(module.name)
    for study in entry_points(group="stacking.studies"):
        study.load()


def describe_registry():
    """Return the field names of each registered class, and None for each function."""
    import_all_modules()
    classes = {name: " ".join(item.name for item in fields(cls)) for name, cls in CLASSES.items()}
    return dict(sorted((classes | dict.fromkeys(FUNCTIONS)).items()))


def test_registry_matches_snapshot():
    """If a name or field changes, add a migration before updating the snapshot."""
    assert describe_registry() == json.loads(SNAPSHOT_PATH.read_bytes())


def test_first_migration_maps_to_registered_names():
    registry = describe_registry()
    migration = MIGRATIONS[0]
    new_names = {*migration.class_names.values(), *migration.function_names.values()}
    assert new_names - registry.keys() == {"NativeModelFile", "Objective.compute_loss"}
    for class_name in migration.field_names.keys() - {"Model"}:
        assert set(migration.field_names[class_name].values()) <= set(registry[class_name].split())


@pytest.fixture(scope="module")
def stored_manifests():
    """The migrated JSON of all stored runs, as one string."""
    nodes = []
    for path in STORED_RUNS.glob("format*/*.zip"):
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("model/manifest.json"))
        node = manifest.get("model")
        for migration in get_migrations(manifest["format"]):
            node = migration.migrate_json(node)
        nodes.append(node)
    return json.dumps(nodes)


def test_every_registered_name_occurs_in_a_stored_run(stored_manifests):
    untested_names = [
        name
        for name in describe_registry()
        if not any(
            f'"{tag}": "{name}"' in stored_manifests for tag in ("class", "call", "function")
        )
    ]
    assert untested_names == []


def test_loading_module_registers_every_library_name():
    code = (
        "import stacking.stacks.loading, stacking.serialization.registry as registry\n"
        "print(*registry.CLASSES, *registry.FUNCTIONS)"
    )
    output = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    import_all_modules()
    registered = CLASSES | FUNCTIONS
    expected = {name for name in registered if registered[name].__module__.startswith("stacking.")}
    assert set(output.stdout.split()) == expected
