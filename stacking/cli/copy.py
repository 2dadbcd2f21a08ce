"""The `copy` command."""

import shlex
from pathlib import Path

from stacking.cli.terminal import Terminal
from stacking.runs.directory import STUDY_FILE
from stacking.runs.study_copy import copy_study


def copy_and_print(study_name: str, output_directory: Path) -> None:
    """Copy a built-in study, and print the command that runs the copy."""
    file_names = copy_study(study_name, output_directory)
    command = shlex.join(["stacking", "run", str(output_directory / STUDY_FILE)])
    Terminal().print_lines(
        f"Wrote {', '.join(file_names)} to {output_directory}.",
        f"Edit them, and then run: {command} [--data DIR]",
    )
