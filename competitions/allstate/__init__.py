"""Allstate: which plan of seven options will a customer buy?"""

from competitions.allstate.quotes import read_tables
from competitions.allstate.recipes import build_best_stack, build_reference_stack
from competitions.allstate.simulator import write_simulated_files
from stacking import Study

study = Study(
    "allstate",
    best=build_best_stack,
    reference=build_reference_stack,
    about="Which plan of seven options will a customer buy?",
    read=read_tables,
    simulate=write_simulated_files,
)
