"""What an automatic stack adds for free text and for sparse columns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.encoders.sparse_encoding import SparseEncode
from stacking.features.text import Text
from stacking.learners.linear.linear import Linear
from stacking.learners.linear.sparse_linear import SparseLinear
from stacking.recipes.kit import Kit
from stacking.recipes.options import ColumnRoles
from stacking.tables.free_text import is_free_text

# The text columns share this many components, which every learner reads.
_TOTAL_COMPONENT_COUNT = 16
_MIN_COMPONENT_COUNT = 4


def find_text_columns(table: pl.DataFrame, names: Sequence[str], roles: ColumnRoles) -> list[str]:
    """Return the `names` that `roles` declares as free text, or that look like it."""
    excluded_names = {*roles.categorical, *roles.ids, *roles.current}
    return [
        name
        for name in names
        if name in roles.text or (name not in excluded_names and is_free_text(table[name]))
    ]


def build_text_features(names: Sequence[str], embeddings: str | None) -> list[Text]:
    """Return a feature for each of the text columns `names`."""
    if embeddings is not None and not names:
        raise StackingError(
            f"`embeddings` is {embeddings!r}, but no feature is free text. Name a column with "
            "--text (text= in Python), or remove `embeddings`."
        )
    if embeddings and Path(embeddings).is_dir():
        # The model is then also found from another working directory.
        embeddings = str(Path(embeddings).resolve())
    component_count = max(_MIN_COMPONENT_COUNT, _TOTAL_COMPONENT_COUNT // max(len(names), 1))
    return [Text(name, components=component_count, embeddings=embeddings) for name in names]


def describe_text_columns(names: Sequence[str]) -> list[str]:
    """Return a note on the text columns `names`, if there are any."""
    if not names:
        return []
    return [
        f"Free text: {format_values(names, 8)}. To read a column as categories, pass --categorical."
    ]


def add_sparse_members(kit: Kit) -> Kit:
    """Return `kit` with an encoder of sparse columns, and in a portfolio, a learner of them."""
    # A single GLM gets no encoders, so that its coefficients form a rating table.
    if kit.is_single_glm or list(kit.learners) == [Linear(penalty=0)]:
        return kit
    learners = list(kit.learners)
    if kit.portfolio:
        # The first member is the fallback under a time limit, and also fits the minor stages.
        learners.insert(1, SparseLinear())
    return replace(kit, learners=learners, prepare=[*kit.prepare, SparseEncode()])
