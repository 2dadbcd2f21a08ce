"""The terminal output of `run` and `fit`: notes, progress and the result."""

import atexit
import os
import sys
from collections import Counter
from contextlib import nullcontext

import polars as pl

from stacking.analysis.transparency import describe_transparency_cost
from stacking.cli.terminal import Terminal
from stacking.core.errors import StackingError
from stacking.report.content import TRANSPARENCY_TABLE_NAME
from stacking.report.sections import build_leaderboard_table
from stacking.runs.config import RunConfig
from stacking.runs.execute import execute_run
from stacking.training.backends import has_abandoned_tasks
from stacking.training.cluster import connect_to_cluster

_MAX_LEADERBOARD_ROW_COUNT = 10


def execute_and_print(
    config: RunConfig,
    cluster_address: str | None,
    quiet: bool,
    start_time: float | None = None,
    *,
    no_progress: bool = False,
) -> None:
    """Execute a run, on the Dask cluster at `cluster_address` if there is one.

    `start_time` is the value of `time.perf_counter` at which the command started.
    """
    terminal = Terminal(quiet)
    cluster_connection = connect_to_cluster(cluster_address) if cluster_address else nullcontext()
    progress_display = nullcontext() if no_progress else terminal.show_progress()
    try:
        with cluster_connection, progress_display as update_progress:
            result = execute_run(config, terminal.print_lines, update_progress, start_time)
    except StackingError:
        _skip_finalization_if_tasks_run(exit_status=2)
        raise
    _print_leaderboard(terminal, build_leaderboard_table(result.model))
    layers = result.model.training_result.layers
    # With only the baseline and the final layer, the table would repeat the result line.
    if len(layers) > 2:
        terminal.print_table(layers)
    if "comparison" in result.tables:
        terminal.print_table(result.tables["comparison"])
    if (table := result.tables.get(TRANSPARENCY_TABLE_NAME)) is not None:
        terminal.print_lines(*describe_transparency_cost(table, result.scores["metric"]))
    terminal.print_result(result.scores, config.output_directory)
    _skip_finalization_if_tasks_run(exit_status=0)


def _print_leaderboard(terminal: Terminal, leaderboard: pl.DataFrame) -> None:
    """Print the members with the largest weights, and count the others by status."""
    leaderboard = leaderboard.filter(pl.len().over("stage") > 1).with_row_index("index")
    if leaderboard.is_empty():
        return
    rank_in_stage = pl.int_range(pl.len()).over("stage")
    shown = (
        leaderboard.filter(pl.col("weight") > 0)
        .sort(rank_in_stage, maintain_order=True)
        .head(_MAX_LEADERBOARD_ROW_COUNT)
        .sort("index")
    )
    terminal.print_table(
        shown.select("stage", "member", "metric", "score", "weight", "fit_seconds")
    )
    status_counts = Counter(leaderboard.join(shown, "index", "anti")["status"])
    if status_counts:
        counts = ", ".join(f"{count} {status}" for status, count in sorted(status_counts.items()))
        terminal.print_lines(f"Other members in leaderboard.csv: {counts}.")


def _skip_finalization_if_tasks_run(exit_status: int) -> None:
    """Make the process exit at once if it then still has a fit that the time limit abandoned.

    Unloading the native libraries while a thread runs in them can crash or hang.
    """

    def exit_immediately() -> None:
        if has_abandoned_tasks():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_status)

    if has_abandoned_tasks():
        atexit.register(exit_immediately)
