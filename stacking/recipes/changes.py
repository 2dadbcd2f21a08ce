"""Change → choose: whether each target changes, to which class, and the best joint plan."""

from collections.abc import Mapping, Sequence
from typing import Any

from stacking.features.expressions import changed
from stacking.learners.trees.lightgbm import LightGBM
from stacking.recipes.kit import Kit
from stacking.stacks.stack import Stack, build_stack
from stacking.steps.base import Step
from stacking.steps.changes.change import NEVER_CHANGE, Change, ChangeOrStay
from stacking.steps.changes.plans import BestPlan, Plans
from stacking.steps.changes.repeat import Repeat
from stacking.steps.select import Select

# Random split points suit the many weak, smooth signals that distinguish candidate plans.
PLAN_SCORER = LightGBM(
    patience=12,
    extra_trees=True,
    learning_rate=0.15,
    num_leaves=48,
    min_data_in_leaf=200,
    feature_fraction=0.5,
    lambda_l2=50,
    max_bin=63,
)


def change_choose(
    current: Mapping[str, str],
    classes: Mapping[str, Sequence[str]],
    kit: Kit | None = None,
    *,
    inputs: Mapping[str, Sequence[str]] | None = None,
    earlier: Mapping[str, Sequence[str]] | None = None,
    context: Sequence[str] | None = None,
    **stack_options: Any,
) -> Stack:
    """Build a stack for targets that usually keep their current value.

    Its layers are a gate and a chooser per target, their re-application, and a joint decision
    across the targets. Inner folds select the best layer, and predict "no change" unless that
    layer improves the score by a standard error.

    Parameters
    ----------
    current
        For each target, the column with its current value.
    classes
        For each target, its classes.
    kit
        The recipe settings. The default is `Kit()`.
    inputs
        For some targets, the features of their stages. The default is all features.
    earlier
        For some targets, the columns with their past values.
    context
        The features for scoring joint plans. The default is all features.
    **stack_options
        Keyword arguments of `Stack`, such as `metric` and `folds`.
    """
    kit = kit or Kit()
    inputs = inputs or {}
    earlier = earlier or {}
    steps: list[Step] = []
    changes = []
    for target, current_column in current.items():
        # With two classes, a change determines the new class.
        has_chooser = len(classes[target]) > 2
        change = Change(
            target,
            current_column,
            gate=kit.make_step_name(target, "gate"),
            chooser=kit.make_step_name(target, "chooser") if has_chooser else None,
            earlier=earlier.get(target, ()),
        )
        changes.append(change)
        steps += _build_change_stages(change, kit, features=inputs.get(target))

    answer_name = kit.make_step_name("answer")
    if kit.lean:
        cutoffs = None if kit.compare_baseline else [0.5] * len(changes)
        steps.append(ChangeOrStay(answer_name, changes, cutoffs))
        return build_stack(steps, {"outcomes": list(current)}, stack_options)

    unchanged_name = kit.make_step_name("unchanged")
    independent_name = kit.make_step_name("each_alone")
    reapplied_name = kit.make_step_name("reapplied")
    steps += [
        ChangeOrStay(unchanged_name, changes, cutoffs=[NEVER_CHANGE] * len(changes)),
        ChangeOrStay(independent_name, changes),
        Repeat(reapplied_name, independent_name, dict(current), rounds=2),
    ]
    layers = {"gates and choosers": independent_name, "re-application": reapplied_name}
    if len(changes) > 1:
        steps += _build_plan_steps(changes, classes, kit, features=context)
        layers["whole plan"] = steps[-1].name
    else:
        steps += _build_ungated_steps(changes[0], kit, features=inputs.get(changes[0].target))
        layers["direct, without a gate"] = steps[-1].name
    best_layer_name = kit.make_step_name("changing")
    steps.append(Select(best_layer_name, list(layers.values()), margin=0))
    steps.append(Select(answer_name, [unchanged_name, best_layer_name]))
    return build_stack(steps, {"outcomes": list(current), "layers": layers}, stack_options)


def _build_change_stages(change: Change, kit: Kit, features: Sequence[str] | None) -> list[Step]:
    """Build the gate stage of `change`, and its chooser stage if it has one."""
    assert change.gate is not None
    is_changed = changed(change.target, change.current)
    gate = kit.build_stage(change.gate, is_changed, "binary", features=features)
    if change.chooser is None:
        return [gate]
    chooser = kit.with_cheap_learners().build_stage(
        change.chooser,
        change.target,
        "multiclass",
        rows=is_changed,
        uses=[gate.name],
        features=features,
    )
    return [gate, chooser]


def _build_plan_steps(
    changes: Sequence[Change],
    classes: Mapping[str, Sequence[str]],
    kit: Kit,
    features: Sequence[str] | None,
) -> list[Step]:
    """Build the stage that scores candidate plans, and the decision among them."""
    plans = Plans(
        kit.make_step_name("plans"),
        [PLAN_SCORER],
        changes=changes,
        classes=[list(classes[change.target]) for change in changes],
        features=features,
    )
    return [plans, BestPlan(kit.make_step_name("whole_plan"), plans.name, changes)]


def _build_ungated_steps(change: Change, kit: Kit, features: Sequence[str] | None) -> list[Step]:
    """Build a multiclass stage that is trained on all rows, and its decision."""
    stage_name = kit.make_step_name(change.target, "direct")
    ungated_change = Change(change.target, change.current, gate=None, chooser=stage_name)
    return [
        kit.build_stage(stage_name, change.target, "multiclass", features=features),
        ChangeOrStay(kit.make_step_name("ungated"), [ungated_change]),
    ]
