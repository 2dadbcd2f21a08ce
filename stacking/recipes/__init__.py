"""Ready-made stacks. A recipe is a function that passes its other keywords on to `Stack`."""

from stacking.recipes.amounts import claim_amount
from stacking.recipes.automatic import auto
from stacking.recipes.changes import change_choose
from stacking.recipes.direct import blend, several_targets
from stacking.recipes.kit import Kit
from stacking.recipes.presets import build_kit

__all__ = ["Kit", "auto", "blend", "build_kit", "change_choose", "claim_amount", "several_targets"]
