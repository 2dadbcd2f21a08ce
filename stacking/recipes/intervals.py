"""Adding prediction intervals to an automatic stack."""

from dataclasses import replace

from stacking.stacks.stack import Stack
from stacking.steps.base import Step
from stacking.steps.stage import Stage


def add_interval(stack: Stack, level: float) -> Stack:
    """Return `stack` with intervals at `level`, and with the same point predictions."""
    if any(map(_reads_inner_predictions, stack.steps)):
        return replace(stack, interval=level)
    # The inner fits are then made for the intervals alone, which one inner fold can calibrate.
    return replace(stack, interval=level, inner_folds=1)


def _reads_inner_predictions(step: Step) -> bool:
    if isinstance(step, Stage):
        return step.needs_inner_fits or bool(step.uses)
    return step.learns
