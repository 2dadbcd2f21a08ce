"""Order the candidate members by their gain per CPU second, on TabArena's development splits.

The first run fits every candidate, which takes about half an hour of CPU time. Later runs read the
predictions from --store, and fit only the candidates whose settings are new.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from candidate_store import CandidateStore, DevelopmentTable
from scipy.special import expit
from tabarena_tables import Split, compute_elo, compute_error, read_published_errors, read_tasks

from stacking.ensembling.selection import select_ensemble
from stacking.recipes.portfolio_members import MEMBER_BUILDERS, TableShape
from stacking.scoring.metric_functions import compute_auc
from stacking.scoring.objectives import Objective

FIRST_MEMBER = "medium trees"
# No errors are published for the development splits. The published ones are carried over by
# assuming that these members are as good as those methods.
ANCHOR_MEMBERS = ("medium trees", "symmetric trees")
ANCHOR_METHODS = ["CatBoost (default)", "LightGBM (tuned)", "XGBoost (tuned)"]
# Wins are smoothed over this fraction of the strong methods' interquartile range of log errors.
SMOOTHING_FRACTION = 0.35
MIN_STRONG_ELO = 1200
# Added to each member's cost, so that a cheap member is not ranked first for a negligible gain.
FIXED_COST_SECONDS = 50


@dataclass(frozen=True)
class ErrorScorer:
    """A `SelectionScorer` of the loss, or of 1 − AUC for a binary table."""

    objective: Objective
    y: np.ndarray
    sign = -1

    def take_rows(self, rows: np.ndarray) -> ErrorScorer:
        return replace(self, y=self.y[rows])

    def compute_score(self, prediction: np.ndarray) -> float:
        if self.objective.kind == "binary":
            return 1 - compute_auc(self.y, prediction, np.ones(len(self.y)))
        return float(self.objective.compute_loss(self.y, prediction).mean())


@dataclass(frozen=True, kw_only=True)
class TableCandidates:
    """Each candidate's out-of-fold predictions, mean test predictions and CPU time on one table."""

    task: str
    scorer: ErrorScorer
    row_folds: np.ndarray
    y_test: np.ndarray
    out_of_fold: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    cpu_seconds: dict[str, float]
    published_log_errors: np.ndarray  # relative to those of `ANCHOR_METHODS`
    smoothing: float

    def compute_win_rate(self, names: Sequence[str]) -> float:
        """Return the fraction of the published methods that an ensemble of `names` beats."""
        predictions = [self.out_of_fold[name] for name in names]
        weights, _ = select_ensemble(predictions, self.scorer, self.row_folds)
        blended = np.average([self.test[name] for name in names], axis=0, weights=weights)
        anchor_error = np.mean([self._compute_error(self.test[name]) for name in ANCHOR_MEMBERS])
        log_error = np.log(self._compute_error(blended) / anchor_error)
        return float(expit((self.published_log_errors - log_error) / self.smoothing).mean())

    def _compute_error(self, prediction: np.ndarray) -> float:
        return compute_error(self.task, self.y_test, prediction)


def load_candidates(store: CandidateStore, table: DevelopmentTable) -> TableCandidates:
    shape = TableShape(
        row_count=table.row_count,
        column_count=table.column_count,
        output_count=len(table.objective.classes) if table.task == "multiclass" else 1,
    )
    fits = {
        name: store.get_predictions(table, build_member(shape))
        for name, build_member in MEMBER_BUILDERS.items()
    }
    published = read_published_errors()
    log_errors = np.log(published.loc[table.name].dropna())
    is_strong = compute_elo(published)[log_errors.index] > MIN_STRONG_ELO
    lower_quartile, upper_quartile = log_errors[is_strong].quantile([0.25, 0.75])
    labels = [fold.validation.y for fold in table.folds]
    return TableCandidates(
        task=table.task,
        scorer=ErrorScorer(table.objective, np.concatenate(labels)),
        row_folds=np.repeat(range(len(labels)), list(map(len, labels))),
        y_test=table.folds[0].test.y,
        out_of_fold={name: np.concatenate([fit.validation for fit in fits[name]]) for name in fits},
        test={name: np.mean([fit.test for fit in fits[name]], axis=0) for name in fits},
        cpu_seconds={name: sum(fit.cpu_seconds for fit in fits[name]) for name in fits},
        published_log_errors=(log_errors - log_errors[ANCHOR_METHODS].mean()).to_numpy(),
        smoothing=SMOOTHING_FRACTION * (upper_quartile - lower_quartile),
    )


def rank_members(tables: Sequence[TableCandidates]) -> pl.DataFrame:
    """Add one member at a time: the one that raises the mean win rate most for its cost."""
    costs = {name: sum(table.cpu_seconds[name] for table in tables) for name in MEMBER_BUILDERS}
    selected: list[str] = []
    win_rate = 0.0
    records = []
    candidates = [FIRST_MEMBER]
    while candidates:
        win_rates = {
            name: np.mean([table.compute_win_rate([*selected, name]) for table in tables])
            for name in candidates
        }
        gains = {
            name: (win_rates[name] - win_rate) / (costs[name] + FIXED_COST_SECONDS)
            for name in candidates
        }
        name = max(gains, key=gains.__getitem__)
        selected.append(name)
        win_rate = win_rates[name]
        records.append({"member": name, "win_rate": win_rate, "cpu_seconds": costs[name]})
        candidates = [name for name in MEMBER_BUILDERS if name not in selected]
    return pl.DataFrame(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--repeats", type=int, nargs="+", default=[1], choices=[1, 2])
    parser.add_argument("--tables", nargs="+", default=list(read_tasks()), metavar="NAME")
    arguments = parser.parse_args()
    store = CandidateStore(arguments.store)
    tables = [
        load_candidates(store, store.get_table(name, Split(repeat, fold=0)))
        for repeat in arguments.repeats
        for name in arguments.tables
    ]
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(rank_members(tables))


if __name__ == "__main__":
    main()
