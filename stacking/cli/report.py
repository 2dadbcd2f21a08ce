"""The `report` command's work and terminal output."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stacking.analysis.transparency import describe_transparency_cost
from stacking.cli.options import format_command_line
from stacking.cli.terminal import Terminal
from stacking.report.content import TRANSPARENCY_TABLE_NAME
from stacking.runs.inputs import read_related_cells
from stacking.runs.report import Report, build_report


def write_and_print_report(
    run_directory: Path,
    data_path: Path | None,
    output_directory: Path,
    *,
    title: str | None,
    factor_names: Sequence[str],
    related_paths: Sequence[Path],
    trust: bool,
    allow_unusable: bool,
    quiet: bool,
) -> None:
    """Write the report of a run, and print its score."""
    report = build_report(
        run_directory,
        data_path,
        title=title,
        factors=factor_names,
        related=read_related_cells(related_paths),
        trust=trust,
        allow_unusable=allow_unusable,
    )
    notes = report.content.notes
    if data_path:
        notes = report.scores["notes"]
        scores = {**report.scores, "command": format_command_line()}
        report = Report(replace(report.content, scores=scores))
    terminal = Terminal(quiet)
    report.save(output_directory, terminal.print_lines)
    terminal.print_lines(*notes)
    if (table := report.tables.get(TRANSPARENCY_TABLE_NAME)) is not None:
        terminal.print_lines(*describe_transparency_cost(table, report.scores["metric"]))
    terminal.print_result(report.scores, output_directory)
