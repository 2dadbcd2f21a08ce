"""Loading a saved model."""

import json
from dataclasses import replace
from pathlib import Path

# A saved model may name the storable classes and functions that these imports register.
import stacking.encoders.gain_selection
import stacking.encoders.search
import stacking.encoders.selection
import stacking.encoders.sparse_encoding
import stacking.encoders.target_encoding
import stacking.features.expressions
import stacking.features.lookup
import stacking.learners.gaussian_process.learner
import stacking.learners.linear.kernel
import stacking.learners.linear.penalised
import stacking.learners.linear.sparse_linear
import stacking.learners.meta.averaging
import stacking.learners.meta.balanced
import stacking.learners.network.learner
import stacking.learners.trees.catboost
import stacking.learners.trees.forest
import stacking.learners.trees.symmetric_trees
import stacking.learners.trees.xgboost
import stacking.stacks.stack
import stacking.steps.calibration
import stacking.steps.changes.plans
import stacking.steps.decisions
import stacking.steps.formula
import stacking.steps.intervals.model
import stacking.steps.select  # noqa: F401
from stacking.core.errors import StackingError
from stacking.serialization.model_directory import MANIFEST_NAME, DecodedModel, read_model
from stacking.stacks.blend_model import BLEND_FIELDS, BlendModel
from stacking.stacks.model import STORED_FIELDS, Model

# The entry of scores.json that says why a blend has no model.
NO_MODEL_KEY = "no_model_reason"


def load(folder: str | Path, *, trust: bool = False) -> Model | BlendModel:
    """Load a saved model: a `Model`, or a `BlendModel` for a blend of runs.

    Parameters
    ----------
    folder
        A directory that `Model.save` wrote, or a run directory.
    trust
        Whether to load pickled objects, which can execute code. A model holds them if its stack
        has a user's own expressions, functions or classes, or scikit-learn objects.
    """
    directory = Path(folder)
    if not (directory / MANIFEST_NAME).exists():
        _check_run_has_model(directory)
        if (directory / "model").is_dir():
            directory = directory / "model"
    decoded = read_model(
        directory, stack_fields=STORED_FIELDS, blend_fields=BLEND_FIELDS, trust=trust
    )
    return _build_model(decoded)


def _build_model(decoded: DecodedModel) -> Model | BlendModel:
    if not decoded.members:
        model = Model(**decoded.fields)
        if model.input_profile is None:
            return model
        # Profiles of formats 2 and 3 include columns that only training reads, such as a baseline.
        profile = model.input_profile.select_columns(model.schema.column_types)
        return replace(model, input_profile=profile)
    members = [_build_model(member) for member in decoded.members]
    return BlendModel(members=members, **decoded.fields)


def _check_run_has_model(directory: Path) -> None:
    """Raise if `directory` is the run of a blend that recorded why it has no model."""
    try:
        reason = json.loads((directory / "scores.json").read_bytes())[NO_MODEL_KEY]
    except OSError, ValueError, KeyError, TypeError:
        return
    raise StackingError(f"{directory} holds no model. {reason}")
