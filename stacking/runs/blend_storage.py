"""The members' saved models, which a blend copies into its own model directory."""

from collections.abc import Sequence
from dataclasses import dataclass

from stacking.core.errors import StackingError
from stacking.runs.blend_inputs import BlendMember
from stacking.runs.directory import MODEL_DIRECTORY
from stacking.serialization.model_directory import EncodedModel, read_encoded_model
from stacking.stacks.loading import NO_MODEL_KEY


@dataclass(frozen=True)
class MemberModels:
    """The model of every member, or else the reason why the blend cannot predict."""

    models: Sequence[EncodedModel] = ()
    unavailable_reason: str | None = None


def read_member_models(members: Sequence[BlendMember]) -> MemberModels:
    """Read the members' models without decoding them, so that no pickled code runs."""
    models = []
    for member in members:
        if member.run is None:
            return _describe_unavailable(f"its member {member.name} is a file of predictions")
        if NO_MODEL_KEY in member.run.scores:
            return _describe_unavailable(f"its member {member.name} is a blend without a model")
        try:
            models.append(read_encoded_model(member.run.directory / MODEL_DIRECTORY))
        except StackingError:
            return _describe_unavailable(f"the model of {member.name} is missing or unreadable")
    return MemberModels(models)


def _describe_unavailable(cause: str) -> MemberModels:
    return MemberModels(
        unavailable_reason=f"This blend cannot predict new rows, because {cause}. Blend only runs "
        "that have a model, or blend again with each member's predictions for the new rows."
    )
