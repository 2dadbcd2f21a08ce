"""Time this checkout against another one, side by side, as whole processes.

Usage: checkouts.py OTHER_CHECKOUT [allstate]

It alternates default fits of 2,000 and 40,000 example rows, or runs the Allstate study once each.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from timing import DATA_DIRECTORY, read_scores, time_command, time_stacking

THIS_CHECKOUT = Path(__file__).resolve().parents[2]


def compare_checkouts(other_checkout: Path, arguments: list[object], repeat_count: int) -> None:
    usages = {THIS_CHECKOUT: [], other_checkout: []}
    scores = {}
    for _ in range(repeat_count):
        for checkout, checkout_usages in usages.items():
            with TemporaryDirectory() as output_directory:
                command = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P", "-m", "stacking"]
                checkout_usages.append(
                    time_command(*command, *arguments, "--out", output_directory)
                )
                scores[checkout] = read_scores(Path(output_directory))["score"]
    for checkout, checkout_usages in usages.items():
        wall_seconds = median(usage.wall_seconds for usage in checkout_usages)
        cpu_seconds = median(usage.cpu_seconds for usage in checkout_usages)
        gigabytes = max(usage.peak_gigabytes for usage in checkout_usages)
        print(
            f"  {checkout}: {wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {gigabytes:.1f} GB, "
            f"score {scores[checkout]:.6f}"
        )


def compare_default_fits(other_checkout: Path) -> None:
    for row_count in (2_000, 40_000):
        with TemporaryDirectory() as directory:
            time_stacking("example", directory, "--rows", row_count)
            print(f"fit, {row_count:,} rows, median of 3")
            files = [Path(directory, "train.csv"), "--test", Path(directory, "test.csv")]
            compare_checkouts(other_checkout, ["fit", *files, "--target", "y"], repeat_count=3)


if __name__ == "__main__":
    other = Path(sys.argv[1]).resolve()
    if sys.argv[2:] == ["allstate"]:
        compare_checkouts(other, ["run", "allstate", "--data", DATA_DIRECTORY / "allstate"], 1)
    else:
        compare_default_fits(other)
