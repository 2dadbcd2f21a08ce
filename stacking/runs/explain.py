"""The `explain` command: per-row contributions for a file, from a saved run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from stacking.runs.inputs import read_related_cells
from stacking.runs.output_file import check_output_path, write_output_file
from stacking.stacks.blend_model import BlendModel
from stacking.stacks.loading import load
from stacking.stacks.model import Model
from stacking.tables.reading import read_cells
from stacking.training.executor import TaskExecutor


def explain_file(
    run_directory: Path,
    input_path: Path,
    output_path: Path,
    *,
    related_paths: Sequence[Path] = (),
    trust: bool,
    allow_unusable: bool,
    jobs: int | None,
    report_warning: Callable[[str], None],
) -> int:
    """Write the contributions for the rows of `input_path`, and return the written row count."""
    check_output_path(output_path, input_path, run_directory)
    thread_count = TaskExecutor(jobs).thread_count
    model = _set_thread_count(load(run_directory, trust=trust), thread_count)
    explanation = model.explain_table(
        read_cells(input_path), input_path.name, allow_unusable, read_related_cells(related_paths)
    )
    for warning in explanation.warnings:
        report_warning(warning)
    table = explanation.build_table()
    write_output_file(table, output_path, "explain")
    return len(table)


def _set_thread_count(model: Model | BlendModel, thread_count: int) -> Model | BlendModel:
    if isinstance(model, Model):
        return replace(model, thread_count=thread_count)
    members = [_set_thread_count(member, thread_count) for member in model.members]
    return replace(model, members=members)
