"""freMPL: what will a motor policy claim in a year?"""

from competitions.frempl.published import build_comparison_tables, build_reference_stack
from competitions.frempl.simulator import write_simulated_files
from competitions.frempl.staged import build_best_stack
from stacking import Study

study = Study(
    "frempl",
    best=build_best_stack,
    reference=build_reference_stack,
    about="What will a motor policy claim in a year?",
    test="test.csv",
    simulate=write_simulated_files,
    tables={"reference": build_comparison_tables},
)
