"""Re-application: a step that feeds decisions back in as inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.scoring.predictions import OutputKind, infer_output_kind
from stacking.scoring.scorer import Scorer
from stacking.scoring.selection import select_by_standard_error_rule
from stacking.serialization.registry import storable
from stacking.steps.base import RepredictCallback, Step, StepInputs
from stacking.tables.categories import normalise_categories


@storable
@dataclass(frozen=True)
class Repeat(Step):
    """A step that writes a decision back into the inputs and applies the same fitted steps again.

    Only the rows that changed are predicted again. A row stops when it would return to values
    that it has had before.

    Parameters
    ----------
    name
        The name of its prediction column.
    of
        The step that makes the decision.
    write
        The input column that receives each decided target, by the target's name.
    rounds
        The maximum number of rounds. The inner folds select a number from 1 to this.
    """

    of: str
    write: Mapping[str, str]
    rounds: int = 3
    decides = True

    def __post_init__(self) -> None:
        if self.rounds < 1:
            raise StackingError(f"Repeat {self.name!r} has rounds={self.rounds}. Give 1 or more.")
        if not self.write:
            raise StackingError(f"Repeat {self.name!r} needs at least one column in `write`.")

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.of, *self.write.values())

    @property
    def source_step(self) -> str:
        return self.of

    def run_rounds(
        self, table: pl.DataFrame, repredict: RepredictCallback, round_count: int
    ) -> list[pl.Series]:
        """Return the decisions after each of `round_count` rounds."""
        decisions = [table[self.of].alias(self.name)]
        previous_hashes = [_hash_rows(table.select(self.write.values()))]
        first_hashes = _hash_rows(self._to_input_columns(decisions[0]))
        active_rows = np.flatnonzero(first_hashes != previous_hashes[0])
        while len(decisions) < round_count:
            inputs = self._to_input_columns(decisions[-1])
            previous_hashes.append(_hash_rows(inputs))
            if len(active_rows):
                proposals = repredict(self.of, active_rows, inputs[active_rows])
            else:
                proposals = decisions[-1].clear()
            proposal_hashes = _hash_rows(self._to_input_columns(proposals))
            is_new = np.all(
                [proposal_hashes != hashes[active_rows] for hashes in previous_hashes], axis=0
            )
            active_rows = active_rows[is_new]
            source_indices = np.arange(len(table))
            source_indices[active_rows] = len(table) + np.flatnonzero(is_new)
            decisions.append(pl.concat([decisions[-1], proposals]).gather(source_indices))
        return decisions

    def select_round_count(self, decisions: Sequence[pl.Series], scorer: Scorer) -> int:
        """Return the fewest rounds whose `decisions` are within one standard error of the best."""
        candidates = [[column] * len(scorer.targets) for column in decisions]
        return 1 + select_by_standard_error_rule(candidates, scorer, margin=1.0)

    def merge(self, states: Sequence[int]) -> int:
        return median_low(states)

    def predict_columns(self, state: int, inputs: StepInputs) -> list[pl.Series]:
        return self.run_rounds(inputs.table, inputs.repredict, state)[-1:]

    def _to_input_columns(self, decision: pl.Series) -> pl.DataFrame:
        is_plan = infer_output_kind(decision) is OutputKind.PLAN
        columns = {
            input_name: decision.struct[target_name] if is_plan else decision
            for target_name, input_name in self.write.items()
        }
        return pl.DataFrame(columns).cast(pl.String)


def _hash_rows(table: pl.DataFrame) -> np.ndarray:
    labels = normalise_categories(pl.all()).fill_null("")
    return table.select(pl.concat_str(labels, separator="\0").hash()).to_series().to_numpy()
