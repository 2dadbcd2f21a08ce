"""`python -m stacking` is the `stacking` command."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # `-m` puts the working directory on the module search path. If that is a run directory, only
    # a study or a trusted model may import from it.
    runs_user_code = sys.argv[1:2] == ["run"] or "--trust" in sys.argv
    is_in_run_directory = Path("scores.json").exists() or Path(".stacking").exists()
    if is_in_run_directory and not runs_user_code:
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path.cwd()]

    from stacking.cli.main import main

    main()
