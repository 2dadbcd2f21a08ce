"""Hashes of the user's modules that a pickle refers to by name, and so does not contain."""

import ast
import dis
import io
import site
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from stacking.core.hashing import compute_hash

# cloudpickle stores the code of `__main__`, and migrations cover changes to the other two.
_EXCLUDED_PACKAGES = ("__main__", "stacking", "competitions")


@dataclass(frozen=True)
class _ModuleSource:
    spec: ModuleSpec
    syntax_hash: str
    imported_names: list[str]


# An imported module keeps its code when its file is edited. A reload gives it another spec.
_sources_by_name: dict[str, _ModuleSource] = {}


class _ModuleRecordingPickler(cloudpickle.Pickler):
    """Records the modules that the pickled values come from, or that their code imports."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.module_names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
        elif isinstance(value, CodeType):
            self.module_names.update(
                instruction.argval
                for instruction in dis.get_instructions(value)
                if instruction.opname == "IMPORT_NAME"
            )
        elif callable(value) and isinstance(getattr(value, "__module__", None), str):
            self.module_names.add(value.__module__)
        return super().reducer_override(value)


def pickle_with_module_hashes(value: object) -> tuple[bytes, dict[str, str]]:
    """Return the pickle of `value`, and the hashes of the user's modules that it depends on."""
    buffer = io.BytesIO()
    pickler = _ModuleRecordingPickler(buffer)
    pickler.dump(value)
    return buffer.getvalue(), compute_module_hashes(pickler.module_names)


def compute_module_hashes(module_names: Iterable[str]) -> dict[str, str]:
    """Hash the user's modules among `module_names`, and those that they import, recursively.

    Installed packages are skipped. Comments and formatting do not affect a hash.
    """
    hashes: dict[str, str] = {}
    pending_names = list(module_names)
    while pending_names:
        name = pending_names.pop()
        spec = None if name in hashes else _find_user_module(name)
        if spec is not None and str(spec.origin).endswith(".py"):
            source = _read_source(spec)
            hashes[name] = source.syntax_hash
            pending_names += source.imported_names
    return dict(sorted(hashes.items()))


def _find_user_module(name: str) -> ModuleSpec | None:
    """Return the spec of `name`, unless it is installed or is not a module."""
    if not name or name in _EXCLUDED_PACKAGES:
        return None
    parent_name = name.rpartition(".")[0]
    if parent_name:
        # `find_spec` imports the parent, so that must be a package of the user's.
        parent_spec = _find_user_module(parent_name)
        if parent_spec is None or parent_spec.submodule_search_locations is None:
            return None
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    if spec is None:
        return None
    locations = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return spec if any(_is_user_path(Path(str(path))) for path in locations) else None


def _is_user_path(path: Path) -> bool:
    return path.exists() and not any(map(path.is_relative_to, _get_installation_directories()))


@cache
def _get_installation_directories() -> list[str]:
    return [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]


def _read_source(spec: ModuleSpec) -> _ModuleSource:
    source = _sources_by_name.get(spec.name)
    if source is None or source.spec is not spec:
        tree = ast.parse(Path(str(spec.origin)).read_bytes(), str(spec.origin))
        source = _ModuleSource(spec, compute_hash(ast.dump(tree)), _list_imports(tree, spec))
        _sources_by_name[spec.name] = source
    return source


def _list_imports(tree: ast.Module, spec: ModuleSpec) -> list[str]:
    """Return the absolute names that `tree` imports anywhere. Some are not modules."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (spec.parent or not node.level):
            module_name = resolve_name("." * node.level + (node.module or ""), spec.parent)
            names += [module_name, *(f"{module_name}.{alias.name}" for alias in node.names)]
    return names
