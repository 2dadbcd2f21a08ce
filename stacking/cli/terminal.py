"""Printing to the terminal. Users' text is never interpreted as markup or control codes."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from stacking.core.formatting import (
    format_heading,
    format_holdout_summary,
    format_interval_scores,
    format_lift,
    format_score_summary,
    format_value,
    round_score_columns,
)

if TYPE_CHECKING:
    import polars as pl

# If the output is redirected, a progress line replaces the bar, at most once per interval.
_PROGRESS_INTERVAL_SECONDS = 20
_REDIRECTED_WIDTH = 200
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Replace each control character other than the newline with its Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def format_error(error: BaseException) -> str:
    """Return the message to print for `error`, instead of a traceback."""
    if isinstance(error, MemoryError):
        return "The run does not fit in memory. Use fewer rows or columns, or --jobs 1."
    if isinstance(error, OSError):
        location = f" ({error.filename})" if error.filename else ""
        message = f"{error.strerror or error}{location}. Finished fits stay cached for a rerun."
        return escape_control_characters(message)
    return escape_control_characters(str(error))


class Terminal:
    """Standard output. If `quiet`, nothing is printed."""

    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = _REDIRECTED_WIDTH
        if self.console.encoding != "utf-8" and hasattr(self.console.file, "reconfigure"):
            self.console.file.reconfigure(errors="replace")

    def print_lines(self, *lines: str) -> None:
        """Print each of `lines` without wrapping it."""
        for line in lines:
            self.console.print(escape_control_characters(line), soft_wrap=True)

    def print_table(self, table: pl.DataFrame) -> None:
        """Print `table` with rounded scores and right-aligned numbers."""
        header = [format_heading(name) for name in table.columns]
        numeric_indices = [index for index, dtype in enumerate(table.dtypes) if dtype.is_numeric()]
        self.print_rows(header, round_score_columns(table).rows(), numeric_indices)

    def print_rows(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[Any]],
        right_aligned_indices: Collection[int] = (),
    ) -> None:
        """Print `rows` as a table under `header`."""
        table = Table(box=box.SIMPLE_HEAD)
        for index, heading in enumerate(header):
            table.add_column(
                Text(escape_control_characters(heading)),
                justify="right" if index in right_aligned_indices else "left",
                overflow="fold",
            )
        for row in rows:
            cells = [Text(escape_control_characters(format_value(value))) for value in row]
            table.add_row(*cells)
        self.console.print(table)

    def print_result(self, scores: Mapping[str, Any], output_directory: Path) -> None:
        """Print the score and lift from `scores`, and the files in `output_directory`."""
        qualifier = " on simulated data" if scores["simulated"] else ""
        self.print_lines(
            f"{scores['metric']}{qualifier}: {format_value(scores['score'])}, "
            f"baseline {format_value(scores['baseline'])}, "
            f"lift {format_lift(scores['lift'], scores['lift_se'])}",
            format_score_summary(scores),
        )
        if "holdout" in scores:
            self.print_lines(format_holdout_summary(scores))
        if "holdout_contradiction" in scores:
            self.print_lines(scores["holdout_contradiction"])
        self.print_lines(*map(format_interval_scores, scores.get("intervals", ())))
        file_names = sorted(
            path.name for path in output_directory.iterdir() if not path.name.startswith(".")
        )
        self.print_lines(f"In {output_directory}: {', '.join(file_names)}")

    @contextmanager
    def show_progress(self) -> Iterator[Callable[[str, float, float], None]]:
        """Yield a callback that takes a stage's name, and the elapsed and total seconds."""
        is_interactive = self.console.is_terminal and not self.console.quiet
        last_print_time = time.monotonic()
        progress_bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[remaining]}", markup=False),
            console=self.console,
            transient=True,
            disable=not is_interactive,
        )
        task_id = progress_bar.add_task("Checking", total=None, remaining="")

        def update_progress(stage_name: str, completed: float, total: float) -> None:
            nonlocal last_print_time
            current_time = time.monotonic()
            remaining = _format_remaining_time(total - completed)
            progress_bar.update(
                task_id,
                description=escape_control_characters(stage_name),
                completed=completed,
                total=total,
                remaining=remaining,
            )
            if not is_interactive and current_time - last_print_time > _PROGRESS_INTERVAL_SECONDS:
                last_print_time = current_time
                self.print_lines(f"Fitting {stage_name}: {completed / total:.0%} done, {remaining}")

        with progress_bar:
            yield update_progress


def _format_remaining_time(remaining_seconds: float) -> str:
    minutes, seconds = divmod(round(remaining_seconds), 60)
    return f"about {minutes}:{seconds:02} left"
