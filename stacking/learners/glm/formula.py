"""Parsing of GLM formulas. formulaic expands the operators, and no text is ever evaluated."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from stacking.core.errors import StackingError, build_missing_column_error

_EPOCH = date(1970, 1, 1)
_MAX_SPLINE_DEGREE = 3
_MAX_SPLINE_PARAMETER_COUNT = 100
_SYNTAX = (
    "Use COLUMN, C(COLUMN), auto(COLUMN), bands(COLUMN, [EDGE, ...]), bs(COLUMN, df=N), "
    "bs(COLUMN, knots=[...]), log(COLUMN), clip(COLUMN, LOWER, UPPER) or offset(log(COLUMN))."
)


@dataclass(frozen=True, kw_only=True)
class FactorSpec:
    """One operand of a formula: a column and its encoding.

    `kind` is "plain", "auto", "levels", "bands", "spline" or "offset". A plain factor is linear if
    its column is numeric. `breakpoints` are the edges of bands, or the inner knots of a spline.
    """

    label: str
    column: str
    kind: str = "plain"
    breakpoints: tuple[float, ...] = ()
    degree: int = _MAX_SPLINE_DEGREE
    parameter_count: int | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_logarithmic: bool = False

    @property
    def is_transformed(self) -> bool:
        return self.is_logarithmic or any(map(math.isfinite, self.bounds))

    @property
    def needs_numbers(self) -> bool:
        return self.is_transformed or self.kind in ("bands", "spline", "offset")


# One factor for a main effect or an offset, or two for an interaction.
TermSpec = tuple[FactorSpec, ...]


def parse_formula(formula: str, column_names: Sequence[str]) -> list[TermSpec]:
    """Return the terms of `formula`, with the main effects that its interactions imply first.

    A dot stands for `auto` of each of `column_names` that the formula does not name.

    >>> terms = parse_formula("bands(age, [25]):region + .", ["age", "region", "power"])
    >>> [":".join(factor.label for factor in term) for term in terms]
    ['bands(age, [25])', 'region', 'power', 'bands(age, [25]):region']
    """
    explicit_terms = _expand_operators(formula, ())
    named_columns = {factor.column for term in explicit_terms for factor in term}
    if missing_names := sorted(named_columns.difference(column_names)):
        purpose = "which `formula` names"
        raise build_missing_column_error(missing_names[0], column_names, "The GLM", purpose)
    automatic_factors = []
    for term in _expand_operators(formula, column_names):
        if term in explicit_terms:
            continue
        if len(term) > 1:
            raise StackingError(
                f"`formula` is {formula!r}, which has a dot in an interaction. Name its factors."
            )
        if term[0].column not in named_columns:
            automatic_factors.append(replace(term[0], kind="auto"))
    factors = dict.fromkeys(factor for term in explicit_terms for factor in term)
    interactions = [term for term in explicit_terms if len(term) > 1]
    return [*((factor,) for factor in [*factors, *automatic_factors]), *interactions]


def list_named_factors(formula: str) -> list[FactorSpec]:
    """Return the factors that `formula` names, without those that a dot stands for."""
    return list(dict.fromkeys(factor for term in _expand_operators(formula, ()) for factor in term))


def list_bare_column_names(formula: str) -> list[str]:
    """Return the columns that a valid `formula` names outside functions, even to subtract them.

    >>> list_bare_column_names(". + log(age) + region - `sum insured`")
    ['region', 'sum insured']
    """
    if formula == ".":
        return []
    from formulaic.parser.algos.tokenize import tokenize

    names = [token.token for token in tokenize(formula) if token.kind is token.Kind.NAME]
    return [name for name in names if name != "."]


def remove_offsets(formula: str) -> str:
    """Return a formula with the terms of `formula` and without its offsets.

    >>> remove_offsets("region + offset(log(discount))")
    'region + offset(log(discount)) - offset(log(discount)) - `discount`'
    """
    factors = list_named_factors(formula)
    estimated_columns = {factor.column for factor in factors if factor.kind != "offset"}
    for factor in factors:
        if factor.kind == "offset":
            formula += f" - {factor.label}"
            if factor.column not in estimated_columns:  # a dot would otherwise include it
                formula += f" - `{factor.column}`"
    return formula


def _expand_operators(formula: str, column_names: Sequence[str]) -> list[TermSpec]:
    """Return the terms without the intercept, where a dot stands for all of `column_names`."""
    # formulaic is slow to import, and the default formula does not need it.
    if formula == ".":
        return [(FactorSpec(label=name, column=name),) for name in column_names]
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=set())  # no left-hand side and no `|`
    context = {"__formulaic_variables_available__": list(column_names)}
    try:
        terms = list(parser.get_terms(formula, context=context).root)
    except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise StackingError(
            f"`formula` is {formula!r}, which cannot be parsed: {reason}. Write only its "
            "right-hand side, as in 'region + bands(age, [25, 40])'."
        ) from None
    if not any(str(term) == "1" for term in terms):
        raise StackingError(
            f"`formula` is {formula!r}, which has no intercept. Remove '- 1' or '+ 0'."
        )
    specs = [tuple(map(_parse_factor, term.factors)) for term in terms if str(term) != "1"]
    for spec in specs:
        _check_interaction(spec)
    return specs


def _check_interaction(term: TermSpec) -> None:
    label = ":".join(factor.label for factor in term)
    if len(term) > 2 or len({factor.column for factor in term}) < len(term):
        raise StackingError(
            f"`formula` has the term {label!r}. An interaction takes exactly two different columns."
        )
    if len(term) > 1 and any(factor.kind in ("auto", "offset") for factor in term):
        raise StackingError(
            f"`formula` has the term {label!r}, but an interaction cannot contain auto() or "
            "offset(). Give the edges, as in bands(age, [25, 40])."
        )


def _parse_factor(factor: Any) -> FactorSpec:
    from formulaic.utils.code import sanitize_variable_names

    label = factor.expr
    if factor.eval_method.value == "lookup":
        return FactorSpec(label=label, column=label)
    aliases: dict[str, str] = {}
    try:
        node = ast.parse(sanitize_variable_names(label, {}, aliases), mode="eval").body
        spec = _parse_call(node, label)
    except (SyntaxError, TypeError, ValueError, OverflowError) as error:
        reason = str(error) if isinstance(error, StackingError) else _SYNTAX
        raise StackingError(f"`formula` has the invalid term {label!r}. {reason}") from None
    return replace(spec, column=aliases.get(spec.column, spec.column))


def _parse_call(node: ast.expr, label: str) -> FactorSpec:
    """Return the factor of a column name, or of a known function of a factor and literals."""
    if isinstance(node, ast.Name):
        return FactorSpec(label=label, column=node.id)
    if not isinstance(node, ast.Call) or not node.args:
        raise StackingError(_SYNTAX)
    function_name = ast.unparse(node.func).removeprefix("np.")
    operand = _parse_call(node.args[0], label)
    accepts_operand = operand.kind == "plain" and (
        not operand.is_transformed
        or function_name == "offset"
        or (function_name == "log" and not operand.is_logarithmic)
    )
    if function_name not in _FUNCTIONS or not accepts_operand:
        raise StackingError(_SYNTAX)
    arguments = [ast.literal_eval(argument) for argument in node.args[1:]]
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
    return _FUNCTIONS[function_name](operand, *arguments, **keywords)


def _specify_bands(operand: FactorSpec, edges: Sequence[float | str]) -> FactorSpec:
    if not edges:
        raise StackingError("List at least one edge.")
    return replace(operand, kind="bands", breakpoints=_parse_breakpoints(edges))


def _specify_spline(
    operand: FactorSpec,
    df: int | None = None,
    knots: Sequence[float | str] = (),
    degree: int = _MAX_SPLINE_DEGREE,
) -> FactorSpec:
    if degree not in range(1, _MAX_SPLINE_DEGREE + 1):
        raise StackingError(f"`degree` is {degree!r}. Use 1, 2 or 3.")
    if df is not None and (knots or df not in range(degree, _MAX_SPLINE_PARAMETER_COUNT + 1)):
        raise StackingError(
            f"Give either `knots`, or a `df` from {degree} to {_MAX_SPLINE_PARAMETER_COUNT}."
        )
    return replace(
        operand,
        kind="spline",
        breakpoints=_parse_breakpoints(knots),
        degree=int(degree),
        parameter_count=None if df is None else int(df),
    )


def _specify_clip(
    operand: FactorSpec, lower: float | str | None = None, upper: float | str | None = None
) -> FactorSpec:
    lower = -math.inf if lower is None else parse_number(lower)
    upper = math.inf if upper is None else parse_number(upper)
    if lower >= upper:
        raise StackingError("Its lower bound must be below its upper bound.")
    return replace(operand, bounds=(lower, upper))


def _parse_breakpoints(values: Sequence[float | str]) -> tuple[float, ...]:
    if not isinstance(values, list | tuple):
        raise StackingError(f"It has {values!r} in place of a list, such as [25, 40].")
    numbers = [parse_number(value) for value in values]
    if numbers != sorted(set(numbers)):
        raise StackingError("List its edges or knots in increasing order, each once.")
    return tuple(numbers)


def parse_number(value: float | str) -> float:
    """Return a finite number, or an ISO date as days since 1970.

    >>> parse_number("2.5"), parse_number("1970-02-01")
    (2.5, 31.0)
    """
    try:
        number = float(value)
    except ValueError:
        return float((date.fromisoformat(str(value)) - _EPOCH).days)
    if not math.isfinite(number):
        raise StackingError(f"{value!r} is not a finite number. The outer bands are unbounded.")
    return number


_FUNCTIONS: dict[str, Any] = {
    "auto": lambda operand: replace(operand, kind="auto"),
    "C": lambda operand: replace(operand, kind="levels"),
    "log": lambda operand: replace(operand, is_logarithmic=True),
    "offset": lambda operand: replace(operand, kind="offset"),
    "bands": _specify_bands,
    "bs": _specify_spline,
    "clip": _specify_clip,
}
