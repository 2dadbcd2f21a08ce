"""The default members of each effort level, in order of priority."""

from typing import NamedTuple

from stacking.learners.base import Learner, get_capabilities
from stacking.recipes.portfolio_members import MEMBER_BUILDERS, TableShape

_ALWAYS = float("inf")
_NEVER = 0


class _Entry(NamedTuple):
    """A name from `MEMBER_BUILDERS`, and for each effort the largest `workload` that it runs on."""

    name: str
    light: float
    normal: float
    thorough: float
    min_row_count: int = 0
    max_output_count: float = _ALWAYS

    def applies_to(self, effort: str, shape: TableShape) -> bool:
        return (
            shape.workload <= getattr(self, effort)
            and shape.row_count >= self.min_row_count
            and shape.output_count <= self.max_output_count
        )


# scripts/benchmarks/select_portfolio.py ranks the members by their gain per CPU second. The limits
# keep the slow ones from taking most of the time on large tables, where they gain least.
_PORTFOLIO = (
    _Entry("medium trees", light=_ALWAYS, normal=_ALWAYS, thorough=_ALWAYS),
    _Entry("splines", light=_ALWAYS, normal=_ALWAYS, thorough=_ALWAYS),
    _Entry("randomised trees", light=200_000, normal=200_000, thorough=_ALWAYS),
    _Entry("Matérn 1/2 process", light=15_000, normal=50_000, thorough=200_000),
    _Entry("high-decay network", light=_NEVER, normal=200_000, thorough=_ALWAYS),
    _Entry("linear", light=_NEVER, normal=20_000, thorough=200_000),
    _Entry("symmetric trees", light=_NEVER, normal=_ALWAYS, thorough=_ALWAYS, max_output_count=10),
    _Entry("Matérn 3/2 process", light=_NEVER, normal=15_000, thorough=50_000),
    _Entry("deep trees", light=_NEVER, normal=200_000, thorough=_ALWAYS, min_row_count=5000),
    _Entry("low-decay network", light=_NEVER, normal=3000, thorough=50_000),
    _Entry("muon network", light=_NEVER, normal=_NEVER, thorough=200_000),
    _Entry("shallow randomised trees", light=_NEVER, normal=_NEVER, thorough=_ALWAYS),
    _Entry("kernel", light=_NEVER, normal=_NEVER, thorough=15_000),
)


def build_portfolio(effort: str, shape: TableShape, is_monotone: bool) -> list[Learner]:
    """Return the members for `effort`, which is "light", "normal" or "thorough"."""
    entries = [entry for entry in _PORTFOLIO if entry.applies_to(effort, shape)]
    members = [MEMBER_BUILDERS[entry.name](shape) for entry in entries]
    if not is_monotone:
        return members
    return [member for member in members if get_capabilities(member).supports_monotone_constraints]
