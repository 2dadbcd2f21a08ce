"""A learner's settings as one line of text, for the leaderboard."""

from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from stacking.learners.trees.base import BoosterBase


def format_learner_settings(learner: object) -> str:
    """Return a constructor call with the arguments that differ from the defaults.

    >>> from stacking import LightGBM, Seeds
    >>> format_learner_settings(Seeds(LightGBM(patience=5, num_leaves=4)))
    'Seeds(learner=LightGBM(patience=5, num_leaves=4))'
    """
    if isinstance(learner, BoosterBase):
        settings = {"patience": learner.patience, **learner.parameters}
    elif is_dataclass(learner) and not isinstance(learner, type):
        settings = {
            item.name: getattr(learner, item.name)
            for item in fields(learner)
            if item.repr and repr(getattr(learner, item.name)) != repr(_get_default(item))
        }
    elif type(learner).__repr__ is object.__repr__ or callable(learner):
        # The default representation has a memory address, which differs between runs.
        return getattr(learner, "__name__", type(learner).__name__)
    else:
        return " ".join(repr(learner).split())
    arguments = (f"{name}={format_learner_settings(value)}" for name, value in settings.items())
    return f"{type(learner).__name__}({', '.join(arguments)})"


def _get_default(item: Field[Any]) -> object:
    return item.default if item.default_factory is MISSING else item.default_factory()
