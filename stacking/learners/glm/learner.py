"""The GLM that actuaries build: banded factors by default, or the terms of a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stacking.core.errors import StackingError, build_missing_column_error
from stacking.learners.base import Capabilities, FitContext
from stacking.learners.glm.factors import FactorData, encode_factor, parse_base_value
from stacking.learners.glm.fitting import fit_glm
from stacking.learners.glm.formula import FactorSpec, TermSpec, parse_formula
from stacking.learners.glm.model import GLMModel
from stacking.learners.glm.terms import GLMTerm
from stacking.learners.validation import check_positive_integer
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

# An automatic band or level needs the share of the weight that has this many claims on average.
_MIN_BAND_EVENT_COUNT = 20
_MIN_LEVEL_EVENT_COUNT = 3
_BAND_SHARE_BOUNDS = (0.002, 0.2)
_MAX_LEVEL_SHARE = 0.05
# The number of candidate bands of one factor, and of all factors together.
_QUANTILE_COUNT_BOUNDS = (4, 32)
_TOTAL_QUANTILE_COUNT = 800
# The information matrix is dense, and is inverted repeatedly.
_MAX_PARAMETER_COUNT = 4000


@storable
@dataclass(frozen=True)
class GLM:
    """A GLM whose numeric factors are banded, or whose terms a formula states.

    An automatic numeric factor gets bands with round edges, smoothed between neighbours. The levels
    of an automatic category are shrunk towards their mean, and the thinnest are merged. Each fit
    chooses these from its own training rows. All other terms are unpenalised.

    A stack with a GLM stage predicts from one fit on all rows, which `tariff_table` and
    `glm_coefficient_table` describe.

    Parameters
    ----------
    formula
        The terms, as in "bands(age, [25, 40]) * region + bs(power, df=4) + offset(log(discount))".
        A column by itself is a slope or a category. A dot stands for all features that the formula
        does not name, each automatic. The text is parsed, and never evaluated.
    base_levels
        By column, the level or the number at which its relativity is 1. The default is the level or
        band with the most exposure, or the median for a slope or a spline.
    max_bands
        The maximum number of bands of an automatic numeric factor.
    """

    formula: str = "."
    base_levels: Mapping[str, str | float] = field(default_factory=dict)
    max_bands: int = 12
    name = "glm"
    size = 1
    watches = False
    capabilities = Capabilities(is_cheap=True)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        if objective.kind in ("multiclass", "absolute", "plan"):
            raise StackingError(
                f"GLM does not support objective={objective.kind!r}. Use Linear, without a formula."
            )
        if not isinstance(self.formula, str) or not isinstance(self.base_levels, Mapping):
            raise StackingError(
                f"{self!r} needs a string for `formula`, and a dictionary for `base_levels`."
            )
        check_positive_integer(self, "max_bands", self.max_bands)
        columns = {column.name: column for column in x.columns}
        for name, base_level in self.base_levels.items():
            if name not in columns:
                raise build_missing_column_error(name, x.names, "The GLM", "which has a base level")
            parse_base_value(columns[name], base_level)
        for term in self._parse_formula(x):
            _check_term(term, columns)

    def fit(self, training: FitContext) -> GLMModel:
        term_specs = self._parse_formula(training.data.x)
        factors = self._collect_factor_data(training, term_specs)
        terms = _encode_terms(term_specs, factors)
        automatic = {spec.column: data for spec, data in factors.items() if spec.kind == "auto"}
        return fit_glm(terms, training, automatic, self.max_bands)

    def _parse_formula(self, x: FeatureMatrix) -> list[TermSpec]:
        dense_names = [column.name for column in x.columns if not column.sparse_width]
        return parse_formula(self.formula, dense_names)

    def _collect_factor_data(
        self, training: FitContext, term_specs: Sequence[TermSpec]
    ) -> dict[FactorSpec, FactorData]:
        data = training.data
        specs = [term[0] for term in term_specs if len(term) == 1]
        event_share = 1 / _count_events(training)
        band_share = np.clip(_MIN_BAND_EVENT_COUNT * event_share, *_BAND_SHARE_BOUNDS)
        level_share = min(_MIN_LEVEL_EVENT_COUNT * event_share, _MAX_LEVEL_SHARE)
        quantile_count = _TOTAL_QUANTILE_COUNT // max(len(specs), 1)
        factors = {}
        for spec in specs:
            index = data.x.names.index(spec.column)
            column = data.x.columns[index]
            base_level = self.base_levels.get(spec.column)
            factors[spec] = FactorData(
                spec=spec,
                column=column,
                values=np.ascontiguousarray(data.x.values[:, index]),
                weight=data.weight,
                base_value=None if base_level is None else parse_base_value(column, base_level),
                min_band_weight=band_share * data.weight.sum(),
                min_level_weight=level_share * data.weight.sum(),
                quantile_count=int(np.clip(quantile_count, *_QUANTILE_COUNT_BOUNDS)),
            )
        return factors


def _count_events(training: FitContext) -> int:
    """Return the number of rows that limits the model's precision, such as those with a claim."""
    y = training.data.y
    if training.objective.has_identity_link:
        return len(y)
    positive_count = int((y > 0).sum())
    if training.objective.is_classification:
        return max(1, min(positive_count, len(y) - positive_count))
    return max(1, positive_count)


def _check_term(term: TermSpec, columns: Mapping[str, ColumnSpec]) -> None:
    label = ":".join(spec.label for spec in term)
    continuous_count = 0
    for spec in term:
        column = columns[spec.column]
        if spec.needs_numbers and column.levels is not None:
            raise StackingError(
                f"The term {spec.label!r} needs numbers, but {spec.column!r} is categorical. "
                "Write the column by itself."
            )
        if column.monotone_constraint and (len(term) > 1 or spec.kind == "offset"):
            raise StackingError(
                f"The GLM cannot keep {spec.column!r} monotone in the term {label!r}. Remove that "
                "term, or remove the column from `rising` and `falling`."
            )
        continuous_count += column.levels is None and spec.kind in ("plain", "spline")
    if continuous_count > 1:
        raise StackingError(
            f"The interaction {label!r} has two continuous factors. Put one in bands() or C()."
        )


def _encode_terms(
    term_specs: Sequence[TermSpec], factors: Mapping[FactorSpec, FactorData]
) -> list[GLMTerm]:
    encodings = {spec: encode_factor(data) for spec, data in factors.items()}
    terms = []
    for specs in term_specs:
        ordered = sorted((encodings[spec] for spec in specs), key=lambda f: not f.is_continuous)
        term = GLMTerm(tuple(ordered), is_offset=specs[0].kind == "offset")
        if term.parameter_count or term.is_offset:
            terms.append(term)
    parameter_count = sum(term.parameter_count for term in terms)
    if parameter_count > _MAX_PARAMETER_COUNT:
        raise StackingError(
            f"The GLM has {parameter_count:,} parameters, and the limit is "
            f"{_MAX_PARAMETER_COUNT:,}. Give a `formula` with fewer factors or interactions."
        )
    return terms
