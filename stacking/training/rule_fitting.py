"""Fitting the steps that have no learners: rules, and `Repeat`."""

import numpy as np
import polars as pl

from stacking.core.threads import map_in_threads
from stacking.splitting.folds import FoldSet
from stacking.steps.base import Rule
from stacking.steps.changes.repeat import Repeat
from stacking.training.dataset import TrainingDataset
from stacking.training.fold_plan import PredictionKey
from stacking.training.step_outputs import StepOutputs


def fit_rule(
    rule: Rule, visible_folds: FoldSet, dataset: TrainingDataset, outputs: StepOutputs
) -> None:
    """Fit `rule` on the inner predictions of `visible_folds`, and add it to `outputs`."""
    fold_plan = dataset.fold_plan
    if rule.learns:
        inner_folds = fold_plan.get_inner_folds(rule.name, visible_folds)
        training_table = select_rule_inputs(rule, outputs.build_table(visible_folds))
    else:
        # It gets a table without rows. Only `scored_folds` have every column that it reads.
        inner_folds = ()
        scoring_folds = next(iter(fold_plan.scored_folds))
        training_table = select_rule_inputs(rule, outputs.build_table(scoring_folds))
    inner_rows = fold_plan.assignment.get_row_indices(inner_folds)
    state = rule.learn(training_table[inner_rows], dataset.scorer.take_rows(inner_rows))

    keys = fold_plan.get_keys(rule.name, visible_folds)
    for key in keys:
        outputs.states[key][rule.name] = state
    rows = fold_plan.assignment.get_row_indices(key.fold for key in keys if key.fold is not None)
    if len(rows):
        table = select_rule_inputs(rule, outputs.build_table(visible_folds))
        outputs.add_column(visible_folds, rule.name, rows, rule.apply(state, table[rows]))


def fit_repeat(
    repeat: Repeat,
    visible_folds: FoldSet,
    dataset: TrainingDataset,
    outputs: StepOutputs,
    thread_count: int,
) -> None:
    """Select the round count on the inner folds of `visible_folds`, and add it to `outputs`."""
    fold_plan = dataset.fold_plan
    inner_folds = fold_plan.get_inner_folds(repeat.name, visible_folds)
    inner_keys = [PredictionKey(visible_folds, fold) for fold in inner_folds]
    keys = list(dict.fromkeys([*inner_keys, *fold_plan.get_keys(repeat.name, visible_folds)]))
    rows_by_key = {
        key: fold_plan.assignment.get_row_indices([key.fold])
        for key in keys
        if key.fold is not None
    }
    table = outputs.build_table(visible_folds).select(*dict.fromkeys(repeat.reads))

    def run_rounds(key: PredictionKey) -> list[pl.Series]:
        rows = rows_by_key[key]
        repredict = dataset.predictor.make_repredict_callback(
            dataset.inputs[rows], [outputs.states[key]]
        )
        return repeat.run_rounds(table[rows], repredict, repeat.rounds)

    rounds_by_fold = map_in_threads(run_rounds, list(rows_by_key), thread_count)
    inner_rounds = zip(*rounds_by_fold[: len(inner_keys)], strict=True)
    inner_rows = np.concatenate([rows_by_key[key] for key in inner_keys])
    round_count = repeat.select_round_count(
        [pl.concat(columns) for columns in inner_rounds], dataset.scorer.take_rows(inner_rows)
    )
    predictions = pl.concat(rounds[round_count - 1] for rounds in rounds_by_fold)
    all_rows = np.concatenate(list(rows_by_key.values()))
    outputs.add_column(visible_folds, repeat.name, all_rows, predictions)
    for key in keys:
        outputs.states[key][repeat.name] = round_count


def select_rule_inputs(rule: Rule, table: pl.DataFrame) -> pl.DataFrame:
    """Return the columns that `rule` reads, or all of them if it names none."""
    names = set(rule.reads)
    return table.select(name for name in table.columns if name in names) if names else table
