"""Recipes that predict their targets directly: one target, or several correlated ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from stacking.core.errors import StackingError
from stacking.features.expressions import apply_expm1, apply_log1p, clip_amount, invert_magnitude
from stacking.recipes.kit import Kit
from stacking.scoring.metrics import Metric, MetricLike, get_metric
from stacking.stacks.stack import Stack, build_stack
from stacking.steps.base import Rule, Step
from stacking.steps.calibration import Calibrate
from stacking.steps.decisions import Cutoff, CutPoints, MostLikely
from stacking.steps.formula import Formula
from stacking.steps.select import Select
from stacking.steps.stage import Stage


@dataclass(frozen=True, kw_only=True)
class _TargetSpec:
    """A target, with everything that determines its objective and its decision."""

    name: str
    task: str
    metric: Metric | None
    exposure: str | None

    @property
    def is_classification(self) -> bool:
        return self.task in ("binary", "multiclass")


def blend(
    target: str,
    task: str,
    kit: Kit | None = None,
    *,
    exposure: str | None = None,
    **stack_options: Any,
) -> Stack:
    """Build a stack with one stage that blends the learners of `kit`.

    Inner folds select the constant baseline instead, unless the blend is better by a standard
    error. Probabilities are then calibrated, and turned into labels if the metric reads labels.

    Parameters
    ----------
    target
        The column to predict.
    task
        "binary", "multiclass", "regression", "count" or "amount".
    kit
        The recipe settings. The default is `Kit()`.
    exposure
        The column that predictions are proportional to, such as the policy duration.
    **stack_options
        Keyword arguments of `Stack`, such as `folds`. `metric` also sets the stage's objective
        and the decision.
    """
    kit = kit or Kit()
    metric = _get_optional_metric(stack_options.get("metric"))
    spec = _TargetSpec(name=target, task=task, metric=metric, exposure=exposure)
    blend_name = kit.make_step_name(target, "blend")
    steps = _build_model_steps(blend_name, spec, kit, kit.build_stage)
    steps += _build_output_steps(spec, kit, blend_name)
    layers = {"blend": blend_name} if _has_layer_scores(kit, metric) else {}
    defaults = {"outcomes": [target], "task": task, "layers": layers}
    return build_stack(steps, defaults, stack_options)


def several_targets(
    tasks: Mapping[str, str],
    kit: Kit | None = None,
    *,
    exposure: str | None = None,
    **stack_options: Any,
) -> Stack:
    """Build a first stage for each target, and a second one that reads all first stages.

    For each target, inner folds select the stage with the better score.

    Parameters
    ----------
    tasks
        For each target, its task: "binary", "multiclass", "regression", "count" or "amount".
    kit
        The recipe settings. The default is `Kit()`.
    exposure
        The column that predictions are proportional to, such as the policy duration.
    **stack_options
        Keyword arguments of `Stack`, such as `folds`. `metric` also sets the stages' objectives
        and the decisions.
    """
    kit = kit or Kit()
    metric = _get_optional_metric(stack_options.get("metric"))
    specs = [
        _TargetSpec(name=target, task=task, metric=metric, exposure=exposure)
        for target, task in tasks.items()
    ]
    steps: list[Step] = []
    first_names = [kit.make_step_name(target, "first") for target in tasks]
    for name, spec in zip(first_names, specs, strict=True):
        steps += _build_model_steps(name, spec, kit, kit.build_stage)
    second_names = [kit.make_step_name(target, "second") for target in tasks]
    if not kit.lean:
        second_kit = _build_second_stage_kit(kit, first_names)
        for name, spec in zip(second_names, specs, strict=True):
            steps += _build_model_steps(
                name, spec, kit, second_kit.build_stage, uses=first_names, features=[]
            )

    answers = {}
    for spec, first_name, second_name in zip(specs, first_names, second_names, strict=True):
        model_name = first_name
        if not kit.lean:
            model_name = kit.make_step_name(spec.name, "better")
            steps.append(Select(model_name, [first_name, second_name], margin=0, target=spec.name))
        output_steps = _build_output_steps(spec, kit, model_name)
        steps += output_steps
        answers[spec.name] = output_steps[-1].name if output_steps else model_name

    layers = {"first stage": first_names, "second stage": second_names}
    distinct_tasks = set(tasks.values())
    defaults = {
        "outcomes": list(tasks),
        "task": distinct_tasks.pop() if len(distinct_tasks) == 1 else None,
        "answers": answers,
        "layers": layers if _has_layer_scores(kit, metric) else {},
    }
    return build_stack(steps, defaults, stack_options)


def build_decision_steps(
    name: str, target: str, task: str, metric: MetricLike | None, source_name: str
) -> list[Rule]:
    """Build the step that turns the probabilities `source_name` into labels for `metric`.

    The list is empty if `metric` does not read labels.
    """
    metric = _get_optional_metric(metric)
    if metric is None or metric.reads != "label":
        return []
    if metric.costs:
        return [Cutoff(name, source_name, cost=metric.costs, target=target)]
    is_tuned = metric.decision != "most_probable"
    if task == "binary":
        return [Cutoff(name, source_name, at="metric" if is_tuned else 0.5, target=target)]
    if metric.decision == "cut_points":
        return [CutPoints(name, source_name, target=target)]
    return [MostLikely(name, source_name, tuned=is_tuned, target=target)]


def _get_optional_metric(metric: MetricLike | None) -> Metric | None:
    return get_metric(metric) if metric else None


def _has_layer_scores(kit: Kit, metric: Metric | None) -> bool:
    """Return whether scores of the layers before the decision are meaningful.

    A layer is scored by its most probable labels, which misleads if the decision is tuned.
    """
    if kit.lean:
        return False
    return metric is None or metric.reads != "label" or metric.decision == "most_probable"


def _build_second_stage_kit(kit: Kit, first_names: Sequence[str]) -> Kit:
    """Return the settings of stages that read only the first stages."""
    # A function that increases in every first stage preserves their monotone constraints.
    rising = first_names if kit.rising or kit.falling else ()
    return replace(kit.with_cheap_learners(), rising=rising, falling=(), prepare=())


def _select_objective(spec: _TargetSpec) -> tuple[str | pl.Expr, str]:
    """Return the stage target and the objective that optimise the metric."""
    if spec.is_classification:
        return spec.name, spec.task
    objective = "regression"
    if spec.metric and spec.metric.objective and spec.metric.is_regression_loss:
        objective = spec.metric.objective
    if spec.metric and spec.metric.log_target:
        return apply_log1p(spec.name), objective
    if objective.startswith(("poisson", "tweedie")):
        return clip_amount(spec.name, None), objective
    if spec.task == "count":
        return spec.name, "poisson"
    return spec.name, objective


def _build_model_steps(
    name: str,
    spec: _TargetSpec,
    kit: Kit,
    build_stage: Callable[..., Stage],
    **stage_options: Any,
) -> list[Step]:
    """Build a stage, and any inverse transformation of its target. The last is called `name`."""
    stage_target, objective = _select_objective(spec)
    if spec.metric and spec.metric.is_relative:
        stage_options["weight"] = invert_magnitude(spec.name)
    if not (spec.metric and spec.metric.log_target):
        return [build_stage(name, stage_target, objective, exposure=spec.exposure, **stage_options)]
    if spec.exposure:
        raise StackingError(
            f"The metric {spec.metric.name} trains on the logarithm of the target, which "
            f"exposure={spec.exposure!r} cannot scale. Remove `exposure`, or choose another metric."
        )
    log_name = kit.make_step_name(name, "log")
    return [
        build_stage(log_name, stage_target, objective, **stage_options),
        Formula(name, apply_expm1(log_name)),
    ]


def _build_output_steps(spec: _TargetSpec, kit: Kit, model_name: str) -> list[Step]:
    """Build what follows the step `model_name`: baseline selection, calibration and decision."""
    steps: list[Step] = []
    if kit.compare_baseline or not kit.lean:
        constant_name = kit.make_step_name(spec.name, "constant")
        steps += _build_model_steps(constant_name, spec, kit, kit.build_constant_stage)
        selection_name = kit.make_step_name(spec.name, "chosen")
        steps.append(Select(selection_name, [constant_name, model_name], target=spec.name))
        if spec.is_classification and not kit.lean:
            calibration_name = kit.make_step_name(spec.name, "calibrated")
            steps.append(Calibrate(calibration_name, selection_name, spec.name))
    source_name = steps[-1].name if steps else model_name
    label_name = kit.make_step_name(spec.name, "label")
    steps += build_decision_steps(label_name, spec.name, spec.task, spec.metric, source_name)
    return steps
