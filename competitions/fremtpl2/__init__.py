"""freMTPL2: claim frequency, severity and pure premium, against the textbook GLMs."""

from competitions.fremtpl2.comparison import build_comparison_tables
from competitions.fremtpl2.policies import read_tables
from competitions.fremtpl2.recipes import build_best_stack, build_reference_stack
from competitions.fremtpl2.simulator import write_simulated_files
from stacking import Study

study = Study(
    "fremtpl2",
    best=build_best_stack,
    reference=build_reference_stack,
    about="How often will a motor policy claim, and at what cost?",
    read=read_tables,
    simulate=write_simulated_files,
    tables={"best": build_comparison_tables, "reference": build_comparison_tables},
)
