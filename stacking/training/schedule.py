"""The decisions of a training run that depend on the clock or on failures, for replaying them."""

from dataclasses import dataclass, field
from enum import StrEnum

from stacking.core.errors import format_values


class DropStatus(StrEnum):
    """Why a member, or the refit, is not part of the model."""

    SKIPPED = "skipped"  # its `check` rejected the stage
    FAILED = "failed"
    TIMED_OUT = "timed out"
    NOT_STARTED = "not started"


@dataclass(frozen=True)
class DropReason:
    """A status, with the error message of a member that was skipped or failed."""

    status: DropStatus
    message: str = ""


@dataclass
class StageSchedule:
    """Which of a stage's members took part, and what was shortened to meet the time limit."""

    dropped_members: dict[str, DropReason] = field(default_factory=dict)
    # Unselected members that a later selection must ignore, as no time was left for outer fits.
    excluded_names: list[str] = field(default_factory=list)
    # The size at which an inner fit was stopped, by member name and index of the fit.
    size_limits: dict[tuple[str, int], int] = field(default_factory=dict)
    skips_search: bool = False
    has_finished_inner_fits: bool = False


@dataclass
class Schedule:
    """The realised schedule. Training from it without a time limit gives the same model."""

    stages: dict[str, StageSchedule] = field(default_factory=dict)
    refit_drop_reason: DropReason | None = None

    def build_notes(self) -> list[str]:
        """Return a note on everything that was dropped or shortened."""
        notes = []
        for name, stage in self.stages.items():
            notes += _build_stage_notes(name, stage)
        reason = self.refit_drop_reason
        if reason and reason.status is DropStatus.FAILED:
            notes.append(f"The model has no refit on all rows, which failed: {reason.message}")
        elif reason:
            notes.append("The time limit left no time for the refit on all rows.")
        return notes


def _build_stage_notes(stage_name: str, schedule: StageSchedule) -> list[str]:
    notes = []
    timed_out_names = []
    not_started_names = []
    for name, reason in sorted(schedule.dropped_members.items()):
        if reason.status is DropStatus.TIMED_OUT:
            timed_out_names.append(name)
        elif reason.status is DropStatus.NOT_STARTED:
            not_started_names.append(name)
        else:
            outcome = "failed, and was dropped"
            if reason.status is DropStatus.SKIPPED:
                outcome = "was skipped"
            notes.append(f"Member {name!r} of stage {stage_name!r} {outcome}: {reason.message}")

    measures = []
    if schedule.skips_search:
        measures.append("skipped the feature search")
    shortened_names = {name for name, _ in schedule.size_limits} - set(schedule.dropped_members)
    if shortened_names:
        measures.append(f"stopped {format_values(sorted(shortened_names))} early")
    if timed_out_names:
        measures.append(f"dropped {format_values(timed_out_names)}")
    if not_started_names:
        measures.append(f"did not start {format_values(not_started_names, 3)}")
    if measures:
        notes.append(f"To meet the time limit, stage {stage_name!r} {'; '.join(measures)}.")
    return notes
