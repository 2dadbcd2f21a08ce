"""Check that a refactoring leaves every case's predictions bit-identical.

Usage: compare_predictions.py HASHES.json [CASE ...]

A case that the file lacks is recorded in it. The others are compared with it. Floating-point
results depend on the CPU and on library versions, so record and compare on one machine.
"""

import hashlib
import json
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from cases import CASES, execute_case


def compute_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def hash_predictions(name: str) -> dict[str, str]:
    """Return hashes of a case's out-of-fold table and of its predictions for new rows."""
    with TemporaryDirectory() as directory, chdir(directory), redirect_stdout(StringIO()):
        execute_case(name)
        oof = pl.read_parquet("run/oof.parquet")
        member_files = sorted(Path("run/members").glob("*.csv"))
        return {
            "oof": compute_hash(oof.write_csv().encode()),
            "members": compute_hash(b"".join(path.read_bytes() for path in member_files)),
            "predict": compute_hash(Path("run/expected.csv").read_bytes()),
        }


def compare_predictions(path: Path, names: list[str]) -> bool:
    """Print the status of each case, and return whether none differs."""
    recorded = json.loads(path.read_bytes()) if path.exists() else {}
    is_identical = True
    for name in names:
        hashes = hash_predictions(name)
        if name not in recorded:
            recorded[name] = hashes
            path.write_text(json.dumps(recorded, indent=2) + "\n")
            print(f"{name}: recorded", flush=True)
            continue
        differing = [key for key in hashes if hashes[key] != recorded[name][key]]
        print(f"{name}: {f'differs in {differing}' if differing else 'identical'}", flush=True)
        is_identical = is_identical and not differing
    return is_identical


if __name__ == "__main__":
    sys.exit(0 if compare_predictions(Path(sys.argv[1]), sys.argv[2:] or list(CASES)) else 1)
