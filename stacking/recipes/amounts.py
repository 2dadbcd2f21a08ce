"""Claim × amount: the probability or frequency of a claim, times its size."""

from dataclasses import replace
from typing import Any

import polars as pl

from stacking.core.errors import StackingError
from stacking.features import expressions
from stacking.learners.glm.formula import remove_offsets
from stacking.recipes.kit import Kit
from stacking.scoring.metrics import Metric, get_metric
from stacking.stacks.stack import Stack, build_stack
from stacking.steps.base import Step
from stacking.steps.calibration import Rescale
from stacking.steps.formula import Formula
from stacking.steps.select import Select


def claim_amount(
    target: str,
    task: str = "amount",
    kit: Kit | None = None,
    *,
    exposure: str | None = None,
    count: str | None = None,
    cap: float | None = None,
    negatives: bool = False,
    severity_formula: str | None = None,
    **stack_options: Any,
) -> Stack:
    """Build a stack that selects between claim × amount and a direct Tweedie or Poisson stage.

    Each candidate is rescaled on inner folds to match the observed total. If the only learner is a
    `GLM`, the stack is a tariff instead: frequency × severity × a loading, with nothing selected.

    Parameters
    ----------
    target
        The column with the amount or count, which is mostly zero.
    task
        "amount" or "count".
    kit
        The recipe settings. The default is `Kit()`.
    exposure
        The column that predictions are proportional to, such as the policy duration.
    count
        The column with the number of claims. With it, the stages are frequency × severity.
    cap
        The value at which amounts are clipped in training. Rescaling redistributes the excess.
    negatives
        Whether to add stages for negative amounts, whose prediction is subtracted. In a tariff,
        they reduce the loading.
    severity_formula
        The formula of a tariff's severity stage. The default is the `GLM`'s, without its offsets.
    **stack_options
        Keyword arguments of `Stack`, such as `metric` and `folds`.
    """
    kit = kit or Kit()
    outcomes = [target, count] if count else [target]
    if kit.is_single_glm:
        tariff_steps = _build_tariff_steps(
            target,
            task,
            kit,
            exposure=exposure,
            count=count,
            cap=cap,
            negatives=negatives,
            severity_formula=severity_formula,
        )
        return build_stack(tariff_steps, {"outcomes": outcomes, "task": task}, stack_options)
    if severity_formula is not None:
        raise StackingError("`severity_formula` needs a `kit` with one GLM learner. Remove it.")
    default_objective = "poisson" if task == "count" else "tweedie"
    metric = get_metric(stack_options.get("metric") or default_objective)
    objective = default_objective
    if metric.objective and metric.objective.startswith("tweedie"):
        objective = metric.objective
    amount = expressions.clip_amount(target, cap)

    steps: list[Step] = []
    # A lean stack has one model: frequency × severity if there is a count, and else the direct one.
    if not (kit.lean and count):
        direct_name = kit.make_step_name(target, "direct")
        steps.append(kit.build_stage(direct_name, amount, objective, exposure=exposure))
    if count or not kit.lean:
        size_kit = kit.with_cheap_learners()
        steps += _build_two_part_steps(
            target, kit, size_kit, exposure=exposure, count=count, cap=cap
        )

    layers: dict[str, str] = {}
    if not kit.lean:
        selection_steps, scaled_names = _build_selection_steps(
            target, kit, amount=amount, objective=objective, exposure=exposure
        )
        steps += selection_steps
        two_part_label = "frequency × severity" if count else "claim × amount"
        layers = {
            "direct": scaled_names["direct"],
            two_part_label: scaled_names["staged"],
            "mean of the two": scaled_names["both"],
        }
    elif kit.compare_baseline:
        names = [kit.make_step_name(target, "constant"), steps[-1].name]
        steps.append(kit.build_constant_stage(names[0], amount, objective, exposure=exposure))
        steps.append(Select(kit.make_step_name(target, "chosen"), names))
    if kit.lean and cap is not None:
        loaded_name = kit.make_step_name(target, "loaded")
        steps.append(Rescale(loaded_name, steps[-1].name, target, positive=True))
    if negatives:
        steps += _build_refund_steps(
            target, kit, gross_name=steps[-1].name, metric=metric, exposure=exposure
        )
    defaults = {"outcomes": outcomes, "task": task, "layers": layers}
    return build_stack(steps, defaults, stack_options)


