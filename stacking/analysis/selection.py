"""Term selection: stepwise search, stability selection and a search for interactions.

These functions read the whole table, so a score of their selection on that table is optimistically
biased. For nested cross-validation, put `Stepwise` in a stage's `prepare`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from stacking.core.threads import limit_native_threads
from stacking.encoders.stepwise import StepwiseSearch, Term
from stacking.learners.base import LabelledData
from stacking.scoring.metrics import get_metric
from stacking.steps.stage import Stage
from stacking.tables.column_names import LINE_COLUMN, match_column_names
from stacking.tables.conversion import Table, to_polars
from stacking.tables.matrix import describe_columns, to_matrix

_INTERACTION_TRAINING_FRACTION = 0.8


class _Split(NamedTuple):
    training: StepwiseSearch
    validation: StepwiseSearch


def build_stepwise_search(
    table: Table, target: str, columns: Sequence[str] | None = None
) -> StepwiseSearch:
    """Return a search over `columns`, or all but `target`, on the rows that have a label."""
    required_names = [target, *(columns or ())]
    rows = match_column_names(to_polars(table), required_names, "The table", "which was named")
    rows = rows.drop_nulls(target)
    features = rows.select(columns) if columns else rows.drop(target, LINE_COLUMN, strict=False)
    stage = Stage("terms", target)
    objective = stage.infer_objective(rows)
    y, weight = stage.build_labels(rows, objective)
    x = to_matrix(features, describe_columns(features))
    data = LabelledData(x=x, y=y, weight=weight, group=np.arange(len(rows)))
    return StepwiseSearch.from_data(data, objective)


def stepwise(
    table: Table,
    target: str,
    penalties: Iterable[float] = (1.0,),
    *,
    share: float = 0.8,
    cost: tuple[float, float] = (1, 1),
    seed: int = 0,
) -> pl.DataFrame:
    """Run a stepwise search for each penalty, and return the selections by validation loss.

    The search minimises −log L + penalty × the column count. The `loss` is the mean cost minus the
    AUC for a binary target, and the mean squared error for a numeric one.

    Parameters
    ----------
    table
        The target and the candidate columns.
    target
        A binary or numeric column.
    penalties
        The penalties per selected column. A penalty of 1 corresponds to the AIC.
    share
        The fraction of rows to train on. The others are the validation rows.
    cost
        The costs of a false negative and of a false positive.
    seed
        The seed of the split.
    """
    (split,) = _draw_splits(build_stepwise_search(table, target), 1, share, seed)
    records = []
    with limit_native_threads():
        for penalty in penalties:
            terms = split.training.select_terms(penalty)
            loss = sum(_compute_losses(split, terms, cost))
            records.append((float(penalty), loss, [name for (name,) in terms]))
    schema = {"penalty": pl.Float64(), "loss": pl.Float64(), "columns": pl.List(pl.String)}
    result = pl.DataFrame(records, schema, orient="row")
    return result.sort("loss", "penalty", descending=[False, True])


def stability_selection(
    table: Table,
    target: str,
    penalty: float,
    *,
    samples: int = 100,
    share: float = 0.2,
    seed: int = 0,
) -> pl.DataFrame:
    """Return the fraction of random subsamples in which the stepwise search selects each column.

    Parameters
    ----------
    table
        The target and the candidate columns.
    target
        A binary or numeric column.
    penalty
        The penalty per selected column, as in `stepwise`.
    samples
        The number of subsamples.
    share
        The fraction of rows in each subsample.
    seed
        The seed of the subsamples.
    """
    search = build_stepwise_search(table, target)
    selection_counts: Counter[Term] = Counter()
    with limit_native_threads():
        for split in _draw_splits(search, samples, share, seed):
            selection_counts.update(split.training.select_terms(penalty))
    records = [(term[0], selection_counts[term] / samples) for term in search.columns]
    result = pl.DataFrame(records, ["column", "frequency"], orient="row")
    return result.sort("frequency", descending=True, maintain_order=True)


def search_interactions(
    table: Table,
    target: str,
    columns: Sequence[str],
    *,
    repeats: int = 20,
    cost: tuple[float, float] = (1, 1),
    seed: int = 0,
) -> pl.DataFrame:
    """Add pairwise interactions by forward selection, and return the loss after each one.

    A pair has two numeric or two categorical columns. The loss is that of `stepwise`. For a binary
    target, the search continues while both the cost and the AUC improve.

    Parameters
    ----------
    table
        The rows to search on.
    target
        A binary or numeric column.
    columns
        The main effects, which are always in the model.
    repeats
        The number of random 80:20 splits that losses are averaged over.
    cost
        The costs of a false negative and of a false positive.
    seed
        The seed of the splits.
    """
    search = build_stepwise_search(table, target, columns)
    splits = _draw_splits(search, repeats, _INTERACTION_TRAINING_FRACTION, seed)
    schema = to_polars(table).schema
    candidate_pairs: list[Term] = [
        (left, right)
        for left, right in combinations(columns, 2)
        if (schema[left] == pl.String) == (schema[right] == pl.String)
    ]

    def compute_mean_losses(terms: Sequence[Term]) -> np.ndarray:
        return np.mean([_compute_losses(split, terms, cost) for split in splits], axis=0)

    selected_terms = search.columns
    with limit_native_threads():
        current_losses = compute_mean_losses(selected_terms)
        records = [("(main effects)", float(current_losses.sum()))]
        while candidate_pairs:
            losses = [compute_mean_losses([*selected_terms, pair]) for pair in candidate_pairs]
            best_index = int(np.argmin(np.sum(losses, axis=1)))
            if not (losses[best_index] < current_losses).all():
                break
            current_losses = losses[best_index]
            selected_terms.append(candidate_pairs.pop(best_index))
            records.append((" × ".join(selected_terms[-1]), float(current_losses.sum())))
    return pl.DataFrame(records, ["added", "loss"], orient="row")


def _draw_splits(
    search: StepwiseSearch, split_count: int, training_fraction: float, seed: int
) -> list[_Split]:
    splitter_class = StratifiedShuffleSplit if search.objective.is_classification else ShuffleSplit
    splitter = splitter_class(split_count, train_size=training_fraction, random_state=seed)
    return [
        _Split(search.take_rows(training_rows), search.take_rows(validation_rows))
        for training_rows, validation_rows in splitter.split(search.y, search.y)
    ]


def _compute_losses(
    split: _Split, terms: Sequence[Term], costs: tuple[float, float]
) -> list[float]:
    """Return the validation cost and negated AUC, or for regression the mean squared error."""
    y_true = split.validation.y
    y_pred = split.validation.predict(split.training.fit(terms).coefficients)
    weight = np.ones(len(y_true))
    if not split.training.objective.is_classification:
        return [get_metric("mse")(y_true, y_pred, weight)]
    false_negative_cost, false_positive_cost = costs
    threshold = false_positive_cost / sum(costs)
    cost_metric = get_metric(f"cost:{false_negative_cost}:{false_positive_cost}")
    mean_cost = cost_metric(y_true, y_pred > threshold, weight)
    return [mean_cost, -get_metric("auc")(y_true, y_pred, weight)]
