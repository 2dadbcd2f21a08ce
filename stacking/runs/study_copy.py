"""Copying the source files of a built-in study to a directory, for its user to edit and run."""

import ast
from importlib.metadata import EntryPoint
from importlib.util import find_spec, resolve_name
from pathlib import Path

from stacking.core.errors import StackingError, format_values
from stacking.runs.directory import STUDY_FILE
from stacking.runs.study import get_built_in_studies

# A saved model resolves a registered name to the installed study's code, and would ignore the
# user's edits. Without these decorators it stores the code that it was fitted with.
_REGISTRATION_NAMES = ("storable_function", "storable_result")
_MAX_LINE_LENGTH = 100


def copy_study(name: str, output_directory: Path) -> list[str]:
    """Write the files of the built-in study `name`, and return their names.

    Nothing is written if `output_directory` has a file with one of these names.
    """
    studies = get_built_in_studies()
    if name not in studies:
        raise StackingError(
            f"There is no built-in study {name!r}. Pass one of {', '.join(studies)}."
        )
    if output_directory.exists() and not output_directory.is_dir():
        raise StackingError(f"{output_directory} is a file. Pass a directory.")
    sources = generate_study_files(studies[name])
    existing_names = [
        file_name
        for file_name in sources
        if (output_directory / file_name).exists(follow_symlinks=False)
    ]
    if existing_names:
        raise StackingError(
            f"{output_directory} already has {format_values(existing_names)}, and a copy replaces "
            "no file. Pass another directory."
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_name, source in sources.items():
        with (output_directory / file_name).open("x", encoding="utf-8") as file:
            file.write(source)
    return list(sources)


def generate_study_files(entry_point: EntryPoint) -> dict[str, str]:
    """Return the source of each module that a study needs from its own package, by file name."""
    file_stems = {entry_point.module: Path(STUDY_FILE).stem}
    sources: dict[str, str] = {}
    while len(sources) < len(file_stems):
        module_name = list(file_stems)[len(sources)]
        sources[f"{file_stems[module_name]}.py"] = _convert_module(module_name, file_stems)
    if entry_point.attr != "study":
        sources[STUDY_FILE] += f"\nstudy = {entry_point.attr}\n"
    return sources


def _convert_module(module_name: str, file_stems: dict[str, str]) -> str:
    """Return a module's source with relative imports, and add their modules to `file_stems`."""
    spec = find_spec(module_name)
    if spec is None or not str(spec.origin).endswith(".py"):
        raise StackingError(
            f"The study needs {module_name!r}, which has no source file to copy. "
            "Copy the study from its repository."
        )
    source = Path(str(spec.origin)).read_text("utf-8")
    lines = source.splitlines(keepends=True)
    tree = ast.parse(source)
    for decorator in _find_registration_decorators(tree):
        _replace_lines(lines, decorator, "")

    package_name = module_name.partition(".")[0]
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    relative_imports = []
    for node in imports:
        if not isinstance(node, ast.ImportFrom):
            continue
        imported_name = resolve_name("." * node.level + (node.module or ""), spec.parent)
        aliases = [alias for alias in node.names if alias.name not in _REGISTRATION_NAMES]
        if imported_name.partition(".")[0] == package_name:
            file_stem = _assign_file_stem(imported_name, file_stems)
            relative_imports.append(_format_import(f".{file_stem}", aliases))
            _replace_lines(lines, node, "")
        elif aliases != node.names:
            _replace_lines(lines, node, _format_import(imported_name, aliases))
    if not relative_imports:
        return "".join(lines)
    header_length = imports[-1].end_lineno
    header = "".join(lines[:header_length]).rstrip("\n")
    return f"{header}\n\n{''.join(sorted(relative_imports))}{''.join(lines[header_length:])}"


def _find_registration_decorators(tree: ast.Module) -> list[ast.expr]:
    return [
        decorator
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
        for decorator in node.decorator_list
        if ast.unparse(decorator).partition("(")[0] in _REGISTRATION_NAMES
    ]


def _replace_lines(lines: list[str], node: ast.stmt | ast.expr, text: str) -> None:
    """Replace the lines of `node` with `text`, without changing the indices of other lines."""
    for index in range(node.lineno - 1, node.end_lineno or node.lineno):
        lines[index] = ""
    lines[node.lineno - 1] = text


def _assign_file_stem(module_name: str, file_stems: dict[str, str]) -> str:
    """Return the name of a module's copy: the last part of its name, or all parts if taken."""
    file_stem = module_name.rpartition(".")[2]
    if file_stem in file_stems.values():
        file_stem = module_name.replace(".", "_")
    return file_stems.setdefault(module_name, file_stem)


def _format_import(module_name: str, aliases: list[ast.alias]) -> str:
    names = [ast.unparse(alias) for alias in aliases]
    if not names:
        return ""
    single_line = f"from {module_name} import {', '.join(names)}"
    if len(single_line) <= _MAX_LINE_LENGTH:
        return f"{single_line}\n"
    name_lines = "".join(f"    {name},\n" for name in names)
    return f"from {module_name} import (\n{name_lines})\n"
