"""Kill a run at 20 random times, and check that resuming it gives the same submission.

Arguments are passed to `stacking fit`. With `--time-limit`, the submissions are the same only if
the limit suffices for every member, since each resumed run has the whole limit again.
"""

import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import read_scores, time_stacking

KILL_COUNT = 20


def benchmark_resumption(directory: Path, required_kill_count: int) -> None:
    time_stacking("example", directory)
    fit_arguments = [
        "fit",
        directory / "train.csv",
        "--test",
        directory / "test.csv",
        "--target",
        "y",
        "--quiet",
        *sys.argv[1:],
    ]
    reference_directory = directory / "uninterrupted"
    killed_directory = directory / "killed"
    time_stacking(*fit_arguments, "--out", reference_directory)
    # A fully cached run measures the duration of startup and of writing the outputs.
    cached_usage = time_stacking(*fit_arguments, "--out", reference_directory)
    max_timeout = 1.2 * cached_usage.wall_seconds

    rng = random.Random(0)
    command = [sys.executable, "-m", "stacking", *fit_arguments, "--out", killed_directory]
    kill_count = 0
    while kill_count < required_kill_count:
        try:
            subprocess.run(command, timeout=max_timeout * rng.uniform(0.4, 1), check=True)
        except subprocess.TimeoutExpired:
            kill_count += 1
    time_stacking(*fit_arguments, "--out", killed_directory)

    expected = (reference_directory / "submission.csv").read_bytes()
    actual = (killed_directory / "submission.csv").read_bytes()
    print(f"Same submission after {kill_count} kills: {actual == expected}")
    print(f"Fits of the last run: {read_scores(killed_directory)['fits']}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        benchmark_resumption(Path(temporary_directory), KILL_COUNT)
