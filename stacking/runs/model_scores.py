"""The scores that follow from a fitted model, in a run and in a report from Python."""

from dataclasses import asdict
from typing import Any

from stacking.runs.intervals import describe_intervals
from stacking.runs.saved_run import describe_predictions
from stacking.stacks.model import Model


def describe_model(model: Model) -> dict[str, Any]:
    """Return the entries of scores.json that depend on neither input files nor test rows."""
    result = model.training_result
    stack = model.stack
    default_baseline = "no change" if stack.changes else "the best constant"
    return {
        **asdict(model.score),
        **describe_predictions(result.scored, stack.metric, result.oof_column_names),
        "positive": None if stack.positive is None else str(stack.positive),
        "baseline_is": stack.baseline or default_baseline,
        "validation": result.validation,
        "layers": result.layers.to_dicts(),
        **describe_intervals(model, {}),
        "notes": list(model.notes),
        "fits": {"fitted": result.fit_count, "reused": result.reused_fit_count},
    }
