"""Allstate's two recipes. A gate predicts whether an option changes, and a chooser its value."""

from typing import Any

import polars as pl

from competitions.allstate.features import (
    CONTEXT_FEATURES,
    CUSTOMER,
    OPTION_VALUES,
    UNPUBLISHED_FEATURES,
    build_allstate_features,
    build_allstate_published_features,
    get_option_feature_names,
)
from competitions.allstate.quotes import TARGETS, select_allstate_last_quotes
from stacking import (
    Change,
    ChangeOrStay,
    Folds,
    LightGBM,
    Repeat,
    Stack,
    Stage,
    changed,
    storable_result,
)
from stacking.recipes import Kit, change_choose

# The column that holds each target's current value.
CURRENT_COLUMNS = {target: option for option, target in TARGETS.items()}


def build_best_stack() -> Stack:
    """Build a gate and a chooser per option, and then a stage that scores whole plans."""
    booster = LightGBM(
        patience=8,
        learning_rate=0.15,
        num_leaves=16,
        min_data_in_leaf=100,
        feature_fraction=0.4,
        lambda_l2=20,
        max_bin=63,
        cat_smooth=50,
    )
    return change_choose(
        CURRENT_COLUMNS,
        {target: list(OPTION_VALUES[option]) for option, target in TARGETS.items()},
        Kit([booster]),
        inputs={target: get_option_feature_names(option) for option, target in TARGETS.items()},
        earlier={
            target: [f"{option}_last_plan", f"{option}_first"] for option, target in TARGETS.items()
        },
        context=[*CONTEXT_FEATURES, "near_own_G", "in_state_own_G"],
        features=build_allstate_features(),
        **_build_stack_settings(fold_count=5),
    )


def build_reference_stack() -> Stack:
    """Build the tenth-placed solution: choosers on out-of-fold gates, applied repeatedly."""
    learners = [LightGBM(patience=10, learning_rate=0.15, num_leaves=10, feature_fraction=0.5)]
    stages = []
    changes = []
    cutoffs = []
    for option, target in TARGETS.items():
        gate = Stage(f"{option}_gate", target=changed(target, option), learners=learners)
        chooser = Stage(
            f"{option}_chooser",
            target=target,
            learners=learners,
            objective="multiclass",
            rows=select_allstate_chooser_rows(gate.name, min_probability=0.2),
        )
        stages += [gate, chooser]
        changes.append(Change(target, current=option, gate=gate.name, chooser=chooser.name))
        cutoffs.append(0.45 if option == "G" else 0.7)
    return Stack(
        [
            *stages,
            ChangeOrStay("each_alone", changes, cutoffs),
            Repeat("reapplied", "each_alone", CURRENT_COLUMNS, 2),
        ],
        features=build_allstate_published_features(),
        ignore=[*UNPUBLISHED_FEATURES, "plan"],
        layers={"gates and choosers": "each_alone", "re-application": "reapplied"},
        **_build_stack_settings(fold_count=3),
    )


@storable_result()
def select_allstate_chooser_rows(gate_name: str, min_probability: float) -> pl.Expr:
    """Select the rows that a chooser trains on: those in which its gate expects a change."""
    return pl.col(gate_name) >= min_probability


@storable_result()
def build_allstate_plan_column() -> pl.Expr:
    """Build the submission's column: the seven predicted options as one string."""
    return pl.concat_str(TARGETS.values()).alias("plan")


def _build_stack_settings(fold_count: int) -> dict[str, Any]:
    return {
        "outcomes": list(TARGETS.values()),
        "folds": Folds(fold_count, group=CUSTOMER, copies=False),
        "id": CUSTOMER,
        "weight": "weight",
        "reshape": select_allstate_last_quotes,
        "submit": [build_allstate_plan_column()],
    }
