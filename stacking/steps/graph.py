"""The dependencies between the steps of a stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stacking.steps.base import Step
from stacking.steps.changes.repeat import Repeat
from stacking.steps.stage import Stage


@dataclass(frozen=True)
class StepGraph:
    """A directed acyclic graph of `steps`, which are in topological order."""

    steps: Sequence[Step]

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """The names of the steps that each step reads or learns from."""
        parents = {}
        for step in self.steps:
            input_names = {*step.reads, *step.learns_from}
            parents[step.name] = [other.name for other in self.steps if other.name in input_names]
        return parents

    @cached_property
    def depths(self) -> dict[str, int]:
        """The number of stages on the longest path that ends at each step, including itself."""
        depths: dict[str, int] = {}
        for step in self.steps:
            parent_depth = max((depths[name] for name in self.parents[step.name]), default=0)
            depths[step.name] = parent_depth + 1 if isinstance(step, Stage) else parent_depth
        return depths

    @cached_property
    def repeated_step_names(self) -> set[str]:
        """The steps that a `Repeat` applies again, whose inner models must therefore be kept."""
        repeats = (step for step in self.steps if isinstance(step, Repeat))
        return {step.name for repeat in repeats for step in self.get_ancestors(repeat.of)}

    @cached_property
    def stage_input_names(self) -> set[str]:
        """The steps whose predictions a later stage trains on, directly or through other steps."""
        names: set[str] = set()
        for step in reversed(self.steps):
            if isinstance(step, Stage) or step.name in names:
                names.update(self.parents[step.name])
        return names

    def get_ancestors(self, name: str) -> list[Step]:
        """Return the step `name` and all the steps that it depends on, in order."""
        required_names = {name}
        for step in reversed(self.steps):
            if step.name in required_names:
                required_names.update(self.parents[step.name])
        return [step for step in self.steps if step.name in required_names]
