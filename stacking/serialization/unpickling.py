"""Loading a trusted model's pickle, whichever release of this package wrote it."""

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import reduce
from importlib import import_module
from typing import Any

from stacking.core.versions import DISTRIBUTIONS, get_library_versions, get_python_version
from stacking.serialization.migrations import Migration
from stacking.serialization.registry import CLASSES, FUNCTIONS, NativeModelFile

_OWN_PACKAGES = ("stacking", "competitions")


class VersionMismatchError(Exception):
    """The pickle needs another version of Python or of a library. The message names it."""


class ModelUnpickler(pickle.Unpickler):
    """Finds this package's classes and functions by name, so that they can move and be renamed.

    Python's minor version must be the one in `saved_versions`, and so must the version of each
    library whose objects are in the pickle. NumPy is exempt, since it reads its older pickles.
    """

    def __init__(
        self, content: bytes, saved_versions: Mapping[str, str], migrations: Sequence[Migration]
    ) -> None:
        super().__init__(io.BytesIO(content))
        self._saved_versions = saved_versions
        self._installed_versions = {"python": get_python_version(), **get_library_versions()}
        self._migrations = migrations

    def load(self) -> Any:
        self._check_version("python")
        return super().load()

    def find_class(self, module_name: str, name: str) -> Any:
        package_name = module_name.partition(".")[0]
        if package_name in _OWN_PACKAGES:
            return self._find_own_object(module_name, name)
        if package_name != "numpy":
            for distribution in DISTRIBUTIONS.get(package_name, ()):
                self._check_version(distribution)
        return super().find_class(module_name, name)

    def _check_version(self, name: str) -> None:
        saved_version = self._saved_versions.get(name)
        if saved_version not in (None, self._installed_versions.get(name)):
            raise VersionMismatchError(f"{name} {saved_version}")

    def _find_own_object(self, module_name: str, name: str) -> Any:
        names_by_migration = []
        for migration in self._migrations:
            name = migration.class_names.get(name) or migration.function_names.get(name, name)
            names_by_migration.append((migration, name))
        top_level_name, *attribute_names = name.split(".")
        value = self._find_top_level_object(module_name, top_level_name)
        if any(
            class_name in {*migration.field_names, *migration.added_fields}
            for migration, class_name in names_by_migration
        ):
            return _build_migrating_class(value, names_by_migration)
        return reduce(getattr, attribute_names, value)

    def _find_top_level_object(self, module_name: str, name: str) -> Any:
        if module_name.startswith("competitions"):
            import_module(module_name)  # registers the study's functions
        registered = {**CLASSES, **FUNCTIONS, NativeModelFile.__name__: NativeModelFile}
        if name in registered:
            return registered[name]
        package = import_module("stacking")
        if module_name.startswith("stacking") and name in package.__all__:
            return getattr(package, name)
        return super().find_class(module_name, name)


def _build_migrating_class(cls: type, names_by_migration: list[tuple[Migration, str]]) -> type:
    """Return a subclass whose instances migrate their unpickled fields and then become a `cls`."""

    def set_state(instance: Any, state: dict[str, Any]) -> None:
        for migration, class_name in names_by_migration:
            state = migration.migrate_fields(class_name, state)
        # Other entries are caches, whose names belong to the release that wrote them.
        field_names = {item.name for item in fields(cls)}
        is_own_class = type(instance) is migrating_class
        for name, value in state.items():
            if name in field_names or not is_own_class:
                vars(instance)[name] = value
        if is_own_class:  # and not a user's subclass
            object.__setattr__(instance, "__class__", cls)

    migrating_class = type(cls.__name__, (cls,), {"__setstate__": set_state})
    return migrating_class
