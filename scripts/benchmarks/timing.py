"""Timing subprocesses, and the paths that the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA_DIRECTORY = Path(
    os.environ.get("STACKING_DATA", Path(__file__).parents[3] / "shared" / "data")
)


@dataclass(frozen=True)
class ResourceUsage:
    """The time and the peak resident memory of a finished process."""

    wall_seconds: float
    cpu_seconds: float
    peak_gigabytes: float


def time_command(*command: object) -> ResourceUsage:
    """Run `command` with its standard output discarded, and exit if it fails."""
    arguments = [str(argument) for argument in command]
    start_time = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise SystemExit(f"{arguments} failed with exit code {process.returncode}.")
    return ResourceUsage(
        wall_seconds=time.perf_counter() - start_time,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_gigabytes=usage.ru_maxrss / 2**20,
    )


def time_stacking(*arguments: object) -> ResourceUsage:
    """Run the `stacking` command with `arguments`."""
    return time_command(sys.executable, "-m", "stacking", *arguments)


def read_scores(run_directory: Path) -> dict[str, Any]:
    return json.loads((run_directory / "scores.json").read_bytes())