def _build_tariff_steps(
    target: str,
    task: str,
    kit: Kit,
    *,
    exposure: str | None,
    count: str | None,
    cap: float | None,
    negatives: bool,
    severity_formula: str | None,
) -> list[Step]:
    """Build the GLM of a count, or those of frequency and severity, and then the loading."""
    steps: list[Step]
    if task == "count" and not count:
        name = kit.make_step_name(target, "direct")
        clipped_count = expressions.clip_amount(target, cap)
        steps = [kit.build_stage(name, clipped_count, "poisson", exposure=exposure)]
        if cap is None and not negatives:  # a Poisson GLM already matches the observed total
            return steps
    else:
        (glm,) = kit.learners
        if severity_formula is None:  # an offset in both stages would apply twice
            severity_formula = remove_offsets(glm.formula)
        size_kit = replace(kit, learners=[replace(glm, formula=severity_formula)])
        steps = _build_two_part_steps(
            target, kit, size_kit, exposure=exposure, count=count, cap=cap
        )
    loaded_name = kit.make_step_name(target, "loaded")
    # A second Rescale for refunds would also correct the first one's error in each fold.
    return [*steps, Rescale(loaded_name, steps[-1].name, target, positive=not negatives)]


def _build_two_part_steps(
    target: str,
    kit: Kit,
    size_kit: Kit,
    *,
    exposure: str | None,
    count: str | None,
    cap: float | None,
) -> list[Step]:
    """Build the claim stage, the size stage, and their product."""
    claim_name = kit.make_step_name(target, "claim")
    size_name = kit.make_step_name(target, "size")
    has_claim = expressions.is_positive(target)
    if count:
        claim_target = expressions.count_paid_claims(target, count)
        size_target = expressions.compute_severity(target, count, cap)
        size_weight = expressions.clip_min_one(count)
    else:
        claim_target = has_claim
        size_target = expressions.clip_amount(target, cap)
        size_weight = None
    # With exposure, the claim indicator is modelled as a rate, so that it scales with exposure.
    # A tariff needs the log link in any case.
    claim_objective = "poisson" if exposure or count or kit.is_single_glm else "binary"
    product = expressions.multiply_columns(claim_name, size_name)
    return [
        kit.build_stage(claim_name, claim_target, claim_objective, exposure=exposure),
        size_kit.build_stage(size_name, size_target, "gamma", rows=has_claim, weight=size_weight),
        Formula(kit.make_step_name(target, "staged"), product),
    ]


def _build_selection_steps(
    target: str, kit: Kit, *, amount: pl.Expr, objective: str, exposure: str | None
) -> tuple[list[Step], dict[str, str]]:
    """Build the steps that rescale each candidate and select one.

    Also return the name of each candidate's rescaled step, by the suffix of the candidate's name.
    """
    # `Select` prefers the earlier candidates.
    suffixes = ("constant", "both", "staged", "direct")
    names = {suffix: kit.make_step_name(target, suffix) for suffix in suffixes}
    scaled_names = {suffix: kit.make_step_name(names[suffix], "scaled") for suffix in suffixes}
    steps: list[Step] = [
        Formula(names["both"], expressions.average_columns(names["staged"], names["direct"])),
        kit.build_constant_stage(names["constant"], amount, objective, exposure=exposure),
    ]
    for suffix in suffixes:
        steps.append(Rescale(scaled_names[suffix], names[suffix], target, positive=True))
    steps.append(Select(kit.make_step_name(target, "chosen"), list(scaled_names.values())))
    return steps, scaled_names


def _build_refund_steps(
    target: str, kit: Kit, *, gross_name: str, metric: Metric, exposure: str | None
) -> list[Step]:
    """Build the expected negative amount, and subtract it from the step `gross_name`."""
    probability_name = kit.make_step_name(target, "negative")
    size_name = kit.make_step_name(target, "negative_size")
    refund_name = kit.make_step_name(target, "refund")
    is_negative = expressions.is_negative(target)
    # The refund is subtracted, so its monotone constraints are reversed.
    refund_kit = replace(kit.with_cheap_learners(), rising=kit.falling, falling=kit.rising)
    objective = "poisson" if exposure else "binary"
    if metric.is_deviance:
        net_amount = expressions.subtract_at_most_half(gross_name, refund_name)
    else:
        net_amount = expressions.subtract_columns(gross_name, refund_name)
    size_target = expressions.negate_column(target)
    return [
        refund_kit.build_stage(probability_name, is_negative, objective, exposure=exposure),
        refund_kit.build_stage(size_name, size_target, "gamma", rows=is_negative),
        Formula(refund_name, expressions.multiply_columns(probability_name, size_name)),
        Formula(kit.make_step_name(target, "net"), net_amount),
    ]
