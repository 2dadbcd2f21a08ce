"""Time every command and every task of `fit`, on a small and a larger synthetic table."""

from contextlib import chdir
from tempfile import TemporaryDirectory

from timing import time_stacking

ROW_COUNTS = (2000, 40_000)
FIT = "fit train.csv --test test.csv --target"
COMMANDS = {
    "binary": f"{FIT} y --out binary",
    "binary, from the cache": f"{FIT} y --out binary",
    "quick": f"{FIT} y --effort quick --out quick",
    "multiclass": f"{FIT} next_cover --out multiclass",
    "regression": f"{FIT} car_value --out regression",
    "amount": f"{FIT} amount --exposure exposure --out amount",
    "two targets": f"{FIT} claims --target amount --out several",
    "change": f"{FIT} next_cover --current cover --out change",
    "predict": "predict binary test.csv --out predicted.csv",
    "compare": "compare binary quick",
    "blend": "blend binary quick --out blend",
    "check": "check binary/submission.csv sample_submission.csv",
    "list": "list",
}


def benchmark_commands(row_count: int) -> None:
    with TemporaryDirectory() as directory, chdir(directory):
        time_stacking("example", ".", "--rows", row_count)
        for name, command in COMMANDS.items():
            usage = time_stacking(*command.split())
            print(f"{row_count:,} rows, {name}: {usage.wall_seconds:.1f} s")


if __name__ == "__main__":
    for row_count in ROW_COUNTS:
        benchmark_commands(row_count)
