"""Add a run of each case to tests/compatibility/stored_runs, under the installed model format.

Run it once for each new format. It never replaces a stored run.
"""

import json
import sys
import zipfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import CASES, execute_case

STORED_RUNS = Path(__file__).resolve().parents[2] / "tests" / "compatibility" / "stored_runs"
STORED_FILES = ["new.csv", "related.csv", "expected.csv", "scores.json", "oof.parquet", "model/*"]


def store_run(name: str) -> None:
    with TemporaryDirectory() as directory, chdir(directory):
        execute_case(name)
        model_format = json.loads(Path("run/model/manifest.json").read_bytes())["format"]
        archive_path = STORED_RUNS / f"format{model_format}" / f"{name}.zip"
        if archive_path.exists():
            return
        archive_path.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive:
            for pattern in STORED_FILES:
                for path in sorted(Path("run").glob(pattern)):
                    archive.write(path, path.relative_to("run"))


if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        if CASES[case_name].is_stored:
            store_run(case_name)
