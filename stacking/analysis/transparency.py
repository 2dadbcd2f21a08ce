"""The cost of transparency: what a boosted model gains over a tariff, and in which terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from stacking.analysis.binning import Bins, assign_bins
from stacking.analysis.evaluation import Evaluation, to_evaluation
from stacking.core.errors import StackingError
from stacking.core.formatting import format_lift, format_value
from stacking.scoring.objectives import EPSILON
from stacking.stacks.model import Model

TOTAL_TERM = "(total)"
_MAX_TERM_COUNT = 10
_MAX_NAMED_TERM_COUNT = 3
_MIN_SIGNIFICANT_Z_SCORE = 2
_MAX_PAIRED_FACTOR_COUNT = 20
_BACKFITTING_PASS_COUNT = 2
# A cell of few rows would also absorb the differences that other terms cause.
_MIN_ROW_COUNT_PER_CELL = 30
_MIN_BIN_COUNT = 3
_MAX_BIN_COUNT = 10
_SCHEMA = {
    "term": pl.String,
    "kind": pl.String,
    "tariff_score": pl.Float64,
    "score": pl.Float64,
    "lift": pl.Float64,
    "lift_se": pl.Float64,
    "largest_gap": pl.String,
    "correction": pl.Float64,
}


@dataclass(frozen=True, eq=False)
class _Term:
    """A factor or a pair of factors, whose bins are the cells of a correction."""

    bins_by_name: Mapping[str, Bins]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(bins.labels) for bins in self.bins_by_name.values())

    def compute_cell_indices(self) -> np.ndarray:
        indices = [bins.indices for bins in self.bins_by_name.values()]
        return np.asarray(np.ravel_multi_index(indices, self.shape))

    def format_cell(self, cell_index: int) -> str:
        bin_indices = np.unravel_index(cell_index, self.shape)
        return ", ".join(
            f"{name} {bins.labels[index]}"
            for (name, bins), index in zip(self.bins_by_name.items(), bin_indices, strict=True)
        )


@dataclass(frozen=True, eq=False)
class _Corrector:
    """Moves predictions towards the boosted model's, without reading a label."""

    evaluation: Evaluation
    boosted: np.ndarray

    def correct(self, prediction: np.ndarray, term: _Term | None = None) -> np.ndarray:
        """Scale `prediction` to the boosted total in each cell of `term`, or else overall."""
        scored = self.evaluation.scored
        # The predictions of other folds depend on this fold's labels, so folds are kept apart.
        indices = scored.fold.astype(np.int64)
        if term is not None:
            indices = indices * np.prod(term.shape) + term.compute_cell_indices()
        boosted_totals, totals = self.sum_by_cell(prediction, indices)
        return prediction * (boosted_totals / totals)[indices]

    def sum_by_cell(
        self, prediction: np.ndarray, indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the positive totals of the boosted model and of `prediction` in each cell."""
        weight = self.evaluation.scored.scorer.weight
        return (
            np.bincount(indices, weight * self.boosted).clip(EPSILON),
            np.bincount(indices, weight * prediction).clip(EPSILON),
        )

    def compute_signed_score(self, prediction: np.ndarray) -> float:
        return self.evaluation.scored.scorer.compute_signed_score([pl.Series(prediction)])


def compute_transparency_cost(model: Model, boosted: Model) -> pl.DataFrame:
    """Compare a tariff with a boosted model, and list the terms in which the tariff loses most.

    The first row, "(total)", has both nested scores and the boosted model's `lift` over the
    tariff, with its paired standard error. Each of up to ten further rows has the lift from
    correcting the tariff towards the boosted model in one factor, or in one interaction after
    all factors are corrected. `largest_gap` names the cell in which the two differ most,
    and `correction` is that cell's multiplier.

    Parameters
    ----------
    model
        A fitted tariff.
    boosted
        The result of `fit_boosted_model`, or another model that was fitted on the same folds.
    """
    evaluation = to_evaluation(model)
    return compare_with_boosted(evaluation, _get_boosted_predictions(model, boosted))


def _get_boosted_predictions(model: Model, boosted: Model) -> pl.Series:
    """Return the out-of-fold predictions of `boosted`, which must have the folds of `model`."""
    result = model.training_result
    boosted_result = boosted.training_result
    if not (
        np.array_equal(result.source_rows, boosted_result.source_rows)
        and np.array_equal(result.fold, boosted_result.fold)
        and np.array_equal(result.scorer.truths, boosted_result.scorer.truths, equal_nan=True)
    ):
        raise StackingError(
            "`boosted` has other rows, labels or folds than `model`. "
            "Pass the result of fit_boosted_model(model)."
        )
    return boosted_result.scored.raw_predictions[0]


def compare_with_boosted(evaluation: Evaluation, boosted: pl.Series) -> pl.DataFrame:
    """Return the table of `compute_transparency_cost`, given `boosted` predictions of the rows."""
    scorer = evaluation.scored.scorer
    if not evaluation.has_claims:
        raise StackingError(
            f"The target {scorer.targets[0].name!r} has the task {scorer.targets[0].task!r}. "
            "The cost of transparency needs one count or amount."
        )
    tariff = evaluation.scored.raw_predictions[0]
    total_lift = scorer.compute_difference([boosted], [tariff])
    total_record = {
        "term": TOTAL_TERM,
        "kind": "boosted model",
        "tariff_score": scorer.compute_score([tariff]),
        "score": scorer.compute_score([boosted]),
        "lift": total_lift.value,
        "lift_se": total_lift.standard_error,
    }
    corrector = _Corrector(evaluation, boosted.to_numpy())
    candidates = _rank_terms(corrector, corrector.correct(tariff.to_numpy()))
    term_records = [_measure_term(corrector, term, start) for term, start in candidates]
    return pl.DataFrame([total_record, *term_records], _SCHEMA)


def describe_transparency_cost(table: pl.DataFrame, metric_name: str) -> list[str]:
    """Summarise a table from `compute_transparency_cost` in sentences."""
    total = table.row(0, named=True)
    if not abs(total["lift"]) > _MIN_SIGNIFICANT_Z_SCORE * total["lift_se"]:
        verdict = "The difference is not statistically significant."
    elif total["lift"] > 0:
        verdict = "The boosted model is significantly better."
    else:
        verdict = "The tariff is significantly better."
    comparison = (
        f"Cost of transparency ({metric_name}): tariff {format_value(total['tariff_score'])}, "
        f"boosted model {format_value(total['score'])}, lift "
        f"{format_lift(total['lift'], total['lift_se'])}. {verdict}"
    )
    terms = table[1:].filter(pl.col("lift") > _MIN_SIGNIFICANT_Z_SCORE * pl.col("lift_se"))["term"]
    if terms.is_empty():
        return [comparison, "The tariff has no significant loss in any factor or interaction."]
    names = ", ".join(terms[:_MAX_NAMED_TERM_COUNT])
    return [comparison, f"Of its significant losses, the tariff's largest are in {names}."]


def _rank_terms(corrector: _Corrector, tariff: np.ndarray) -> list[tuple[_Term, np.ndarray]]:
    """Return the terms with the largest positive lifts, each with the predictions it corrects."""
    evaluation = corrector.evaluation
    factors = evaluation.select_factors(None)
    factor_terms = [_Term({column.name: assign_bins(column)}) for column in factors]
    main_effects = tariff
    for term in factor_terms * _BACKFITTING_PASS_COUNT:
        main_effects = corrector.correct(main_effects, term)

    lifts = []
    for terms, start in ((factor_terms, tariff), (_build_pairs(corrector, factors), main_effects)):
        start_score = corrector.compute_signed_score(start)
        for term in terms:
            lift = corrector.compute_signed_score(corrector.correct(start, term)) - start_score
            if lift > 0:
                lifts.append((lift, term, start))
    lifts.sort(key=lambda item: -item[0])
    return [(term, start) for _, term, start in lifts[:_MAX_TERM_COUNT]]


def _build_pairs(corrector: _Corrector, factors: pl.DataFrame) -> list[_Term]:
    """Return the pairs among the factors in which the boosted model varies most."""
    evaluation = corrector.evaluation
    fold = evaluation.scored.fold
    cell_count = len(fold) / len(np.unique(fold)) / _MIN_ROW_COUNT_PER_CELL
    bin_count = int(np.clip(np.sqrt(cell_count), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    bins_by_name = {
        column.name: assign_bins(column, bin_count, 2 * bin_count) for column in factors
    }
    exposure = evaluation.scored.scorer.exposure
    if exposure is None:
        exposure = np.ones(len(fold))

    def compute_variation(name: str) -> float:
        totals, exposures = corrector.sum_by_cell(exposure, bins_by_name[name].indices)
        return float(np.sum(totals**2 / exposures))

    paired_names = sorted(bins_by_name, key=compute_variation)[-_MAX_PAIRED_FACTOR_COUNT:]
    items = [item for item in bins_by_name.items() if item[0] in paired_names]
    return [_Term(dict(pair)) for pair in combinations(items, 2)]


def _measure_term(corrector: _Corrector, term: _Term, start: np.ndarray) -> dict[str, object]:
    scorer = corrector.evaluation.scored.scorer
    corrected = pl.Series(corrector.correct(start, term))
    lift = scorer.compute_difference([corrected], [pl.Series(start)])
    cell_indices = term.compute_cell_indices()
    boosted_totals, start_totals = corrector.sum_by_cell(start, cell_indices)
    gaps = (boosted_totals - start_totals) * np.log(boosted_totals / start_totals)
    cell_index = int(gaps.argmax())
    return {
        "term": " × ".join(term.bins_by_name),
        "kind": "factor" if len(term.bins_by_name) == 1 else "interaction",
        "lift": lift.value,
        "lift_se": lift.standard_error,
        "largest_gap": term.format_cell(cell_index),
        "correction": boosted_totals[cell_index] / start_totals[cell_index],
    }
