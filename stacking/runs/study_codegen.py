"""Generating the source of a study file that reproduces a stack, for its user to edit and run."""

import inspect
import os
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import stacking
from stacking.runs.inputs import InputFiles
from stacking.serialization.registry import get_stored_call
from stacking.stacks.stack import Stack
from stacking.steps.stage import Stage

_MAX_LINE_LENGTH = 100
_INDENT_WIDTH = 4
_TEMPLATE = '''\
"""The stack that `stacking fit` built. Edit it, then: stacking run study.py"""

{imports}

{constants}

def recipe() -> Stack:
    return {stack}


study = {study}
'''


def generate_study_source(name: str, stack: Stack, files: InputFiles) -> str:
    """Return a Python module whose `study` runs `stack` on `files`."""
    writer = _SourceWriter()
    constants = writer.define_learner_constants(stack.stages)
    stack_source = writer.format_value(replace(stack, notes=()), _INDENT_WIDTH, len("return "))
    imports = _format_import(sorted({*writer.imported_names, "Study"}))
    if "pl.col(" in stack_source:
        imports = f"import polars as pl\n\n{imports}"
    return _TEMPLATE.format(
        imports=imports,
        constants=constants,
        stack=stack_source,
        study=_format_study_call(name, files),
    )


def _format_import(names: list[str]) -> str:
    prefix = "from stacking import "
    name_list = _format_items("(", names, ")", 0, len(prefix))
    return prefix + (name_list if "\n" in name_list else ", ".join(names))


def _format_study_call(name: str, files: InputFiles) -> str:
    data_directory = files.train.resolve().parent
    arguments = [repr(f"{name}-study"), "recipe", f"data={str(data_directory)!r}"]
    paths = {"train": files.train, "test": files.test, "sample": files.sample, "extra": files.extra}
    for keyword, path in paths.items():
        if path:
            arguments.append(f"{keyword}={os.path.relpath(path.resolve(), data_directory)!r}")
    if files.related:
        related_names = [_format_related_path(path, data_directory) for path in files.related]
        arguments.append(f"related={related_names!r}")
    return _format_items("Study(", arguments, ")", 0, len("study = "))


def _format_related_path(path: Path, data_directory: Path) -> str:
    # A symbolic link keeps its own name, which is the table's.
    return os.path.relpath(path.parent.resolve() / path.name, data_directory)


class _SourceWriter:
    """A formatter of values as Python source, which records the names that they need imported."""

    def __init__(self) -> None:
        self.imported_names: set[str] = set()
        self._constant_names: dict[str, str] = {}  # by the `repr` of the value

    def define_learner_constants(self, stages: Sequence[Stage]) -> str:
        """Return an assignment for each distinct list of learners that is fitted on features."""
        eligible_keys = {repr(stage.learners) for stage in stages if stage.features != []}
        source = ""
        for stage in stages:
            key = repr(stage.learners)
            if key not in eligible_keys or key in self._constant_names:
                continue
            number = len(self._constant_names) + 1
            name = "LEARNERS" if number == 1 else f"LEARNERS{number}"
            prefix = f"{name} = "
            source += f"{prefix}{self.format_value(stage.learners, 0, len(prefix))}\n"
            self._constant_names[key] = name
        return source

    def format_value(self, value: Any, indent: int, prefix_length: int = 0) -> str:
        """Return source for `value`, which starts `prefix_length` characters after `indent`."""
        stored_call = get_stored_call(value)
        if stored_call:
            if stored_call.function_name in dir(stacking):
                self.imported_names.add(stored_call.function_name)
            return stored_call.source
        item_indent = indent + _INDENT_WIDTH
        if isinstance(value, list | tuple):
            if repr(value) in self._constant_names:
                return self._constant_names[repr(value)]
            items = [self.format_value(item, item_indent) for item in value]
            return _format_items("[", items, "]", indent, prefix_length)
        if isinstance(value, dict):
            items = [
                f"{key!r}: {self.format_value(item, item_indent)}" for key, item in value.items()
            ]
            return _format_items("{", items, "}", indent, prefix_length)
        if not is_dataclass(value):
            return repr(value)
        class_name = type(value).__name__
        self.imported_names.add(class_name)
        arguments = [
            prefix + self.format_value(argument, item_indent, len(prefix))
            for prefix, argument in _iterate_arguments(value)
        ]
        return _format_items(f"{class_name}(", arguments, ")", indent, prefix_length)


def _iterate_arguments(instance: Any) -> Iterator[tuple[str, Any]]:
    """Yield the non-default constructor arguments of a dataclass, each after "name=" or ""."""
    parameters = inspect.signature(type(instance)).parameters
    for field in fields(instance):
        parameter = parameters.get(field.name)
        if parameter is None:
            continue
        value = getattr(instance, field.name)
        if parameter.kind is parameter.VAR_KEYWORD:
            for keyword, item in value.items():
                yield f"{keyword}=", item
        elif parameter.default is parameter.empty:
            needs_keyword = parameter.kind is parameter.KEYWORD_ONLY or field.name == "outcomes"
            yield (f"{field.name}=" if needs_keyword else ""), value
        elif not _has_default_value(instance, field, parameter):
            yield f"{field.name}=", value


def _has_default_value(instance: Any, field: Field[Any], parameter: inspect.Parameter) -> bool:
    value = getattr(instance, field.name)
    if isinstance(instance, Stage) and field.name == "features":
        return value is None  # None selects every feature, and an empty list selects none
    default = parameter.default if field.default_factory is MISSING else field.default_factory()
    is_empty_collection = isinstance(value, list | tuple | dict) and not value
    return (is_empty_collection and not default) or repr(value) == repr(default)


def _format_items(
    opening: str, items: list[str], closing: str, indent: int, prefix_length: int
) -> str:
    """Join `items` on one line if they fit, and otherwise put each on a line of its own."""
    single_line = f"{opening}{', '.join(items)}{closing}"
    if "\n" not in single_line and indent + prefix_length + len(single_line) < _MAX_LINE_LENGTH:
        return single_line
    item_lines = "".join(f"{' ' * (indent + _INDENT_WIDTH)}{item},\n" for item in items)
    return f"{opening}\n{item_lines}{' ' * indent}{closing}"
