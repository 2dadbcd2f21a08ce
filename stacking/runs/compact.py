"""The `compact` command: a faster version of a run's model, saved to another directory."""

from pathlib import Path

from stacking.core.errors import StackingError
from stacking.stacks.blend_model import BlendModel
from stacking.stacks.loading import load
from stacking.stacks.model import Model


def compact_run(run_directory: Path, output_directory: Path, *, trust: bool) -> list[str]:
    """Save the compact version of a run's model, and return the lines that describe it."""
    if output_directory.exists() and not output_directory.is_dir():
        raise StackingError(f"--out is {output_directory}, which is a file. Pass a directory.")
    if output_directory.resolve() in (run_directory.resolve(), (run_directory / "model").resolve()):
        raise StackingError(
            f"--out is {output_directory}, which holds the full model. Pass another directory."
        )
    model = load(run_directory, trust=trust)
    compact_model = model.compact()
    compact_model.save(output_directory)
    return _describe_compaction(model, compact_model)


def _describe_compaction(model: Model | BlendModel, compact_model: Model | BlendModel) -> list[str]:
    if compact_model is model:
        return ["The model is already compact."]
    return [
        *(note for note in compact_model.notes if note not in model.notes),
        f"Full model: {model.score}",
        f"Compact model: {compact_model.score}",
    ]
