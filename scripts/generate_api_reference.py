"""Write docs/api.md from the signatures and docstrings of the exported names."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import stacking
from stacking.features import columns

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """# API reference

`scripts/generate_api_reference.py` writes this page from the docstrings. Import each name from
`stacking`, unless its heading shows a module.
"""
SECTION_TITLES = {
    "stacks": "Stacks and models",
    "splitting": "Folds",
    "steps": "Steps",
    "learners": "Learners",
    "encoders": "Encoders",
    "features": "Features",
    "related": "Related tables",
    "scoring": "Metrics and scores",
    "recipes": "Recipes and scikit-learn estimators",
    "analysis": "Analysis",
    "plots": "Plots",
    "runs": "Studies and reports",
    "serialization": "Installed studies",
    "tables": "Tables",
    "training": "Execution",
    "core": "Errors",
}
# Users receive these, and do not construct them.
RESULT_CLASSES = ("BlendModel", "Model", "Report", "Score", "StackingError")
PUBLIC_MEMBERS = {
    "BlendModel": "predict compute_contributions holdout compact save",
    "History": "previous first change changes before_change sum mean min max repeats",
    "Model": "oof layers predict compute_contributions explain holdout compact save write_report",
    "Report": "scores tables evaluation html save",
    "Rule": "learn apply",
    "Stack": "fit",
    "StackClassifier": "fit",
    "StackRegressor": "fit",
}


def list_exported_objects() -> Iterator[tuple[str, Any]]:
    for name in stacking.__all__:
        value = getattr(stacking, name)
        if inspect.ismodule(value):
            yield from ((f"{name}.{item}", getattr(value, item)) for item in value.__all__)
        else:
            yield name, value
    for name, function in inspect.getmembers(columns, inspect.isfunction):
        if function.__module__ == columns.__name__ and not name.startswith("_"):
            yield f"features.columns.{name}", function


def format_signature(name: str, value: Any) -> str:
    if name in RESULT_CLASSES or not callable(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("<factory>", "...")


def format_docstring(value: Any) -> str:
    """Convert a numpydoc docstring to Markdown, without its examples."""
    description, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.getdoc(value) or "")
    blocks = [description.partition("\n\n>>>")[0]]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes"):
            entries = re.findall(r"^(\S.*)\n((?: +.*\n?)+)", text, re.MULTILINE)
            lines = [f"- `{name}`: {' '.join(details.split())}" for name, details in entries]
            blocks.append("\n".join(lines))
        elif title != "Examples":
            blocks.append(f"{title}: {' '.join(text.split())}")
    return "\n\n".join(blocks)


def format_entry(name: str, value: Any) -> str:
    blocks = [f"### {name}", f"`{format_signature(name, value)}`", format_docstring(value)]
    for member_name in PUBLIC_MEMBERS.get(name, "").split():
        member = getattr(value, member_name)
        blocks += [f"#### `{format_signature(f'{name}.{member_name}', member)}`"]
        blocks += [format_docstring(member)]
    return "\n\n".join(blocks)


def generate_reference() -> str:
    entries = defaultdict(list)
    for name, value in sorted(list_exported_objects(), key=lambda item: item[0].lower()):
        entries[SECTION_TITLES[value.__module__.split(".")[1]]].append(format_entry(name, value))
    sections = ("\n\n".join([f"## {title}", *entries[title]]) for title in SECTION_TITLES.values())
    return "\n".join([INTRODUCTION, "\n\n".join(sections), ""])


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), "utf-8")
